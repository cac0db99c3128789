"""Every task, by name. Importing this imports every method, and so torch."""

from unskew.core.task import AnyMethod, AnyTask
from unskew.counts import task as counts
from unskew.errors import ConfigError
from unskew.logs import task as logs
from unskew.tables import task as tables

TASKS: dict[str, AnyTask] = {
    task.name: task for task in (*logs.TASKS, *tables.TASKS, *counts.TASKS)
}


def method_of(task: AnyTask, method: object) -> AnyMethod:
    """As `task.method`, but it says so if the method is another task's."""
    for other in () if task.find(method) else TASKS.values():
        if found := other.find(method):
            raise ConfigError(
                f"{found.name} is a {other.name} method, for when {other.arises_when}. "
                f"This is a {task.name} task. {task.choices()}"
            )
    return task.method(method)
