"""A sensible experiment for a user's own data."""

from collections.abc import Mapping, Sequence
from typing import Any

from unskew.config import with_dotted
from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.kinds.tasks import TASKS


def plan(
    name: str,
    source: dict[str, Any],
    data: Dataset,
    methods: str | Sequence[str] | None = None,
    split: str | None = None,
    test_from: object = None,
    settings: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Experiment:
    """Checked against the data. Whatever is None is chosen to suit it."""
    task, by = TASKS[data.task], split or (test_from is not None and "time")
    values: dict[str, Any] = {"source": source, "task": task.name} | task.plan(data)
    if by:
        values["split"] = values["split"] | {"by": by}
    if test_from is not None:
        values["split"] = values["split"] | {"test_from": test_from}
    if by in ("time", "last"):
        values["seeds"] = 1  # every seed would give the same split
    if methods:
        values["methods"] = methods.replace(",", " ") if isinstance(methods, str) else methods
    if settings:
        values["settings"] = {"all": with_dotted({}, settings)}
    values |= {key: value for key, value in keys.items() if value is not None}
    experiment = Experiment.parse(values | {"name": name, "refit": True}, "The comparison")
    for candidate in experiment.candidates:
        task.check(candidate, data)
    return experiment
