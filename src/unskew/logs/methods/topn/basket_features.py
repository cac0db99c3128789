"""What the next-basket re-ranker reads of a user, an item, and the user's past with that item.

Stored re-rankers depend on the order of the features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.logs.methods.topn.events import Events, Pairs
from unskew.logs.methods.topn.peers import Peers
from unskew.logs.scorers.kernels import add_sparse_product, csr
from unskew.logs.scorers.top_k import pruned_product

HABIT_DECAY = 0.85
"""What a purchase keeps of its weight with each later basket (Hu et al., 2020, TIFU-KNN)."""

_BASKET_DECAYS = 0.5, HABIT_DECAY, 0.96
_HALF_LIVES = 1, 4
"""In mean gaps between a user's baskets."""
_WINDOWS = 0.02, 0.08, 0.25
"""For an item's sales, as shares of the log's time span."""
_PRIOR_ROWS = 5
_NEIGHBOURS = 100
_MOST_COOCCURRENCES = 3e8


@dataclass(frozen=True, eq=False)
class Sales:
    """The training log's events, and the statistics of its items."""

    log: Events
    n_items: int
    together: sparse.csr_array
    """The cosine of two items over baskets, for each item's nearest neighbours."""

    @classmethod
    def of(cls, log: Events, n_items: int) -> "Sales":
        return cls(log, n_items, _basket_cosines(log.purchases, n_items))

    @cached_property
    def end(self) -> float:
        return float(self.log.times.max())

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.log.times)) or 1.0

    @cached_property
    def mean_gap(self) -> float:
        gaps = np.diff(self.log.purchases.times)[np.diff(self.log.purchases.users) == 0]
        if not gaps.any():
            return self.span
        return float(gaps[gaps > 0].mean())

    @cached_property
    def kind_weights(self) -> np.ndarray:
        """Each kind of event's share of rows whose pair is bought. The last is for kind −1."""
        log = self.log
        pairs = Pairs(log, self.n_items)
        is_bought = pairs.total(log.bought)[pairs.of_row] > 0
        kinds = log.kinds % (len(log.kind_codes) + 1)
        size = len(log.kind_codes) + 1
        return np.bincount(kinds, is_bought, size) / (np.bincount(kinds, minlength=size) + 1)

    def evidence(self, events: Events) -> np.ndarray:
        """Weigh each row by its kind, and by how many baskets have followed it."""
        weights = np.where(events.bought, 1, self.kind_weights[events.kinds])
        is_last_of_basket = events.bought & (np.diff(events.baskets, append=-1) != 0)
        so_far = is_last_of_basket.cumsum()
        later = so_far[events.starts[1:][events.users] - 1] - (so_far - is_last_of_basket)
        return weights * HABIT_DECAY ** (later - events.bought).clip(0)

    @cached_property
    def trends(self) -> list[np.ndarray]:
        """Each item's share of the latest sales, for each window, in units of an equal share."""
        bought = self.log.purchases
        age = (self.end - bought.times) / self.span
        totals = (self._by_item(bought.items, np.exp2(-age / window)) for window in _WINDOWS)
        return [total / (total.mean() + 1e-30) for total in totals]

    def features(self, events: Events, items: np.ndarray) -> list[np.ndarray]:
        """Describe shortlists of shape users × ranks. Each feature broadcasts to that shape."""
        now = events.at_last(events.times, self.end)
        half_life = _WINDOWS[1] * self.span
        return [
            *(statistic[items] for statistic in self._item_statistics),
            *self._season_features(now, items),
            *self._habit_features(events.purchases, now, items),
            *self._kind_features(events, now, items),
            *self._neighbour_features(events, items),
            *self._peers.features(events, self.evidence(events), items, now, half_life),
        ]

    @cached_property
    def _peers(self) -> Peers:
        return Peers.of(self.log, self.evidence(self.log), self.n_items)

    def _by_item(self, items: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(items, values, self.n_items).astype(np.float64)

    def _shrunk(self, items: np.ndarray, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Divide each item's values by its trials, shrunk towards the ratio of all items."""
        prior = values.sum() / max(trials.sum(), 1)
        totals = self._by_item(items, values) + _PRIOR_ROWS * prior
        return totals / (self._by_item(items, trials) + _PRIOR_ROWS)

    def _gaps(self, elapsed: np.ndarray) -> np.ndarray:
        return np.log1p(elapsed.clip(0) / self.mean_gap)

    @cached_property
    def _usual_amounts(self) -> np.ndarray:
        bought = self.log.purchases
        return self._shrunk(bought.items, np.log1p(bought.amounts), np.ones(len(bought.items)))

    @cached_property
    def _repurchase(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's chance of being in a buyer's later basket, and its time between purchases."""
        bought = self.log.purchases
        pairs = Pairs(bought, self.n_items)
        repeats = pairs.counts - 1.0
        chances = bought.ages[pairs.first]
        # Damped, so that the few users with most baskets do not speak for all.
        damping = 1 / np.sqrt(np.maximum(chances, 1))
        rate = self._shrunk(pairs.items, repeats * damping, chances * damping)
        lasted = bought.times[pairs.last] - bought.times[pairs.first]
        return rate, self._shrunk(pairs.items, lasted, repeats)

    @cached_property
    def _item_statistics(self) -> list[np.ndarray]:
        bought = self.log.purchases
        pairs = Pairs(bought, self.n_items)
        buyers = self._by_item(pairs.items)
        rate, interval = self._repurchase
        had_chance = bought.ages[pairs.first] > 0
        statistics = [
            np.log(buyers / (buyers.mean() + 1e-30) + 0.01),
            np.log(rate + 1e-4),
            self._shrunk(pairs.items, pairs.counts > 1, had_chance),
            self._gaps(interval),
            self._usual_amounts,
            *(np.log(trend + 0.01) for trend in self.trends),
            np.log((self.trends[0] + 0.1) / (self.trends[-1] + 0.1)),
        ]
        for kind in range(len(self.log.kind_codes)):
            rows = self.log.kinds == kind
            age = (self.end - self.log.times[rows]) / self.span
            recent = self._by_item(self.log.items[rows], np.exp2(-age / _WINDOWS[1]))
            statistics.append(np.log1p(recent))
        return statistics

    @cached_property
    def _sorted_sales(self) -> tuple[np.ndarray, np.ndarray]:
        """The sales' relative times, and 2 · item + that time, so that searches count windows."""
        bought = self.log.purchases
        times = 1 - (self.end - bought.times) / self.span
        return np.sort(times), np.sort(2.0 * bought.items + times)

    def _log_share(self, items: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the items' share of the sales in (start, end], in units of an equal share."""
        times, keys = self._sorted_sales
        start = start.clip(-0.1, 1) + 1e-7
        end = np.maximum(end.clip(0, 1) + 1e-7, start)
        own = np.searchsorted(keys, 2.0 * items + end) - np.searchsorted(keys, 2.0 * items + start)
        everything = np.searchsorted(times, end) - np.searchsorted(times, start)
        # A window with few sales leans on the latest trend.
        prior = self.trends[0][items]
        return np.log((own + prior) / (everything / self.n_items + 1) + 0.01)

    def _season_features(self, now: np.ndarray, items: np.ndarray) -> list[np.ndarray]:
        """Describe how each item sold before the user's last row, and how it has sold since."""
        at = (1 - (self.end - now) / self.span)[:, None].clip(0, 1)
        before = self._log_share(items, at - _WINDOWS[1], at)
        since = self._log_share(items, at, np.ones_like(at))
        soon_after = [self._log_share(items, at, at + window) for window in _WINDOWS[1:]]
        return [before, since, since - before, *soon_after, self._gaps(self.end - now)[:, None]]

    def _habit_features(
        self, bought: Events, now: np.ndarray, items: np.ndarray
    ) -> list[np.ndarray]:
        """Describe how often, how lately and how regularly the user has bought each item."""
        pairs = Pairs(bought, self.n_items)
        n_users = len(bought)
        n_baskets = np.maximum(bought.n_baskets, 1)
        sizes = np.bincount(bought.baskets)[bought.baskets]
        tenure = (now - bought.at_first(bought.times, self.end)).clip(0)  # 0 for one who only looks
        user_gap = (tenure + self.mean_gap) / n_baskets
        n_distinct = np.bincount(pairs.users, minlength=n_users)
        later_rows = bought.counts - bought.at_first(sizes, 0)
        loyalty = (bought.counts - n_distinct + 1) / (later_rows + _PRIOR_ROWS)
        of_user = [
            np.log(n_baskets),
            np.log1p(n_distinct),
            np.log1p(bought.counts / n_baskets),
            np.log1p(bought.at_last(sizes, 0)),
            self._gaps(user_gap),
            loyalty,
        ]

        users = pairs.users
        elapsed = now[bought.users] - bought.times
        idle = elapsed[pairs.last]
        rate, item_interval = self._repurchase
        lasted = bought.times[pairs.last] - bought.times[pairs.first]
        interval = (lasted + item_interval[pairs.items]) / pairs.counts + 1e-9
        chances = bought.ages[pairs.first]
        amounts = np.log1p(bought.amounts)
        basket_amounts = np.bincount(bought.baskets, amounts)[bought.baskets] / sizes
        last_bought = 1 - (self.end - bought.times[pairs.last]) / self.span
        first_bought = 1 - (self.end - bought.times[pairs.first]) / self.span
        of_pair = [
            np.ones(len(users)),
            np.log1p(pairs.counts),
            pairs.counts / n_baskets[users],
            (pairs.counts - 1 + 2 * rate[pairs.items]) / (chances + 2),
            np.log1p(chances),
            np.log1p(bought.ages[pairs.last]),
            self._gaps(idle),
            self._gaps(interval),
            np.log1p((idle + user_gap[users]).clip(0) / interval),
            np.log1p(pairs.total(1 / sizes)),
            np.log(sizes[pairs.last]),
            amounts[pairs.last] - self._usual_amounts[pairs.items],
            pairs.total(amounts - basket_amounts) / pairs.counts,
            loyalty[users],
            np.log(self.trends[1][pairs.items] + 0.01)
            - self._log_share(pairs.items, last_bought - _WINDOWS[0], last_bought + _WINDOWS[0]),
        ]
        for decay in _BASKET_DECAYS:
            all_baskets = (1 - decay**n_baskets) / (1 - decay)
            of_pair.append(pairs.total(decay**bought.ages) / all_baskets[users])
        for half_life in _HALF_LIVES:
            of_pair.append(np.log1p(pairs.total(np.exp2(-elapsed / self.mean_gap / half_life))))

        found = pairs.find(items)
        features = [feature[:, None] for feature in of_user]
        features += [np.append(feature, 0)[found] for feature in of_pair]

        # A user's chance of a repeat rises with the item's sales while they are due to return.
        gap = (user_gap / self.span)[:, None]
        away = ((self.end - now) / self.span)[:, None].clip(0)
        due = self._log_share(items, 1 - away + np.minimum(gap, away) / 2, 1 - away + 2 * gap)
        habit = np.append(pairs.total(HABIT_DECAY**bought.ages), 0)[found]
        relative_habit = habit / (habit.max(1, keepdims=True) + 1e-9)
        then = np.append(self._log_share(pairs.items, first_bought - _WINDOWS[0], last_bought), 0)
        lift = (found >= 0) * (due - then[found])
        return [*features, np.log1p(away / gap), due, relative_habit, lift]

    def _kind_features(
        self, events: Events, now: np.ndarray, items: np.ndarray
    ) -> list[np.ndarray]:
        """Describe the user's views, carts or other events on each item, kind by kind."""
        if not len(events.kind_codes):
            return []
        pairs = Pairs(events, self.n_items)
        rows = np.arange(len(events.items))
        last_purchase = np.full(len(pairs.counts), -np.inf)
        np.maximum.at(last_purchase, pairs.of_row[events.bought], events.times[events.bought])
        is_open = events.times > last_purchase[pairs.of_row]
        elapsed = (now[events.users] - events.times) / self.mean_gap

        of_pair = [np.log1p(events.ages[rows[pairs.last]]), np.log1p(elapsed[pairs.last])]
        for kind in range(len(events.kind_codes)):
            is_kind = events.kinds == kind
            of_pair += [
                np.log1p(pairs.total(is_kind)),
                pairs.total(is_kind & is_open) > 0,
                pairs.total(is_kind * is_open * HABIT_DECAY**events.ages),
                np.log1p(pairs.total(is_kind * is_open * np.exp2(-elapsed))),
            ]
        found = pairs.find(items)
        return [np.append(feature, 0)[found] for feature in of_pair]

    def _neighbour_features(self, events: Events, items: np.ndarray) -> list[np.ndarray]:
        """Describe how often each item shares a basket with the user's usual and latest items."""
        features = []
        for weights in self.evidence(events), 1.0 * (events.ages == 0):
            weights = weights / (np.bincount(events.users, weights)[events.users] + 1e-30)
            rows = (
                events.starts.astype(np.int32),
                events.items.view(np.uint32),
                weights.astype(np.float32),
            )
            scores = np.zeros((len(events), self.n_items), np.float32)
            add_sparse_product(rows, csr(self.together), scores)
            listed = np.take_along_axis(scores, items, 1)
            features += [np.sqrt(listed), listed / (scores.max(1, keepdims=True) + 1e-30)]
        return features


def _basket_cosines(bought: Events, n_items: int) -> sparse.csr_array:
    """A large basket counts for less. Of a very large log, only the latest baskets count."""
    sizes = np.bincount(bought.baskets)[bought.baskets]
    latest_first = np.argsort(-bought.times, kind="stable")
    rows = latest_first[sizes[latest_first].cumsum() <= _MOST_COOCCURRENCES]
    items = bought.items[rows]
    values = sizes[rows] ** -0.25
    values /= np.sqrt(np.bincount(items, values**2, n_items) + 1)[items]
    shape = bought.baskets.max(initial=0) + 1, n_items
    matrix = sparse.coo_array((values, (bought.baskets[rows], items)), shape).tocsr()
    cosines = pruned_product(matrix.T.tocsr(), matrix, min(_NEIGHBOURS, n_items)).tocoo()
    cosines.data[cosines.row == cosines.col] = 0
    cosines.eliminate_zeros()
    return cosines.tocsr()
