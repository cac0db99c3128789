"""Plan the experiment that `unskew compare` runs on a user's data."""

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
    **other_keys: Any,
) -> Experiment:
    """Build an experiment and check it against the data. The task chooses whatever is None."""
    task = TASKS[data.task]
    values: dict[str, Any] = {"source": source, "task": task.name} | task.plan(data)

    if not split and test_from is not None:
        split = "time"
    if split:
        values["split"] = values["split"] | {"by": split}
    if test_from is not None:
        values["split"] = values["split"] | {"test_from": test_from}
    if values["split"].get("by") in ("time", "last"):
        values["seeds"] = 1  # every seed would give the same split

    if isinstance(methods, str):
        methods = methods.replace(",", " ").split()
    if methods:
        # The user's own model is what any other must beat, so it always takes part.
        incumbents = [
            name
            for name in values["methods"]
            if task.method(name).is_incumbent and name not in methods
        ]
        values["methods"] = [*incumbents, *methods]
    if settings:
        values["settings"] = {"all": with_dotted({}, settings)}
    values |= {key: value for key, value in other_keys.items() if value is not None}

    experiment = Experiment.parse(values | {"name": name, "refit": True}, "The comparison")
    for candidate in experiment.candidates:
        task.check(candidate, data)
    return experiment
