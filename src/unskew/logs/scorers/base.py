"""What every scorer does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from unskew.core.model import Stored

if TYPE_CHECKING:
    from torch import Tensor

Ranker: TypeAlias = Callable[[np.ndarray, "Tensor"], "Tensor"]
"""Takes some users and a users × items buffer. Gives numbers that rank each user's items."""


class Scorer(ABC):
    """Users and items are positions. UNKNOWN (−1) stands for an id that training did not see."""

    @abstractmethod
    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each pair's score."""

    @abstractmethod
    def ranker(self, items: np.ndarray) -> Ranker:
        """Does once whatever every block of users shares."""

    @abstractmethod
    def stored(self) -> Stored:
        """The metadata names this kind under `scorer`."""

    @property
    def leading(self) -> "Scorer":
        """Itself or, of a blend, the member that may give intervals and fold in users."""
        return self


class Adjustable(Scorer):
    """A scorer that can be calibrated, and blended with others."""

    @abstractmethod
    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """What calibration starts from."""

    @abstractmethod
    def calibrated(self, slope: float, intercept: float) -> Self:
        """With σ(slope · logits + intercept) as its score."""

    @abstractmethod
    def grid(self, items: np.ndarray) -> Ranker:
        """A ranker whose numbers are the scores themselves."""
