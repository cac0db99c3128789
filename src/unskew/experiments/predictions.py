"""Collect every model's scores on its split's held-out rows into one table."""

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
    """Return a row for each seed and held-out row, with a column of scores for each method.

    `models` returns the model of a method and a seed.
    """
    task = experiment.task_definition
    candidates = experiment.candidates
    frames = []
    for seed in experiment.seeds:
        split = splits[seed]
        frame = task.held_out(split).assign(seed=seed)
        for candidate in candidates:
            model = models(candidate.label, seed)
            _check_current(model, split.training.digest, candidate, experiment)
            frame[score_column(candidate.label)] = task.scores(model, split, frame)
            details = task.details(model, split, frame, experiment)
            columns = {f"{name}.{candidate.label}": values for name, values in details.items()}
            frame = frame.assign(**columns)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_current(
    model: Model, digest: str, candidate: AnyCandidate, experiment: Experiment
) -> None:
    """Refuse a model of another split or settings. It may have trained on these test rows."""
    record = record_of(model)
    stored = flattened(record.settings)
    requested = flattened(candidate.settings.model_dump(mode="json"))
    # A setting that is newer than the model was at its default then.
    changed = flattened(candidate.settings.model_dump(mode="json", exclude_defaults=True))
    requested = {key: value for key, value in requested.items() if key in stored or key in changed}
    searched = {key for trial in record.trials for key in trial} - candidate.fixed

    same_settings = all(
        value in (None, stored.get(key)) or key in searched for key, value in requested.items()
    )
    if not same_settings or record.data_digest != digest or record.method != candidate.method.name:
        raise DataError(
            f"The stored {candidate.label} model for seed {record.seed} was trained on other "
            f"rows or settings. Run `kedro run --pipelines {experiment.name}`."
        )
