"""Every model's scores on its own split's held-out rows, in one table."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from unskew.data.splits import Split
from unskew.errors import DataError
from unskew.models.model import Model, record_of
from unskew.tasks.experiment import Experiment
from unskew.training.loop import Schedule


def predict_held_out(
    experiment: Experiment, splits: Mapping[int, Split], models: Callable[[str, int], Model]
) -> pd.DataFrame:
    """A row for each seed and held-out row, with a column of scores for each method."""
    frames = []
    for seed in experiment.seeds:
        split = splits[seed]
        parts = {"validation": split.training.validation, "test": split.test}
        frame = pd.concat(
            rows.to_frame().assign(part=part, target=rows.targets, pair=rows.pair_keys())
            for part, rows in parts.items()
        )
        frame["seed"] = seed
        frame["also_logged"] = np.isin(frame["pair"], split.training.log.pair_keys())
        for method, settings in experiment.configured():
            model = models(method.name, seed)
            _check_current(model, split, settings, experiment.name)
            frame[method.name] = model.predict(frame)["score"].to_numpy()
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_current(model: Model, split: Split, settings: Schedule, experiment: str) -> None:
    """A model left from another split may have trained on this one's test rows."""
    record = record_of(model)
    asked = settings.model_dump(mode="json", exclude_none=True)
    if record.data_digest != split.training.digest or record.settings | asked != record.settings:
        raise DataError(
            f"The stored {model.method} model for seed {record.seed} was trained on other rows or "
            f"settings. Run `kedro run --pipelines {experiment}`."
        )
