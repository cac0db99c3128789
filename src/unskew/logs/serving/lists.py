"""Top-N lists as a table, under the conditions that a caller sets."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io.ids import as_ids
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.scorers.base import FromHistories
from unskew.logs.serving.ranking import Ranking

log = logging.getLogger(__name__)

_FEW = 30


@dataclass(frozen=True, eq=False)
class Wishes:
    k: int
    candidates: np.ndarray | None = None
    """Positions in the ranking that sets the order. None stands for all."""
    keep_seen: bool = False
    explain: bool = False
    device: str = "cpu"


def lists(
    order: Ranking, scores: Ranking, ids: np.ndarray, wishes: Wishes
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """In the order of one ranking and with the scores of another, which may be the same.

    Gives the columns, and for each row its user's place in `ids`.
    """
    users, barred = positions(order.users, ids), None if wishes.keep_seen else order.seen
    best, numbers = order.best(users, wishes.k, wishes.candidates, barred, users, wishes.device)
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


def candidates(
    known: Vocabulary,
    items: Iterable[object] | None,
    exclude: Iterable[object] | None,
    matching: np.ndarray | None,
) -> np.ndarray | None:
    """The positions of the items that may be listed."""
    if items is None and exclude is None and matching is None:
        return None
    allowed = np.full(len(known) + 1, items is None)  # the last is where UNKNOWN points
    if items is not None:
        allowed[known_items(known, items, "candidate items", "Candidates")] = True
    if exclude is not None:
        allowed[positions(known, listed(exclude, "excluded items"))] = False
    if matching is not None:
        allowed &= np.bincount(positions(known, matching) % len(allowed), None, len(allowed)) > 0
    if not allowed[:-1].any():
        raise DataError("No item that the model knows meets all the conditions. Loosen them.")
    return np.flatnonzero(allowed[:-1])


def known_items(known: Vocabulary, items: Iterable[object], what: str, those: str) -> np.ndarray:
    codes = positions(known, pd.unique(listed(items, "items")))
    if (codes == UNKNOWN).all():
        raise DataError(f"The model knows none of the {what}. Check their ids.")
    if unknown := np.sum(codes == UNKNOWN):
        log.warning("%s that the model has not seen are left out: %d.", those, unknown)
    return codes[codes != UNKNOWN]


def listed(names: Iterable[object], what: str) -> np.ndarray:
    """Ids as text."""
    given = [names] if isinstance(names, str) else list(names)
    if all(type(name) is str for name in given):
        ids = np.array([str(name).strip() for name in given], object)
    else:
        ids = np.asarray(as_ids(pd.Series(given, dtype=object)), object)
    if (ids == "").any():
        raise DataError(f"The list of {what} has a blank. Remove it.")
    return ids


def require_k(k: int) -> None:
    if k < 1:
        raise ConfigError(f"k is {k}. Ask for at least one item.")


def positions(known: Vocabulary, ids: np.ndarray) -> np.ndarray:
    if len(ids) <= _FEW:  # pandas takes longer to set up a search than to make these
        return np.array([known.ids.get_loc(id) if id in known.ids else UNKNOWN for id in ids], "i4")
    return known.ids.get_indexer(ids).astype(np.int32)
