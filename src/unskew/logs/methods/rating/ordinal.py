"""Ratings as ordered levels. In a tensor the levels come first, so that each one is contiguous."""

import numpy as np
import torch
from torch import Tensor

_LEAST_PROBABILITY = 1e-6
_BINNING_ROUNDS = 30


def levels_of(labels: np.ndarray, most: int) -> np.ndarray:
    """The distinct labels, in order. If there are too many, the means of `most` bins (k-means)."""
    distinct, counts = np.unique(labels, return_counts=True)
    if len(distinct) <= most:
        return distinct
    values = np.quantile(distinct, (np.arange(most) + 0.5) / most)
    for _ in range(_BINNING_ROUNDS):
        bins = nearest(values, distinct)
        totals, sizes = np.bincount(bins, counts * distinct), np.bincount(bins, counts)
        values = totals[sizes > 0] / sizes[sizes > 0]
    return values


def nearest(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's level."""
    return np.searchsorted((values[:-1] + values[1:]) / 2, labels)


def accumulated(by_level: Tensor) -> Tensor:
    """`cumsum(0)` as a product, which is faster and, on a GPU, repeatable."""
    return torch.tensordot(_up_to(by_level), by_level, dims=1)


def ordinal_cost(logits: Tensor, levels: Tensor) -> Tensor:
    """For each column of logits, with p its softmax and r its true level:

    −Σ_{k≤r} log(p_k / Σ_{t≤k} p_t) − Σ_{k≥r} log(p_k / Σ_{t≥k} p_t)
    """
    p, up_to = logits.softmax(0).clamp(min=_LEAST_PROBABILITY), _up_to(logits)
    k = torch.arange(len(logits), device=logits.device)[:, None]
    downwards, upwards = (up_to @ p / p).log(), (up_to.T @ p / p).log()
    return (downwards * (k <= levels) + upwards * (k >= levels)).sum(0)


def _up_to(by_level: Tensor) -> Tensor:
    return by_level.new_ones(len(by_level), len(by_level)).tril()
