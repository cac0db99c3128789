"""The protocol that a method implements in order to be fitted, whatever its kind of data."""

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import torch

from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

P_co = TypeVar("P_co", covariant=True)
"""The type of predictor that training produces. Each kind of data has its own."""


class Problem(Protocol):
    """Training rows, in the form in which the learners of one kind of data read them."""

    @property
    def device(self) -> torch.device: ...

    @property
    def n_values(self) -> int:
        """How many values there are to learn from, which decides whether a GPU is worth using."""

    @property
    def size(self) -> str:
        """The size in words, such as "900 rows of 12 columns"."""


@dataclass(frozen=True, eq=False)
class Trained(Generic[P_co]):
    """The result of training once."""

    predictor: P_co
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Each loss, by epoch."""
    best_iteration: int | None = None
    """How many epochs or trees are behind the predictor, if training could have stopped early."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the model's user should read."""


class Learner(Protocol[P_co]):
    """Trains one method on one problem. Its constructor does the work that all trials share."""

    def guesses(self) -> dict[str, Guess]:
        """Return the starting point of each setting that can be searched."""
        return {}

    def train(self, settings: Any, progress: Progress, stop_at: int | None = None) -> Trained[P_co]:
        """Train once, with settings of the method's own class.

        A final fit has no validation rows to stop by, so `stop_at` is what an earlier trial kept.
        """


@runtime_checkable
class WarmStarting(Protocol):
    """A learner that needs fewer iterations if it starts from an earlier solution."""

    def start_from(self, predictor: Any) -> None:
        """Take a predictor of the same method, which may have other ids, as `train`'s start."""
