"""The interfaces of scorers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from unskew.core.model import Stored

if TYPE_CHECKING:
    from torch import Tensor

    from unskew.logs.data.interactions import Interactions

Ranker: TypeAlias = Callable[[np.ndarray, "Tensor"], "Tensor"]
"""Maps users and a users × items buffer to values that rank each user's items as the scores do."""
Ordering: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""A `Ranker` for NumPy, which needs no buffer. The caller may overwrite its result."""

_MAX_USERS_FOR_ITEMS_FIRST = 32


def inner_products(user_vectors: np.ndarray, item_vectors: np.ndarray) -> np.ndarray:
    """Return the users × items matrix of inner products, in C order."""
    # For a few users, BLAS is three times as fast with the items on the left.
    if 1 < len(user_vectors) <= _MAX_USERS_FOR_ITEMS_FIRST:
        return np.ascontiguousarray((item_vectors @ user_vectors.T).T)
    return np.ascontiguousarray(user_vectors @ item_vectors.T)


class Scorer(ABC):
    """Scores users and items by position. UNKNOWN (−1) is any id that training did not see."""

    @abstractmethod
    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score each pair of a user and an item."""

    @abstractmethod
    def ranker(self, items: np.ndarray) -> Ranker:
        """Prepare to rank these items, doing once the work that all blocks of users share."""

    def ordering(self, items: np.ndarray) -> Ordering:
        """Prepare to rank these items with NumPy. They must be distinct and ascending."""
        import torch  # scoring pairs does without it

        rank = self.ranker(items)
        return lambda users: rank(users, torch.empty(len(users), len(items))).numpy()

    @abstractmethod
    def stored(self) -> Stored:
        """Return metadata and arrays. The metadata names the kind of scorer under `scorer`."""

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return user and item vectors whose inner products rank as the scores do, if any exist."""
        return None

    @property
    def reads_given(self) -> bool:
        """Whether it needs the score of the user's own model for each pair."""
        return False

    def with_given(self, given: np.ndarray | None) -> Self:
        """Return a scorer of the pairs that have these scores from the user's model, in order."""
        return self

    @property
    def leading(self) -> "Scorer":
        """The member of a blend that gives intervals and folds in users, or else this scorer."""
        return self


class CalibratableScorer(Scorer):
    """A scorer that can be calibrated, and blended with others."""

    @abstractmethod
    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return each pair's value before the link function, which is the input of calibration."""

    @abstractmethod
    def calibrated(self, slope: float, intercept: float) -> Self:
        """Return a copy whose score is σ(slope · logit + intercept)."""

    @abstractmethod
    def grid_scorer(self, items: np.ndarray) -> Ranker:
        """Return a ranker whose values are the scores themselves."""


class HistoryScorer(Scorer):
    """A scorer that reads a user's history at query time, so new rows need no training."""

    @property
    @abstractmethod
    def is_a_blend(self) -> bool:
        """Whether `auto` built it, in which case it gives intervals."""

    @abstractmethod
    def with_new_rows(
        self, old_positions: np.ndarray, users: np.ndarray, items: np.ndarray, rows: "Interactions"
    ) -> Self:
        """Return a scorer of these rows' users alone, with the rows appended to their histories.

        `old_positions` has each such user's position in this scorer, or UNKNOWN.
        """

    @abstractmethod
    def apply_link(self, logits: np.ndarray) -> np.ndarray:
        """Turn the values of `ordering` into scores."""

    @abstractmethod
    def scores_before_reranking(self, users: np.ndarray) -> np.ndarray:
        """Return the first-stage scores, of shape users × all items."""

    @abstractmethod
    def item_similarities(self, items: np.ndarray) -> np.ndarray:
        """Return, for each of these items, all items' scores for a user who has only that one."""

    @abstractmethod
    def explain(self, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """Return, for each listed item, the history item that adds most to its score, or −1."""

    @abstractmethod
    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds that each score stays within in 90% of resamples of the history."""
