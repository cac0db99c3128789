"""Each user's best items, a block of users at a time."""

import numpy as np
import torch
from scipy import sparse

from unskew.logs.scorers.base import Scorer

_SCORES_PER_BLOCK = 1 << 22


def top_n(
    scorer: Scorer,
    barred: sparse.csr_array,
    users: np.ndarray,
    n: int,
    candidates: np.ndarray | None,
) -> np.ndarray:
    """Users × n items, best first, with −1 where they run out. `barred` has a row for each user."""
    items = np.arange(barred.shape[1]) if candidates is None else candidates
    barred = barred if candidates is None else barred[:, candidates]
    rank, n = scorer.ranker(items), min(n, len(items))
    best, filled = np.empty((len(users), n), np.int64), np.empty((len(users), n), np.bool_)
    size = max(1, _SCORES_PER_BLOCK // len(items))
    buffer = torch.empty(min(size, len(users)), len(items))
    for start in range(0, len(users), size):
        block = slice(start, start + size)
        scores = rank(users[block], buffer[: len(users[block])])
        scores.numpy()[barred[block].nonzero()] = -np.inf
        top = scores.topk(n)
        best[block], filled[block] = top.indices.numpy(), top.values.isfinite().numpy()
    return np.where(filled, items[best], -1)
