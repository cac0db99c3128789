"""Predictive mean matching, which carries a donor's value to a row that lacks one."""

import numpy as np

from unskew.tables.inference.chains.targets import Target

_DONORS = 10
_END_SHARE, _FEWEST_AT_END = 0.05, 25
_OUTSIDE = 0.005
"""The share of rows that may lie beyond every donor before the observed range is let go."""


def match(
    target: Target, fitted: np.ndarray, values: np.ndarray, wanted: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """For each `wanted` mean, the value of one of the ten donors whose `fitted` mean is nearest.

    Where gaps crowd at one end, plain matching runs out of donors, and pulls them all inwards.
    So a row among the outer donors takes a residual from a wider pool, and keeps its own mean.
    """
    order, turns, beyond = np.argsort(fitted), np.argsort(wanted), reaches_beyond(fitted, wanted)
    fitted, values, count = fitted.take(order), values.take(order), len(fitted)
    wanted, uniform = wanted.take(turns), uniform.take(turns)  # in order, they stay in the cache
    places, pool = np.searchsorted(fitted, wanted), min(_DONORS, count)
    first = (places - pool // 2).clip(0, count - pool)
    # Sorted donors keep a draw steady while a shift moves its mean a little.
    near = np.sort(np.lib.stride_tricks.sliding_window_view(values, pool)[first], 1)
    drawn = near[np.arange(len(wanted)), (uniform * pool).astype(int)]
    end = min(max(int(_END_SHARE * count), _FEWEST_AT_END), count // 2)
    ends = (places < end, slice(2 * end)), (places > count - end, slice(count - 2 * end, None))
    for rows, donors in ends:
        residuals = np.sort(target.working(values[donors]) - fitted[donors])
        picked = residuals[(uniform[rows] * len(residuals)).astype(int)]
        drawn[rows] = target.plausible(wanted[rows] + picked, beyond)
    drawn[turns] = drawn.copy()
    return drawn


def propose(
    fitted: np.ndarray, values: np.ndarray, wanted: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """Several candidates for each row: its mean, plus residuals from the nearest third of rows."""
    order = np.argsort(fitted)
    count, pool = len(order), max(len(order) // 3, min(len(order), 200))
    first = (np.searchsorted(fitted[order], wanted) - pool // 2).clip(0, count - pool)
    residuals = (values - fitted)[order]
    return wanted[:, None] + residuals[first[:, None] + (uniform * pool).astype(int)]


def reaches_beyond(fitted: np.ndarray, wanted: np.ndarray) -> tuple[bool, bool]:
    """Whether the gaps lie below, and above, every donor more often than chance would have it."""
    chance = len(wanted) * max(_OUTSIDE, 3 / len(fitted))
    return np.sum(wanted < fitted.min()) > chance + 2, np.sum(wanted > fitted.max()) > chance + 2
