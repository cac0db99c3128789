"""The tasks. Everything above this module dispatches on a Task, not on its name."""

from collections.abc import Sequence
from dataclasses import dataclass

from unskew.errors import ConfigError, suggest
from unskew.models import debiasing, rating
from unskew.models.method import Method


@dataclass(frozen=True)
class Task:
    name: str
    arises_when: str
    methods: Sequence[Method]
    preferred: Sequence[str]
    """The default method is the first of these that the data can serve."""
    metric: str
    """What the verdict is about, unless the experiment says otherwise."""

    def method(self, name: str) -> Method:
        for task in self, *TASKS.values():
            for method in task.methods:
                if method.name == name and task is self:
                    return method
                if method.name == name:
                    raise ConfigError(
                        f"{name} is a {task.name} method, for when {task.arises_when}. "
                        f"This is a {self.name} task. {self._choices('')}"
                    )
        raise ConfigError(f"There is no {self.name} method {name!r}. {self._choices(name)}")

    def default_method(self, has_random: bool) -> Method:
        methods = map(self.method, self.preferred)
        return next(method for method in methods if has_random or not method.access.needs_random)

    def _choices(self, given: str) -> str:
        return suggest(given, (method.name for method in self.methods))


TASKS = {
    "debiasing": Task(
        "debiasing",
        "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
        debiasing.METHODS,
        ("res-dr", "ips"),
        "log_loss",
    ),
    "rating": Task(
        "rating",
        "the labels are ratings and no positive rule is given",
        rating.METHODS,
        ("autorec-item-sn",),
        "rmse",
    ),
}
