"""Every model's scores on its own split's held-out rows, in one table."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from unskew.config import flattened
from unskew.data.splits import Split
from unskew.errors import DataError
from unskew.models.method import Arm
from unskew.models.model import Model, record_of
from unskew.tasks.experiment import Experiment


def score_column(label: str) -> str:
    return f"score.{label}"


def predict_held_out(
    experiment: Experiment, splits: Mapping[int, Split], models: Callable[[str, int], Model]
) -> pd.DataFrame:
    """A row for each seed and held-out row, with a column of scores for each method."""
    frames, arms = [], experiment.arms
    for seed in experiment.seeds:
        split = splits[seed]
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, pair=rows.pair_keys())
            for part, rows in split.parts().items()
            if part in ("validation", "test", "logged_test")
        )
        frame["seed"] = seed
        frame["also_logged"] = frame["pair"].isin(np.unique(split.training.log.pair_keys()))
        for arm in arms:
            model = models(arm.label, seed)
            _check_current(model, split, arm, experiment)
            frame[score_column(arm.label)] = model.predict(frame)["score"].to_numpy()
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_current(model: Model, split: Split, arm: Arm, experiment: Experiment) -> None:
    """A model left from another split may have trained on this one's test rows."""
    record = record_of(model)
    stored, asked = flattened(record.settings), arm.settings.model_dump(mode="json")
    searched = {key for trial in record.trials for key in trial} - arm.fixed
    same = all(stored.get(k) == v or k in searched for k, v in flattened(asked).items())
    if not same or (record.data_digest, record.method) != (split.training.digest, arm.method.name):
        raise DataError(
            f"The stored {arm.label} model for seed {record.seed} was trained on other rows or "
            f"settings. Run `kedro run --pipelines {experiment.name}`."
        )
