"""Content-based filtering by the cosine of item features. It is a member of `auto` only.

With f the items' centred features, a history x gives the item j the score

    Σ_i x_i cos(f_i, f_j) √(1 + popularity_j)
"""

from dataclasses import replace

import numpy as np

from unskew.logs.methods.topn.base import ListLearner, ListSettings, list_method
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress


class ContentLearner(ListLearner):
    """Turns the items' features into unit vectors."""

    def fit_signal(self, settings: ListSettings, base: Signal, progress: Progress) -> Signal:
        features = self.feedback.catalogue.attributes
        has_features = features.any(1, keepdims=True)
        centred = (features - features.mean(0)) * has_features
        unit_vectors = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
        popularity_boost = np.sqrt(self.histories.popularity + 1)[:, None]
        return replace(base, left=unit_vectors, right=unit_vectors * popularity_boost)


CONTENT = list_method("content", ListSettings, ContentLearner)
