"""The tasks. Everything above this module dispatches on a Task, not on its name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from unskew.errors import ConfigError, suggest
from unskew.models import debiasing, rating
from unskew.models.debiasing import plugins
from unskew.models.method import Method


@dataclass(frozen=True)
class Task:
    name: str
    arises_when: str
    methods: Sequence[Method]
    preferred: Sequence[str]
    """The default method is the first of these that the data can serve."""
    compared: Sequence[str]
    """What `unskew compare` runs, of those that the data can serve."""
    metric: str
    """What the verdict is about, unless the experiment says otherwise."""
    installed_method: Callable[[str], Method | None] = lambda name: None
    installed_names: Callable[[], list[str]] = list

    def method(self, name: str) -> Method:
        if found := self._own(name) or self.installed_method(name):
            return found
        for task in TASKS.values():
            if task._own(name):
                raise ConfigError(
                    f"{name} is a {task.name} method, for when {task.arises_when}. "
                    f"This is a {self.name} task. {self._choices('')}"
                )
        raise ConfigError(f"There is no {self.name} method {name!r}. {self._choices(name)}")

    def default_method(self, has_random: bool) -> Method:
        return self.servable(self.preferred, has_random)[0]

    def servable(self, names: Sequence[str], has_random: bool) -> list[Method]:
        methods = map(self.method, names)
        return [m for m in methods if has_random or not m.arm({}).access.needs_random]

    def _own(self, name: str) -> Method | None:
        return next((method for method in self.methods if method.name == name), None)

    def _choices(self, given: str) -> str:
        plain = [method.name for method in self.methods if not method.name.endswith("-sn")]
        choices = suggest(given.removesuffix("-sn"), [*plain, *self.installed_names()])
        return f"{choices} Most also take the suffix -sn."


TASKS = {
    "debiasing": Task(
        "debiasing",
        "the labels are 0 and 1 or a positive rule such as --positive '>=4' is given",
        debiasing.METHODS,
        ("res-ips-plus", "ips"),
        ("naive", "uniform", "pooled", "ips", "dr", "res-ips", "res-dr", "res-ips-plus"),
        "log_loss",
        plugins.installed_method,
        plugins.installed_names,
    ),
    "rating": Task(
        "rating",
        "the labels are ratings and no positive rule is given",
        rating.METHODS,
        ("autorec-item-sn",),
        ("offsets", "autorec-item", "autorec-item-sn"),
        "rmse",
    ),
}
