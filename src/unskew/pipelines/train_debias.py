"""The `train_debias` stage: a node for each method, which trains it on every seed's split."""

from collections.abc import Mapping, Sequence
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Split
from unskew.core.model import Model
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.pipelines.progress import node_progress
from unskew.pipelines.workers import SharedWorkers
from unskew.progress import prefixed


def check_methods(experiment: Experiment, splits: Mapping[int, Split]) -> Experiment:
    """Refuse a method that the data cannot serve, before any time goes on the others."""
    experiment.check(splits)
    return experiment


def train(
    experiment: Experiment,
    splits: Mapping[int, Split],
    profiles: Mapping[str, Any],
    journal: Path,
    workers: SharedWorkers | None = None,
    *,
    label: str,
) -> dict[int, Model] | Failure:
    """Return one method's models by seed. A failure is returned, so that the others go on."""
    profile_type = experiment.task_definition.profile_type
    constants = {int(seed): profile_type(**profile) for seed, profile in profiles.items()}
    counter = f"[{sorted(experiment.methods).index(label) + 1}/{len(experiment.methods)}]"
    with node_progress() as progress:
        if workers:
            return workers.models(label, experiment, splits, constants, progress, journal)
        try:
            return {
                seed: experiment.fit(
                    label,
                    seed,
                    splits[seed].training,
                    constants[seed],
                    prefixed(progress, f"{counter} {label}, seed {seed}"),
                    journal,
                )
                for seed in experiment.seeds
            }
        except Exception as error:
            return Failure.of(label, error)


def create_pipeline(methods: Sequence[str] = ("auto",), on_dask: bool = False) -> Pipeline:
    inputs = ["candidates", "splits", "profiles", "journal"]
    if on_dask:
        inputs.append("workers")
    check = Node(check_methods, ["params:experiment", "splits"], "candidates", name="check_methods")
    training = (
        Node(_bind_label(label), inputs, f"{label}_models", name=f"train_{label}")
        for label in methods
    )
    return Pipeline([check, *training])


class _NamedPartial(partial[Any]):
    """A partial that keeps its name when it is pickled for one of ParallelRunner's workers."""


def _bind_label(label: str) -> Any:
    """Return `train` for one method, with the name and annotations that Kedro asks of a node."""
    return update_wrapper(_NamedPartial(train, label=label), train)
