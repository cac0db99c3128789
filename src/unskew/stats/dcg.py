"""Discounted cumulative gain (Järvelin and Kekäläinen, 2002).

DCG@k = Σ_{rank ≤ k} gain(rank) / log₂(rank + 1)
"""

import numpy as np


def discount(ranks: np.ndarray, k: int) -> np.ndarray:
    """Return the weight of each rank in DCG@k. Ranks start at 1, and those past `k` weigh 0."""
    return (ranks <= k) / np.log2(ranks + 1)


def dcg(gains: np.ndarray) -> np.ndarray:
    """Return each list's DCG, from gains of shape lists × ranks."""
    return np.asarray(gains @ _discounts_up_to(gains.shape[1]))


def ideal_dcg(n_relevant: np.ndarray, k: int) -> np.ndarray:
    """Return the highest possible DCG@k for users with these numbers of relevant items."""
    by_hit_count = np.append(0, _discounts_up_to(k).cumsum())
    return np.asarray(by_hit_count[np.minimum(n_relevant, k).astype(int)])


def _discounts_up_to(k: int) -> np.ndarray:
    return discount(np.arange(1, k + 1), k)
