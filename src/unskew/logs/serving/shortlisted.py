"""Cut lists out of a top-N model's shortlists, which spares scoring the whole catalogue."""

import numpy as np
from scipy import sparse

from unskew.logs.methods.topn.blend import SHORTLIST_LENGTH
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.scorers.top_k import TopK

_USERS_AT_ONCE = 1 << 16


def from_shortlists(
    scorer: HistoryScorer,
    users: np.ndarray,
    k: int,
    candidates: np.ndarray | None,
    excluded: sparse.csr_array | None,
    excluded_rows: np.ndarray,
) -> TopK | None:
    """List unseen items that meet the conditions, or return None if few lists would be full."""
    assert isinstance(scorer, ListScorer)
    n_items = scorer.histories.n_items
    n_candidates = n_items
    if candidates is not None:
        n_candidates = len(candidates)
    if not len(users) or k > min(n_candidates, SHORTLIST_LENGTH * n_candidates / n_items):
        return None

    parts = []
    for start in range(0, len(users), _USERS_AT_ONCE):
        block = slice(start, start + _USERS_AT_ONCE)
        shortlists = scorer.best_unseen(users[block])
        if shortlists is None:
            return None
        items, values = shortlists
        is_allowed = items >= 0
        if candidates is not None:
            is_allowed &= np.isin(items, candidates)
        if excluded is not None:
            rows = excluded_rows[block].repeat(items.shape[1])
            is_allowed &= ~excluded[rows, items.ravel()].reshape(items.shape)
        kept = np.arange(len(items))[:, None], np.argsort(~is_allowed, kind="stable")[:, :k]
        parts.append(TopK(np.where(is_allowed[kept], items[kept], -1), values[kept]))
    return TopK.concatenate(parts)
