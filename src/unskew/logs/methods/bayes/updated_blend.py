"""A blend's scores for users with new rows, which only its leading member can take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from unskew.core.model import Stored
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.methods.bayes.posterior import Posterior
from unskew.logs.scorers.base import Ranker, Scorer
from unskew.logs.scorers.blend import BlendedScorer

if TYPE_CHECKING:
    from torch import Tensor

_MARGIN = 1e-6


@dataclass(frozen=True, eq=False)
class UpdatedBlend(Scorer):
    """The blend moves as far as the new rows move its leading member."""

    blend: BlendedScorer
    before: Posterior
    after: Posterior
    """Of the users with new rows alone."""
    old_positions: np.ndarray
    """Each one's position in the blend. Those who are UNKNOWN there are scored by `after`."""
    probabilities: bool
    """If so, scores move in log odds."""

    @property
    def leading(self) -> Scorer:
        return self.after

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        old_positions, after = self.old_positions[users], self.after(users, items)
        moved = self._moved(
            self.blend(old_positions, items), self.before(old_positions, items), after
        )
        return np.where(old_positions == UNKNOWN, after, moved)

    def ranker(self, items: np.ndarray) -> Ranker:
        of_blend = self.blend.ranker(items)
        of_before = self.before.grid(items)
        of_after = self.after.grid(items)

        def rank(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            old_positions = self.old_positions[users]
            blend = of_blend(old_positions, buffer).numpy().copy()
            before = of_before(old_positions, buffer).numpy().copy()
            after = of_after(users, buffer).numpy().copy()
            moved = self._moved(blend, before, after)
            buffer.numpy()[:] = np.where(old_positions[:, None] == UNKNOWN, after, moved)
            return buffer

        return rank

    def _moved(self, blend: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        if not self.probabilities:
            return (blend + after - before).clip(*self.after.response.bounds)
        return expit(_log_odds(blend) + _log_odds(after) - _log_odds(before))

    def stored(self) -> Stored:
        raise NotImplementedError("It lasts for one call. The model stores its parts.")


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_MARGIN, 1 - _MARGIN))
