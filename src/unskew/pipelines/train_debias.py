"""A saved model, with its loss curves, for each method and seed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.core.model import Model
from unskew.experiments.experiment import Experiment
from unskew.progress import on_stderr


def train_debias(
    experiment: Experiment, splits: Mapping[int, Any], profiles: Mapping[str, Any], journal: Path
) -> Iterator[Model]:
    """Kedro saves each model as it is yielded, so only one is in memory at a time."""
    typed = experiment.its_task.profile_type
    constants = {int(seed): typed(**profile) for seed, profile in profiles.items()}
    with on_stderr() as progress:
        if experiment.jobs == 1 and not experiment.cluster:
            yield from experiment.train(splits, constants, progress, journal)
        else:
            from unskew.ops import cluster  # Dask is slow to import

            yield from cluster.train(experiment, splits, constants, progress, journal)


_INPUTS = ["params:experiment", "splits", "profiles", "journal"]
PIPELINE = Pipeline([Node(train_debias, _INPUTS, "models", name="train_debias")])
