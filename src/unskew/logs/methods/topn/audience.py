"""Recent popularity among users with similar features. It is a member of `auto` only.

With Z the users' features after a column of ones, and X the time-decayed confidence weights,

    W = argmin ‖X − ZW‖² + λ ‖W without its intercepts‖²

and a user with the features z scores zW. Without features, that is each item's recent popularity.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from unskew.logs.methods.topn.base import AS_PUBLISHED, ListLearner, ListSettings, list_method
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import times_dense
from unskew.progress import Progress

_PENALTY = 50
_HALF_LIVES = np.inf, 0.5, 0.15, 0.05, 0.015
"""The candidates for the time decay, as shares of the log's rows."""
_VALIDATION_SHARE = 0.05
_VALIDATION_LIST_LENGTH = 30


class AudienceLearner(ListLearner):
    """Regresses each item's recent rows on the users' features."""

    def fit_signal(self, settings: ListSettings, base: Signal, progress: Progress) -> Signal:
        histories = self.histories
        design = np.column_stack([np.ones(len(histories), np.float32), histories.traits])
        design *= histories.counts[:, None] > 0  # a user without rows is no evidence
        penalties = np.diag([0] + [_PENALTY] * histories.traits.shape[1])

        interactions = histories.matrix(self._decay(base.weighting.confidence(histories)))
        cross_products = times_dense(interactions.T.tocsr(), design)
        weights = linalg.solve(design.T @ design.astype(float) + penalties, cross_products.T).T
        return replace(base, right=np.ascontiguousarray(weights, np.float32))

    def _decay(self, confidence: np.ndarray) -> np.ndarray:
        """Decay the weights by the half-life whose bestsellers best predict the latest rows."""
        items = self.histories.items
        times = self.histories.times
        n_items = self.histories.n_items
        _, moments, counts = np.unique(times, return_inverse=True, return_counts=True)
        age = 1 - counts.cumsum()[moments] / len(times)
        is_latest = age < _VALIDATION_SHARE
        latest_counts = np.bincount(items, confidence * is_latest, n_items)

        def count_hits(half_life: float) -> float:
            earlier_weights = confidence * ~is_latest * np.exp2(-age / half_life)
            popularity = np.bincount(items, earlier_weights, n_items)
            bestsellers = np.argsort(-popularity)[:_VALIDATION_LIST_LENGTH]
            return float(latest_counts[bestsellers].sum())

        return confidence * np.exp2(-age / max(_HALF_LIVES, key=count_hits))


AUDIENCE = list_method("audience", ListSettings, AudienceLearner, defaults=AS_PUBLISHED)
