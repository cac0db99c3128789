"""Turn a ranking into the columns of top-N lists."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unskew.errors import ConfigError
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.serving.exploration import Eligible, Exploration
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.selection import ItemsByUser
from unskew.training.memory import require_host_memory

if TYPE_CHECKING:
    from unskew.logs.serving.rules import Rules

_FEW_IDS = 30
_BYTES_PER_ENTRY = 130
"""At the peak of making a list and writing it."""
_ENTRIES_THAT_ALWAYS_FIT = 1_000_000


@dataclass(frozen=True, eq=False)
class ListOptions:
    """A caller's conditions on lists. Items are positions in the ranking that sets the order."""

    k: int
    candidates: np.ndarray | None = None
    """The items that anyone may get. None stands for all."""
    allowed: ItemsByUser | None = None
    """A user who is named here gets no other item."""
    excluded: ItemsByUser | None = None
    keep_seen: bool = False
    explain: bool = False
    device: str = "cpu"
    exploration: Exploration | None = None
    rules: "Rules | None" = None

    @property
    def has_no_candidates(self) -> bool:
        return self.candidates is not None and len(self.candidates) == 0

    def longest_list(self, user_ids: np.ndarray, n_items: int) -> int:
        """Bound the length of these users' lists. A large k is a way to ask for all items."""
        available = n_items
        if self.candidates is not None:
            available = len(self.candidates)
        if self.allowed:
            rows = self.allowed.rows_of(user_ids)
            if (rows != UNKNOWN).all():
                available = min(available, np.diff(self.allowed.matrix.indptr)[rows].max(initial=1))
        return int(min(self.k, available))


def top_lists(
    order: Ranking,
    scores: Ranking,
    ids: np.ndarray,
    options: ListOptions,
    user_ids: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """List items in the order of one ranking, with the scores of another or the same.

    Returns the columns, and for each entry the index in `ids` of its list. Where `ids` stand for
    requests, `user_ids` has each request's user.
    """
    if user_ids is None:
        user_ids = ids
    users = positions(order.users, ids)
    best_items, rank_values = _top_items(order, users, user_ids, options)
    top_items = best_items
    explored = None
    if options.exploration:
        eligible = _eligible(order, users, user_ids, options)
        explored = options.exploration.mix(best_items, eligible, [*ids, *user_ids])
        top_items = explored.items
    list_index, place = (top_items >= 0).nonzero()
    item_ids = order.items.ids.to_numpy()
    listed_ids = item_ids[top_items[list_index, place]]

    same_scorer = scores.scorer is order.scorer
    if same_scorer:
        pairs = users[list_index], top_items[list_index, place]
    else:
        pairs = positions(scores.users, ids)[list_index], positions(scores.items, listed_ids)
    if same_scorer and isinstance(order.scorer, HistoryScorer):
        # Scoring the pairs afresh would compute each user's whole row again.
        values = order.scorer.apply_link(rank_values[list_index, place].astype(np.float64))
        moved = (top_items != best_items)[list_index, place]
        if moved.any():
            values[moved] = scores.score(pairs[0][moved], pairs[1][moved])
    else:
        values = scores.score(*pairs).astype(np.float64)

    columns = {
        "user": ids[list_index],
        "rank": place + 1,
        "item": listed_ids,
        "score": values,
        "fallback": scores.lacks_rows(*pairs),
    }
    if explored:
        columns["random"] = explored.random[list_index, place]
        columns["propensity"] = explored.propensities[list_index, place]
    if options.explain:
        from unskew.logs.serving.vectors import explain

        causes = explain(order, users, top_items)[list_index, place]
        columns["because"] = np.append(item_ids, np.array([None]))[causes]  # -1 picks the None
    return columns, list_index


def _top_items(
    order: Ranking, users: np.ndarray, user_ids: np.ndarray, options: ListOptions
) -> tuple[np.ndarray, np.ndarray]:
    if options.has_no_candidates:
        return np.full((len(users), 1), -1), np.zeros((len(users), 1))

    barred, barred_rows = _barred(order, users, user_ids, options)
    if options.allowed is None:
        return order.top_k(
            users,
            options.k,
            options.candidates,
            barred,
            barred_rows,
            options.device,
            rules=options.rules,
        )

    matrix = options.allowed.matrix
    allowed_rows = options.allowed.rows_of(user_ids)

    def allowed(block: slice) -> np.ndarray:
        unrestricted = allowed_rows[block] == UNKNOWN
        return matrix[allowed_rows[block]].toarray() | unrestricted[:, None]

    k = options.longest_list(user_ids, len(order.items))
    return order.top_k(
        users, k, options.candidates, barred, barred_rows, allowed=allowed, rules=options.rules
    )


def _barred(
    order: Ranking, users: np.ndarray, user_ids: np.ndarray, options: ListOptions
) -> tuple[sparse.csr_array | None, np.ndarray]:
    """Return a mask of the items that are seen or excluded, and each list's row of it."""
    barred = None
    if not options.keep_seen:
        barred = order.hidden
    if not options.excluded:
        return barred, users
    excluded = options.excluded.matrix[options.excluded.rows_of(user_ids)]
    if barred is not None:
        excluded = excluded + barred[users]
    return excluded, np.arange(len(users))


def _eligible(
    order: Ranking, users: np.ndarray, user_ids: np.ndarray, options: ListOptions
) -> Eligible:
    """Gather the items among which `_top_items` chose."""
    candidates = options.candidates
    if candidates is None:
        candidates = np.arange(len(order.items))
    nothing = sparse.csr_array((len(users), len(order.items)), dtype=np.bool_)

    barred = nothing
    mask, rows = _barred(order, users, user_ids, options)
    if mask is not None:
        barred = mask[rows]

    allowed = nothing
    restricted = np.zeros(len(users), np.bool_)
    if options.allowed:
        rows = options.allowed.rows_of(user_ids)
        allowed = options.allowed.matrix[rows]
        restricted = rows != UNKNOWN
    return Eligible.of(candidates, barred, allowed, restricted)


def require_k(k: int) -> None:
    if k < 1:
        raise ConfigError(f"k is {k}. Ask for at least one item.")


def require_memory(n_lists: int, length: int, flag: str) -> None:
    """Refuse lists that would not fit in memory. `flag` asks for a part of them."""
    entries = n_lists * length
    if entries > _ENTRIES_THAT_ALWAYS_FIT:
        require_host_memory(
            entries * _BYTES_PER_ENTRY,
            f"Making {n_lists:,} lists of {length:,} items",
            f"Lower k, or ask for a part at a time with {flag}.",
        )


def positions(vocabulary: Vocabulary, ids: np.ndarray) -> np.ndarray:
    """Look up ids, with UNKNOWN for those that the vocabulary lacks."""
    known = vocabulary.ids
    if len(ids) <= _FEW_IDS:  # pandas takes longer to set up a search than to look these up
        return np.array([known.get_loc(id) if id in known else UNKNOWN for id in ids], np.int32)
    return known.get_indexer(ids).astype(np.int32)
