"""Every model's scores on its own split's held-out rows, in one table."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from unskew.config import flattened
from unskew.errors import DataError
from unskew.models.method import Arm
from unskew.models.model import Model, record_of
from unskew.tasks.experiment import Experiment
from unskew.tasks.task import score_column


def predict_held_out(
    experiment: Experiment, splits: Mapping[int, Any], models: Callable[[str, int], Model]
) -> pd.DataFrame:
    """A row for each seed and held-out row, with a column of scores for each method."""
    frames, arms, task = [], experiment.arms, experiment.its_task
    for seed in experiment.seeds:
        split = splits[seed]
        frame = task.held_out(split).assign(seed=seed)
        for arm in arms:
            model = models(arm.label, seed)
            _check_current(model, split.training.digest, arm, experiment)
            frame[score_column(arm.label)] = task.scores(model, split, frame)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_current(model: Model, digest: str, arm: Arm, experiment: Experiment) -> None:
    """A model left from another split may have trained on this one's test rows."""
    record = record_of(model)
    stored, asked = flattened(record.settings), arm.settings.model_dump(mode="json")
    searched = {key for trial in record.trials for key in trial} - arm.fixed
    same = all(stored.get(k) == v or k in searched for k, v in flattened(asked).items())
    if not same or (record.data_digest, record.method) != (digest, arm.method.name):
        raise DataError(
            f"The stored {arm.label} model for seed {record.seed} was trained on other rows or "
            f"settings. Run `kedro run --pipelines {experiment.name}`."
        )
