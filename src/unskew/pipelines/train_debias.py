"""A saved model, with its loss curves, for each method and seed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from unskew.data.profile import Profile
from unskew.data.splits import Split
from unskew.models.model import Model
from unskew.progress import on_stderr
from unskew.tasks.experiment import Experiment


def train_debias(
    experiment: Experiment, splits: Mapping[int, Split], profiles: Mapping[str, Any], journal: Path
) -> Iterator[Model]:
    """Kedro saves each model as it is yielded, so only one is in memory at a time."""
    constants = {int(seed): Profile(**profile) for seed, profile in profiles.items()}
    with on_stderr() as progress:
        yield from experiment.train(splits, constants, progress, journal)


_INPUTS = ["params:experiment", "splits", "profiles", "journal"]
PIPELINE = Pipeline([Node(train_debias, _INPUTS, "models", name="train_debias")])
