"""Every model's scores on its own split's held-out rows, in one table."""

from collections.abc import Callable, Mapping

import pandas as pd

from unskew.config import flattened
from unskew.core.comparison import score_column
from unskew.core.data import Split
from unskew.core.model import Model, record_of
from unskew.core.task import AnyCandidate
from unskew.errors import DataError
from unskew.experiments.experiment import Experiment


def predict_held_out(
    experiment: Experiment, splits: Mapping[int, Split], models: Callable[[str, int], Model]
) -> pd.DataFrame:
    """A row for each seed and held-out row, with a column of scores for each method."""
    frames, candidates, task = [], experiment.candidates, experiment.its_task
    for seed in experiment.seeds:
        split = splits[seed]
        frame = task.held_out(split).assign(seed=seed)
        for candidate in candidates:
            model = models(candidate.label, seed)
            _check_current(model, split.training.digest, candidate, experiment)
            frame[score_column(candidate.label)] = task.scores(model, split, frame)
            details = task.details(model, split, frame, experiment)
            frame = frame.assign(**{f"{k}.{candidate.label}": v for k, v in details.items()})
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_current(
    model: Model, digest: str, candidate: AnyCandidate, experiment: Experiment
) -> None:
    """A model left from another split may have trained on this one's test rows."""
    record = record_of(model)
    stored, asked = flattened(record.settings), candidate.settings.model_dump(mode="json")
    searched = {key for trial in record.trials for key in trial} - candidate.fixed
    same = all(v in (None, stored.get(k)) or k in searched for k, v in flattened(asked).items())
    if not same or (record.data_digest, record.method) != (digest, candidate.method.name):
        raise DataError(
            f"The stored {candidate.label} model for seed {record.seed} was trained on other "
            f"rows or settings. Run `kedro run --pipelines {experiment.name}`."
        )
