"""A sensible experiment for a user's own files."""

from collections.abc import Sequence
from typing import Any

from unskew.data.observations import Kind, Observations
from unskew.models.fitting import check_access
from unskew.tasks.experiment import Experiment
from unskew.tasks.task import TASKS

_FOR_POSITIVES = "popular", "ease", "naive", "pooled", "ips"
_ROWS_FOR_ONE_SPLIT = 50_000
"""With more, one split is steady enough, and further ones are slow."""


def plan(
    name: str, source: dict[str, Any], data: Observations, methods: Sequence[str], **given: Any
) -> dict[str, Any]:
    """The content of an experiment file, checked against the data."""
    task, has_random = TASKS[data.task], data.random is not None
    usual = _FOR_POSITIVES if data.context.kind is Kind.POSITIVES else task.compared
    values = {
        "source": source,
        "task": task.name,
        "split": {"validation": 0.2, "test": 0.6}
        if has_random
        else {"validation": 0.1, "test": 0.2},
        "seeds": 3 if len(data.log) < _ROWS_FOR_ONE_SPLIT else 1,
        "methods": list(methods) or [method.name for method in task.servable(usual, has_random)],
    } | {key: value for key, value in given.items() if value}
    for arm in Experiment.parse(values | {"name": name}, "The comparison").arms:
        check_access(arm, has_random)
    return values
