"""What every scorer does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from unskew.core.model import Stored

if TYPE_CHECKING:
    from torch import Tensor

    from unskew.logs.data.interactions import Interactions

Ranker: TypeAlias = Callable[[np.ndarray, "Tensor"], "Tensor"]
"""Takes some users and a users × items buffer. Gives numbers that rank each user's items."""
Ordering: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""The same with arrays. Its result is the caller's to change."""


def inner_products(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Users × items. For a few users, BLAS is three times as fast with the items on the left."""
    few = 1 < len(users) <= 32
    return np.ascontiguousarray((items @ users.T).T if few else users @ items.T)


class Scorer(ABC):
    """Users and items are positions. UNKNOWN (−1) stands for an id that training did not see."""

    @abstractmethod
    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each pair's score."""

    @abstractmethod
    def ranker(self, items: np.ndarray) -> Ranker:
        """Does once whatever every block of users shares."""

    def ordering(self, items: np.ndarray) -> Ordering:
        """`items` are distinct and ascending."""
        import torch  # scoring pairs does without it

        rank = self.ranker(items)
        return lambda users: rank(users, torch.empty(len(users), len(items))).numpy()

    @abstractmethod
    def stored(self) -> Stored:
        """The metadata names this kind under `scorer`."""

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Of all users and all items, if their inner products rank as the scores do."""
        return None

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


class FromHistories(Scorer):
    """A scorer that reads a user's rows when asked, and so takes new ones at once."""

    @property
    @abstractmethod
    def is_a_blend(self) -> bool: ...

    @abstractmethod
    def adding(
        self, earlier: np.ndarray, users: np.ndarray, items: np.ndarray, rows: "Interactions"
    ) -> Self:
        """For these rows' users alone. `earlier` gives each one's present position, if any."""

    @abstractmethod
    def linked(self, logits: np.ndarray) -> np.ndarray:
        """The scores, from the numbers of its `ordering`."""

    @abstractmethod
    def untouched(self, users: np.ndarray) -> np.ndarray:
        """Users × items: the scores before any re-ranking."""

    @abstractmethod
    def likeness(self, items: np.ndarray) -> np.ndarray:
        """These items × all items: the scores for a user who has only that one."""

    @abstractmethod
    def reasons(self, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """For each place of each user's list, their item that adds most to its score, or −1."""

    @abstractmethod
    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each pair's score stays in 90% of resamples of the user's rows."""
