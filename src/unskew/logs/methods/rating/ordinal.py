"""Ratings as ordered levels. In a tensor the levels come first, so that each one is contiguous."""

import numpy as np
import torch
from torch import Tensor

# Keeps the cost of a confident mistake finite.
_MIN_PROBABILITY = 1e-6
_K_MEANS_ITERATIONS = 30


def level_values(labels: np.ndarray, max_levels: int) -> np.ndarray:
    """Return the distinct labels in order or, if there are too many, their k-means centres."""
    distinct, counts = np.unique(labels, return_counts=True)
    if len(distinct) <= max_levels:
        return distinct

    centres = np.quantile(distinct, (np.arange(max_levels) + 0.5) / max_levels)
    for _ in range(_K_MEANS_ITERATIONS):
        clusters = nearest_level(centres, distinct)
        totals = np.bincount(clusters, counts * distinct)
        sizes = np.bincount(clusters, counts)
        centres = totals[sizes > 0] / sizes[sizes > 0]
    return centres


def nearest_level(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each label's level: the position of the nearest of the sorted `values`."""
    midpoints = (values[:-1] + values[1:]) / 2
    return np.searchsorted(midpoints, labels)


def cumsum_levels(by_level: Tensor) -> Tensor:
    """Compute `cumsum(0)` as a matrix product, which is faster and, on a GPU, repeatable."""
    return torch.tensordot(_lower_triangle(by_level), by_level, dims=1)


def ordinal_cost(logits: Tensor, levels: Tensor) -> Tensor:
    """Return CF-NADE's ordinal cost of each rating, given logits of shape (levels, ratings).

    With p a rating's softmax and r its true level, the cost is

        −Σ_{k≤r} log(p_k / Σ_{t≤k} p_t) − Σ_{k≥r} log(p_k / Σ_{t≥k} p_t)
    """
    p = logits.softmax(0).clamp(min=_MIN_PROBABILITY)
    lower_triangle = _lower_triangle(logits)
    downward_costs = (lower_triangle @ p / p).log()
    upward_costs = (lower_triangle.T @ p / p).log()

    k = torch.arange(len(logits), device=logits.device)[:, None]
    return (downward_costs * (k <= levels) + upward_costs * (k >= levels)).sum(0)


def _lower_triangle(by_level: Tensor) -> Tensor:
    return by_level.new_ones(len(by_level), len(by_level)).tril()
