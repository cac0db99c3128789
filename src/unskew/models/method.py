"""A method of any task, and a method with its settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat
from torch import Tensor

from unskew.config import Config, flattened, with_dotted
from unskew.data.observations import Kind
from unskew.training.hardware import require_memory

Searched = Annotated[
    Annotated[float, Field(ge=0)] | None,
    BeforeValidator(lambda value: None if value == "auto" else value),
]
"""A setting that is chosen on validation rows unless it is given."""

CountOrMean = Annotated[PositiveFloat | None, BeforeValidator(lambda k: None if k == "mean" else k)]
"""Sparsity Normalization's K. None stands for the mean count."""


class Calibratable(Config):
    calibrate: bool = False


class Access(Enum):
    """Which rows a method learns from."""

    LOG = auto()
    LOG_AND_ANY_RANDOM = auto()
    LOG_AND_RANDOM = auto()
    RANDOM = auto()

    @property
    def uses_random(self) -> bool:
        return self is not Access.LOG

    @property
    def needs_random(self) -> bool:
        return self in (Access.LOG_AND_RANDOM, Access.RANDOM)


@dataclass(frozen=True)
class Method:
    name: str
    settings: type[Config]
    learner: Callable[[Any, Any], Any]
    """Takes the task's problem and the settings. Gives what the task's fitting expects."""
    bytes_needed: Callable[[Any, Any], float]
    shrink_with: str
    """The settings that lower `bytes_needed`."""
    access: Callable[[Any], Access] = lambda settings: Access.LOG
    simple: bool = False
    """Whether it is a baseline that the others must beat."""
    ranks_only: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def start(self, problem: Any, settings: Config, job: str) -> Any:
        """Its learner, unless `job` would not fit in memory."""
        remedy = f"Lower {self.shrink_with}, or use fewer rows."
        require_memory(self.bytes_needed(problem, settings), problem.device, job, remedy)
        return self.learner(problem, settings)

    def arm(self, given: Mapping[str, Any], label: str | None = None) -> "Arm":
        label = label or self.name
        values = with_dotted({}, flattened(self.defaults) | flattened(given))
        settings = self.settings.parse(values, f"Settings of {label}")
        fixed = {key for key, value in flattened(given).items() if value not in (None, "auto")}
        return Arm(label, self, settings, frozenset(fixed))


@dataclass(frozen=True)
class Arm:
    """A method with its settings: one row of a comparison."""

    label: str
    method: Method
    settings: Config
    fixed: frozenset[str]
    """The settings that the user gave, which no search may change."""

    @property
    def access(self) -> Access:
        return self.method.access(self.settings)

    @property
    def calibrated(self) -> bool:
        return isinstance(self.settings, Calibratable) and self.settings.calibrate

    def ranks_only(self, kind: Kind) -> bool:
        """Whether its scores are no estimates of the label."""
        return kind is Kind.POSITIVES or (self.method.ranks_only and not self.calibrated)


def to_numpy(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().cpu().numpy() for tensor in tensors]
