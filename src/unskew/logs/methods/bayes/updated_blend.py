"""A blend's scores for users with new rows, which only its leading member can fold in."""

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

_PROBABILITY_MARGIN = 1e-6


@dataclass(frozen=True, eq=False)
class UpdatedBlend(Scorer):
    """score = blend + (after − before): the blend moves as far as the new rows move `bayes`."""

    blend: BlendedScorer
    before: Posterior
    after: Posterior
    """The posterior of the users with new rows alone. This scorer has its positions."""
    old_positions: np.ndarray
    """Each such user's position in the blend. Those who are UNKNOWN are scored by `after` alone."""
    probabilities: bool
    """Whether the scores are probabilities, which move in log odds."""

    @property
    def leading(self) -> Scorer:
        return self.after

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        old_users = self.old_positions[users]
        after = self.after(users, items)
        shifted = self._shift(self.blend(old_users, items), self.before(old_users, items), after)
        return np.where(old_users == UNKNOWN, after, shifted)

    def ranker(self, items: np.ndarray) -> Ranker:
        score_blend = self.blend.ranker(items)
        score_before = self.before.grid_scorer(items)
        score_after = self.after.grid_scorer(items)

        def rank(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            old_users = self.old_positions[users]
            # Each result may live in the buffer, which the next call overwrites.
            blend = score_blend(old_users, buffer).numpy().copy()
            before = score_before(old_users, buffer).numpy().copy()
            after = score_after(users, buffer).numpy().copy()
            shifted = self._shift(blend, before, after)
            buffer.numpy()[:] = np.where(old_users[:, None] == UNKNOWN, after, shifted)
            return buffer

        return rank

    def _shift(self, blend: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        if self.probabilities:
            return expit(_log_odds(blend) + _log_odds(after) - _log_odds(before))
        return (blend + after - before).clip(*self.after.response.bounds)

    def stored(self) -> Stored:
        raise NotImplementedError("It lasts for one call. The model stores its parts.")


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN))
