"""A sensible experiment for a user's own files."""

from collections.abc import Mapping
from typing import Any

from unskew.core.data import Dataset
from unskew.experiments.experiment import Experiment
from unskew.kinds.tasks import TASKS


def plan(
    name: str,
    source: dict[str, Any],
    data: Dataset,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **given: Any,
) -> dict[str, Any]:
    """The content of an experiment file, checked against the data."""
    task = TASKS[data.task]
    values: dict[str, Any] = {"source": source, "task": task.name} | task.plan(data)
    if split:
        values["split"] = values["split"] | {"by": split}
    if split == "time":
        values["seeds"] = 1  # every seed would give the same split
    given["settings"] = settings and {"all": dict(settings)}
    values |= {key: value for key, value in given.items() if value}
    for candidate in Experiment.parse(values | {"name": name}, "The comparison").candidates:
        task.check(candidate, data)
    return values
