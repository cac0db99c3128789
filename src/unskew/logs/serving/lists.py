"""Top-N lists as a table, under the conditions that a caller sets."""

from dataclasses import dataclass

import numpy as np

from unskew.errors import ConfigError
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.scorers.base import FromHistories
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.selection import ItemsByUser
from unskew.training.memory import require_host_memory

_FEW = 30
_BYTES_PER_ENTRY = 130
"""At the peak of making a list and writing it."""
_ENTRIES_THAT_ALWAYS_FIT = 1_000_000


@dataclass(frozen=True, eq=False)
class Wishes:
    """Items are positions in the ranking that sets the order."""

    k: int
    candidates: np.ndarray | None = None
    """For everyone. None stands for all."""
    allowed: ItemsByUser | None = None
    """A user who is named here gets no other item."""
    excluded: ItemsByUser | None = None
    keep_seen: bool = False
    explain: bool = False
    device: str = "cpu"


def lists(
    order: Ranking,
    scores: Ranking,
    ids: np.ndarray,
    wishes: Wishes,
    owners: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """In the order of one ranking and with the scores of another, which may be the same.

    Gives the columns, and for each row its user's place in `ids`. Where those stand for
    requests, `owners` has each one's user.
    """
    users = positions(order.users, ids)
    best, numbers = _best(order, users, ids if owners is None else owners, wishes)
    row, place = (best >= 0).nonzero()
    names = order.items.ids.to_numpy()
    pairs, items = (users[row], best[row, place]), names[best[row, place]]
    if scores.scorer is not order.scorer:
        pairs = positions(scores.users, ids)[row], positions(scores.items, items)
    if scores.scorer is order.scorer and isinstance(order.scorer, FromHistories):
        values = order.scorer.linked(numbers[row, place].astype(np.float64))
    else:
        values = scores.scorer(*pairs).astype(np.float64)
    columns = {
        "user": ids[row],
        "rank": place + 1,
        "item": items,
        "score": values,
        "fallback": scores.lacks_rows(*pairs),
    }
    if wishes.explain:
        from unskew.logs.serving.vectors import reasons

        because = reasons(order, users, best)[row, place]
        columns["because"] = np.append(names, np.array([None]))[because]
    return columns, row


def _best(
    order: Ranking, users: np.ndarray, owners: np.ndarray, wishes: Wishes
) -> tuple[np.ndarray, np.ndarray]:
    if wishes.candidates is not None and not len(wishes.candidates):
        return np.full((len(users), 1), -1), np.zeros((len(users), 1))
    barred = None if wishes.keep_seen else order.seen
    rows = users
    if wishes.excluded:
        excluded = wishes.excluded.matrix[wishes.excluded.rows_of(owners)]
        barred = excluded if barred is None else barred[users] + excluded
        rows = np.arange(len(users))
    if wishes.allowed is None:
        return order.best(users, wishes.k, wishes.candidates, barred, rows, wishes.device)

    matrix, own = wishes.allowed.matrix, wishes.allowed.rows_of(owners)

    def allowed(block: slice) -> np.ndarray:
        return matrix[own[block]].toarray() | (own[block] == UNKNOWN)[:, None]

    k = _longest(wishes, owners, len(order.items))
    return order.best(users, k, wishes.candidates, barred, rows, allowed=allowed)


def candidates(
    count: int, wanted: list[np.ndarray], excluded: np.ndarray | None
) -> np.ndarray | None:
    """Of `count` items, those that are in each of `wanted` and are not excluded."""
    if not wanted and excluded is None:
        return None
    kept = np.ones(count, np.bool_)
    for items in wanted:
        kept &= np.bincount(items, minlength=count) > 0
    if excluded is not None:
        kept[excluded] = False
    return np.flatnonzero(kept)


def require_k(k: int) -> None:
    if k < 1:
        raise ConfigError(f"k is {k}. Ask for at least one item.")


def require_memory_for(wishes: Wishes, owners: np.ndarray, n_items: int) -> None:
    require_memory(len(owners), _longest(wishes, owners, n_items), "--users")


def require_memory(lists: int, length: int, option: str) -> None:
    """`option` names a part of the lists."""
    entries = lists * length
    if entries > _ENTRIES_THAT_ALWAYS_FIT:
        require_host_memory(
            entries * _BYTES_PER_ENTRY,
            f"Making {lists:,} lists of {length:,} items",
            f"Lower k, or ask for a part at a time with {option}.",
        )


def _longest(wishes: Wishes, owners: np.ndarray, n_items: int) -> int:
    """How many items a list can have. A large k is a way to ask for all of them."""
    most = n_items if wishes.candidates is None else len(wishes.candidates)
    if wishes.allowed:
        own = wishes.allowed.rows_of(owners)
        if (own != UNKNOWN).all():
            most = min(most, np.diff(wishes.allowed.matrix.indptr)[own].max(initial=1))
    return int(min(wishes.k, most))


def positions(known: Vocabulary, ids: np.ndarray) -> np.ndarray:
    if len(ids) <= _FEW:  # pandas takes longer to set up a search than to make these
        return np.array([known.ids.get_loc(id) if id in known.ids else UNKNOWN for id in ids], "i4")
    return known.ids.get_indexer(ids).astype(np.int32)
