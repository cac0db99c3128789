"""A node for each method, which trains it on every seed's split."""

from collections.abc import Mapping, Sequence
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.core.data import Split
from unskew.core.model import Model
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.pipelines.watching import watched
from unskew.pipelines.workers import Workers
from unskew.progress import prefixed


def check_methods(experiment: Experiment, splits: Mapping[int, Split]) -> Experiment:
    """A method that the data cannot serve is refused before any time goes on the others."""
    experiment.check(splits)
    return experiment


def train(
    experiment: Experiment,
    splits: Mapping[int, Split],
    profiles: Mapping[str, Any],
    journal: Path,
    workers: Workers | None = None,
    *,
    label: str,
) -> dict[int, Model] | Failure:
    typed = experiment.its_task.profile_type
    constants = {int(seed): typed(**profile) for seed, profile in profiles.items()}
    place = f"[{sorted(experiment.methods).index(label) + 1}/{len(experiment.methods)}]"
    with watched() as progress:
        if workers:
            return workers.models(label, experiment, splits, constants, progress, journal)
        try:
            return {
                seed: experiment.fit(
                    label,
                    seed,
                    splits[seed].training,
                    constants[seed],
                    prefixed(progress, f"{place} {label}, seed {seed}"),
                    journal,
                )
                for seed in experiment.seeds
            }
        except Exception as error:
            return Failure.of(label, error)


def create_pipeline(methods: Sequence[str] = ("auto",), on_dask: bool = False) -> Pipeline:
    inputs = ["candidates", "splits", "profiles", "journal", *["workers"] * on_dask]
    check = Node(check_methods, ["params:experiment", "splits"], "candidates", name="check_methods")
    training = (
        Node(_for(label), inputs, f"{label}_models", name=f"train_{label}") for label in methods
    )
    return Pipeline([check, *training])


class _Bound(partial[Any]):
    """A plain partial would lose its name on the way to one of ParallelRunner's workers."""


def _for(label: str) -> Any:
    """Kedro wants a name and types, which a partial gets from the function that it wraps."""
    return update_wrapper(_Bound(train, label=label), train)
