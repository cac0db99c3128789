"""Train the next-basket re-ranker on baskets that its features have not seen.

The validation rows are the first fold. Each further fold takes one more basket off every user's
end, fits the blend's members on what is left, and asks for the basket that was taken.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.logs.data.baskets import baskets_back
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.methods.topn.basket_features import Sales
from unskew.logs.methods.topn.basket_network import BasketNetwork
from unskew.logs.methods.topn.basket_training import train_network
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.events import Events, commonest_kinds
from unskew.logs.methods.topn.feedback import ImplicitFeedback
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.metrics import CUTOFFS
from unskew.logs.methods.topn.next_basket import shortlists
from unskew.logs.methods.topn.reranker import rank_prior
from unskew.logs.methods.topn.reranker_training import Shortlists
from unskew.logs.scorers.kernels import by_blocks
from unskew.progress import Progress
from unskew.stats.dcg import ideal_dcg

Fitted: TypeAlias = tuple[Blend, ImplicitFeedback]

_MOST_FOLDS = 6
_MOST_CASES = 12_000
_SECONDS_PER_CASE = 0.008


@dataclass(frozen=True, eq=False)
class BasketTrainer:
    training: LogTraining
    seed: int
    progress: Progress

    def sales(self, rows: Interactions, feedback: ImplicitFeedback) -> Sales:
        """Read rows by the positions of `feedback`. All folds tell the same kinds apart."""
        users = feedback.users.encode(rows.users)
        items = feedback.items.encode(rows.items)
        kinds = commonest_kinds(self.training.log)
        events = Events.of(users, items, rows, len(feedback.histories), kinds)
        return Sales.of(events, len(feedback.items))

    def train(
        self,
        first: Fitted,
        refit: Callable[[Interactions], Fitted],
        budget: float,
        refit_seconds: float,
        scoring_seconds: float,
    ) -> BasketNetwork | None:
        """Take as many folds and cases as the budget allows. `first` is fitted on the whole log."""
        case_seconds = scoring_seconds + _SECONDS_PER_CASE
        blocks = []
        room = _MOST_CASES
        for fold, (earlier, later) in enumerate(self._folds()):
            if fold:
                budget -= refit_seconds
            affordable = min(room, int(budget / case_seconds))
            if affordable < 1:
                break
            self.progress("fold", fold + 1, _MOST_FOLDS)
            fitted = first
            if fold:
                fitted = refit(earlier)
            cases, n_asked = self._shortlists(fitted, earlier, later, affordable)
            blocks += cases
            room -= n_asked
            budget -= n_asked * case_seconds
        if not blocks:
            return None
        examples = Shortlists.concatenate(blocks)
        del blocks, cases  # they are as large again
        return train_network(examples, self.seed, self.progress)

    def _folds(self) -> Iterator[tuple[Interactions, Interactions]]:
        log = self.training.log
        yield log, self.training.validation
        ages = baskets_back(log)
        for age in range(_MOST_FOLDS - 1):
            if not ((ages == age).any() and log.targets[ages > age].any()):
                return
            yield log[ages > age], log[ages == age]

    def _shortlists(
        self, fitted: Fitted, earlier: Interactions, later: Interactions, most: int
    ) -> tuple[list[Shortlists], int]:
        """Return the shortlists that have a hit, and the number of users who were asked."""
        blend, feedback = fitted
        log = feedback.histories
        later = later[later.targets == 1]
        users = feedback.users.encode(later.users)
        items = feedback.items.encode(later.items)
        is_usable = (items != UNKNOWN) & (log.counts[users] > 0)
        wanted = Histories.of(users[is_usable], items[is_usable], (len(log), log.n_items))
        asked = np.random.default_rng(self.seed).permutation(np.flatnonzero(wanted.counts))[:most]
        if not len(asked):
            return [], 0
        sales = self.sales(earlier, feedback)

        def shortlist_block(block: slice) -> Shortlists:
            histories = log[asked[block]]
            relevant = wanted[asked[block]]
            events = sales.log[asked[block]]
            listed, features = shortlists(sales, histories, events, blend.first_stage(histories))
            hits = relevant.contains(np.arange(len(listed))[:, None], listed)
            # With these gains, a list's DCG is its NDCG.
            gains = hits / ideal_dcg(relevant.counts, CUTOFFS[0])[:, None]
            return Shortlists(features, rank_prior(listed >= 0), gains.astype(np.float32))[
                gains.any(1)
            ]

        return by_blocks(shortlist_block, len(asked), log.n_items), len(asked)
