"""Method describes a way to train. Candidate is a method with its settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Annotated, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat
from torch import Tensor

from unskew.config import Config, flattened, with_dotted
from unskew.core.learner import Learner, Problem
from unskew.training.hardware import CPU, require_memory

Q = TypeVar("Q", bound=Problem)
"""The type of a kind of data's problems."""
P = TypeVar("P")
"""The type of its predictors."""

_NETWORK_DEVICE_SHARE = 0.85
"""Of a weight's six or more copies, the host holds one: to initialise it, and to export it."""


def _none_for(word: str) -> BeforeValidator:
    """Make a validator that reads this word as None."""
    return BeforeValidator(lambda value: None if value == word else value)


_AUTO_IS_NONE = _none_for("auto")
Searched = Annotated[Annotated[float, Field(ge=0)] | None, _AUTO_IS_NONE]
"""A setting that is chosen on validation rows unless it is given."""

CountOrMean = Annotated[PositiveFloat | None, _none_for("mean")]
"""Sparsity Normalization's K. None stands for the mean count."""


class Calibratable(Config):
    """Base class of the settings of methods whose scores can be calibrated."""

    calibrate: bool | None = None
    """By default, a method that estimates a probability is calibrated on a random sample."""


def open_settings(settings: Config) -> list[str]:
    """Name the `Searched` settings that have no value. A recipe's `weights` all count as such."""
    fields = type(settings).model_fields
    searched = {name for name, spec in fields.items() if _AUTO_IS_NONE in spec.metadata}
    return [
        key
        for key, value in flattened(settings.model_dump()).items()
        if value is None and (key in searched or key.startswith("weights."))
    ]


class Access(Enum):
    """Which rows a method learns from."""

    LOG = auto()
    LOG_AND_ANY_RANDOM = auto()
    """The log, and the random sample if there is one."""
    POOLED = auto()
    """The log and any random sample, as one table."""
    LOG_AND_RANDOM = auto()
    RANDOM = auto()

    @property
    def uses_random(self) -> bool:
        return self is not Access.LOG

    @property
    def needs_random(self) -> bool:
        return self in (Access.LOG_AND_RANDOM, Access.RANDOM)


@dataclass(frozen=True)
class Method(Generic[Q, P]):
    """A named way to get a predictor of type P from a problem of type Q."""

    name: str
    settings: type[Config]
    learner: Callable[[Q, Any], Learner[P]] | None
    """Takes a problem and the settings. `auto` has none, since its members do the learning."""
    bytes_needed: Callable[[Q, Any], float] = lambda problem, settings: 0
    """Estimates the peak memory of training."""
    memory_settings: str = "the number of rows"
    """What to lower if memory is short, for the message that says so."""
    access: Callable[[Any], Access] = lambda settings: Access.LOG
    is_baseline: bool = False
    """Whether it is a baseline that the others must beat."""
    is_incumbent: bool = False
    """Whether it stands for the user's own model, which is then the verdict's only baseline."""
    ranks_only: bool = False
    """Whether its scores only order items, and do not estimate the label."""
    calibrates_itself: bool = False
    """Whether it learns its level from the random sample as it trains."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Values that replace the defaults of the settings class."""
    device_bytes: Callable[[Q, Any], float] = lambda problem, settings: 0
    """The part of `bytes_needed` that a GPU holds in the host's place, in a fit that has one."""

    def candidate(self, settings: Mapping[str, Any], label: str | None = None) -> "Candidate[Q, P]":
        """Validate a user's settings, nested or dotted, and attach them to this method."""
        label = label or self.name
        overrides = flattened(settings)
        values = with_dotted({}, flattened(self.defaults) | overrides)
        parsed = self.settings.parse(values, f"Settings of {label}")
        fixed = {key for key, value in overrides.items() if value not in (None, "auto")}
        return Candidate(label, self, parsed, frozenset(fixed))


@dataclass(frozen=True)
class Candidate(Generic[Q, P]):
    """A method with its settings: one row of a comparison."""

    label: str
    method: Method[Q, P]
    settings: Config
    fixed: frozenset[str]
    """The settings that the user gave, which no search may change."""

    @property
    def access(self) -> Access:
        return self.method.access(self.settings)

    @property
    def calibrated(self) -> bool:
        return isinstance(self.settings, Calibratable) and bool(self.settings.calibrate)

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        return replace(self, settings=self.settings.updated(values))

    def with_fixed_settings(self, settings: Mapping[str, Any]) -> Self:
        """Fix every setting as an earlier fit chose it, so that nothing is searched again."""
        chosen = self.method.candidate(settings, self.label)
        return replace(self, settings=chosen.settings, fixed=frozenset(flattened(settings)))

    def bytes_needed(self, problem: Q) -> float:
        return self.method.bytes_needed(problem, self.settings)

    def require_memory(self, problem: Q, work: str, remedy: str) -> None:
        """Raise a `ConfigError`, unless the host and any GPU each have room for their part."""
        host_bytes = self.bytes_needed(problem)
        if problem.device != CPU:
            device_bytes = self.method.device_bytes(problem, self.settings)
            require_memory(device_bytes, problem.device, work, remedy)
            host_bytes -= device_bytes
        require_memory(host_bytes, CPU, work, remedy)

    def learner(self, problem: Q) -> Learner[P]:
        """Build the learner, unless its work would not fit in memory."""
        assert self.method.learner
        remedy = f"Lower {self.method.memory_settings}, or use fewer rows."
        self.require_memory(problem, f"{self.label} on {problem.size}", remedy)
        return self.method.learner(problem, self.settings)


def network_device_bytes(bytes_needed: Callable[[Q, Any], float]) -> Callable[[Q, Any], float]:
    """Make the `device_bytes` of a network whose whole training is on the device."""
    return lambda problem, settings: _NETWORK_DEVICE_SHARE * bytes_needed(problem, settings)


def to_numpy(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().cpu().numpy() for tensor in tensors]
