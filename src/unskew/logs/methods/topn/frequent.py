"""The baseline for buying again: a user's own most frequent items, and then the most popular.

It is GP-TopFreq of Li et al. (2023), "A Next Basket Recommendation Reality Check".
"""

import numpy as np
from scipy import sparse

from unskew.core.learner import Learner, Trained
from unskew.core.method import Calibratable, Method
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.basket_features import Sales
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.events import Events
from unskew.logs.methods.topn.feedback import ImplicitFeedback
from unskew.logs.methods.topn.next_basket import basket_scorer
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress


class FrequentLearner(Learner[IndexedScorer]):
    """Counts a user's baskets that hold each item. Without times, each row is a basket."""

    def __init__(self, problem: LogProblem, settings: Calibratable) -> None:
        self._rows = problem.log
        self._feedback = ImplicitFeedback.of(problem)

    def train(
        self, settings: Calibratable, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        feedback = self._feedback
        rows = self._rows
        n_items = len(feedback.items)
        events = Events.of(
            users=feedback.users.encode(rows.users),
            items=feedback.items.encode(rows.items),
            rows=rows,
            n_users=len(feedback.histories),
            kind_codes=np.zeros(0),
            default_time=np.arange(len(rows), dtype=float),
        )
        # A user's vector is a 1 and then their features, so the first column scores for all.
        vectors = np.zeros((n_items, 1 + feedback.histories.traits.shape[1]), np.float32)
        vectors[:, 0] = np.bincount(events.purchases.items, minlength=n_items)
        popularity = Signal(np.ones(n_items, np.float32), right=vectors)
        blend = Blend.of_one(popularity, feedback.catalogue)
        sales = Sales(events, n_items, sparse.csr_array((n_items, n_items), dtype=np.float32))
        return Trained(IndexedScorer(basket_scorer(blend, sales), feedback.users, feedback.items))


FREQUENT = Method(
    name="frequent",
    settings=Calibratable,
    learner=FrequentLearner,
    bytes_needed=lambda problem, _: 250 * len(problem.log),
    is_baseline=True,
    ranks_only=True,
)
