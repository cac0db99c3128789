"""Lists of each user's own most frequent items, which any model of a shop has to beat."""

import numpy as np
from scipy import sparse

from unskew.logs.methods.topn import metrics
from unskew.stats.scored import Scored


def frequent_lists(
    users: np.ndarray, items: np.ndarray, shape: tuple[int, int], k: int
) -> np.ndarray:
    """Rank items by a user's rows, and then by all rows. A user of −1 counts for the latter only.

    `users` and `items` are the positions of earlier positive rows.
    """
    n_users, n_items = shape
    popularity = np.bincount(items, minlength=n_items)
    bestsellers = np.argsort(-popularity, kind="stable")[:k]
    is_asked = users >= 0
    rows = np.append(users[is_asked], np.arange(n_users).repeat(len(bestsellers)))
    columns = np.append(items[is_asked], np.tile(bestsellers, n_users))
    values = np.append(np.ones(is_asked.sum()), np.full(n_users * len(bestsellers), 1e-6))
    counts = sparse.coo_array((values, (rows, columns)), shape).tocsr().tocoo()

    order = np.lexsort((-popularity[counts.col], -np.floor(counts.data), counts.row))
    places = np.arange(len(order)) - np.searchsorted(counts.row, counts.row)
    lists = np.full((n_users, k), -1)
    lists[counts.row[places < k], places[places < k]] = counts.col[order][places < k]
    return lists


def scored_by_frequency(
    earlier: tuple[np.ndarray, np.ndarray],
    positives: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, int],
    k: int,
) -> Scored:
    """Find test positives in those lists. Both pairs of arrays are positions of users and items."""
    users, items = positives
    lists = frequent_lists(*earlier, shape, k)
    details = metrics.row_details(lists, users, items, np.ones(shape[1]), k)
    details["pair"] = users.astype(np.int64) * shape[1] + items
    details[metrics.AGAIN] = np.isin(
        details["pair"], earlier[0].astype(np.int64) * shape[1] + earlier[1]
    )
    ones = np.ones(len(users))
    return Scored(users, shape[0], targets=ones, scores=ones, details=details)
