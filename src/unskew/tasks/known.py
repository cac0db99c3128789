"""Every task, and its methods by name."""

from typing import Any

from unskew.errors import ConfigError, suggest
from unskew.models.method import Arm, Method
from unskew.tasks import counts
from unskew.tasks.pairs.task import DEBIASING, RATING
from unskew.tasks.panels import task as panels
from unskew.tasks.task import Task

TASKS: dict[str, Task] = {
    task.name: task for task in (DEBIASING, RATING, *panels.TASKS, *counts.TASKS)
}


def method_of(task: Task, name: str) -> Method:
    if found := task.find(name):
        return found
    for other in TASKS.values():
        if other.find(name):
            raise ConfigError(
                f"{name} is a {other.name} method, for when {other.arises_when}. "
                f"This is a {task.name} task. {_choices(task, '')}"
            )
    raise ConfigError(f"There is no {task.name} method {name!r}. {_choices(task, name)}")


def check_servable(task: Task, arm: Arm, data: Any) -> None:
    if refusal := task.refusal(arm, data):
        raise ConfigError(refusal)


def _choices(task: Task, given: str) -> str:
    plain = [name for name in task.names() if not name.endswith("-sn")]
    normalised = [name for name in task.names() if name.endswith("-sn")]
    more = "Most also take the suffix -sn."
    if len(normalised) < 4:
        more = f"With Sparsity Normalization: {', '.join(normalised)}."
    return f"{suggest(given.removesuffix('-sn'), plain)} {more}"
