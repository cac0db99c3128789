"""Neighbours by the words of titles and descriptions. It is a member of `auto` only.

With t the items' TF-IDF vectors, a history x gives the item j the score

    Σ_i x_i cos²(t_i, t_j) √(1 + popularity_j)

over the nearest neighbours j of each item i.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.logs.methods.topn.base import ListLearner, ListSettings, list_method
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.top_k import pruned_product
from unskew.progress import Progress

_NEIGHBOURS = 100
_MOST_ITEMS_OF_A_WORD = 2000
"""A commoner word says little, and comparing all the items that have it takes long."""


class TextLearner(ListLearner):
    """Links each item to those that are described most alike."""

    def fit_signal(self, settings: ListSettings, base: Signal, progress: Progress) -> Signal:
        return replace(base, links=self._links)

    @cached_property
    def _links(self) -> sparse.csr_array:
        features = self.problem.context.item_features
        assert features
        words = features.words().matrix(self.feedback.items)
        words = words[:, np.flatnonzero((words > 0).sum(0) <= _MOST_ITEMS_OF_A_WORD)]
        cosines = pruned_product(words, words.T.tocsr(), _NEIGHBOURS).tocoo()
        boost = np.sqrt(self.histories.popularity + 1)[cosines.col]
        cosines.data = cosines.data**2 * boost * (cosines.row != cosines.col)
        cosines.eliminate_zeros()
        return cosines.tocsr()


TEXT = list_method("text", ListSettings, TextLearner)
