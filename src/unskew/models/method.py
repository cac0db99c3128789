"""What a method must provide in order to be fitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from unskew.models.problem import Entries, Problem
from unskew.models.scorer import Scorer
from unskew.training.loop import Schedule, Step
from unskew.training.search import Guess

Searched = Annotated[
    Annotated[float, Field(ge=0)] | None,
    BeforeValidator(lambda value: None if value == "auto" else value),
]
"""A setting that is chosen on validation rows unless it is given."""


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
class Attempt:
    """A fresh network, and how to train, watch and export it."""

    network: nn.Module
    steps: Sequence[Step]
    watched_loss: Callable[[Entries], Tensor]
    scorer: Callable[[], Scorer]
    extras: Callable[[], dict[str, np.ndarray]] = dict
    """Weights to store although scoring does not read them."""


class Learner(Protocol):
    """Does once whatever all attempts on one problem share."""

    validation: Entries | None

    def guesses(self) -> dict[str, Guess]:
        """Where the search starts for each setting that can be searched."""

    def attempt(self, settings: Any) -> Attempt: ...


@dataclass(frozen=True)
class Method:
    name: str
    settings: type[Schedule]
    learner: Callable[[Problem, Any], Learner]
    bytes_needed: Callable[[Problem, Any], float]
    shrink_with: str
    """The settings that lower `bytes_needed`."""
    access: Access = Access.LOG
    simple: bool = False
    """Whether it is a baseline that the others must beat."""
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def configure(self, given: Mapping[str, Any]) -> Schedule:
        return self.settings.parse({**self.defaults, **given}, f"Settings of {self.name}")


def to_numpy(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().cpu().numpy() for tensor in tensors]
