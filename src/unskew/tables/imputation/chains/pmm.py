"""Predictive mean matching, which carries a donor's value to a row that lacks one."""

import numpy as np
from numpy.random import Generator

from unskew.tables.imputation.chains.targets import Target

_FEWEST_IN_POOL, _MOST_POOLS = 10, 100
_END_SHARE, _FEWEST_AT_END = 0.05, 25
_OUTSIDE = 0.005
"""The share of rows that may lie beyond every donor before the observed range is let go."""


def match(
    target: Target, fitted: np.ndarray, values: np.ndarray, wanted: np.ndarray, random: Generator
) -> np.ndarray:
    """For each `wanted` mean, the value of one of the donors whose `fitted` means are nearest.

    The donors are a bootstrap sample (Siddique and Belin, 2008), so that where a few of them
    serve many gaps, the draws show how little is known.

    Where gaps crowd at one end, plain matching runs out of donors, and pulls them all inwards.
    So a row among the outer donors takes a residual from a wider pool, and keeps its own mean.
    """
    count, beyond = len(fitted), reaches_beyond(fitted, wanted)
    copies = np.bincount(random.integers(count, size=count), minlength=count)
    order = np.argsort(fitted)
    order = order.repeat(copies.take(order))
    fitted, values = fitted.take(order), values.take(order)
    places, uniform = _places(fitted, wanted, random), random.random(len(wanted))
    size = min(max(_FEWEST_IN_POOL, count // _MOST_POOLS), count)
    # Sorted pools keep a draw steady while a shift moves its mean a little.
    pools = np.sort(values[: count - count % size].reshape(-1, size), 1)
    drawn = pools[np.minimum(places // size, len(pools) - 1), (uniform * size).astype(int)]
    end = min(max(int(_END_SHARE * count), _FEWEST_AT_END), count // 2)
    ends = (places < end, slice(2 * end)), (places >= count - end, slice(count - 2 * end, None))
    for rows, donors in ends:
        residuals = np.sort(target.working(values[donors]) - fitted[donors])
        picked = residuals[(uniform[rows] * len(residuals)).astype(int)]
        drawn[rows] = target.plausible(wanted[rows] + picked, beyond)
    return drawn


def residuals_near(
    fitted: np.ndarray, values: np.ndarray, own: np.ndarray, each: int, random: Generator
) -> np.ndarray:
    """For each of the means in `own`, several residuals from the nearest third of the rows."""
    order = np.argsort(fitted)
    count, size = len(order), max(len(order) // 3, min(len(order), 200))
    first = (_places(fitted[order], own, random) - size // 2).clip(0, count - size)
    return (values - fitted)[order][first[:, None] + random.integers(size, size=(len(own), each))]


def reaches_beyond(fitted: np.ndarray, wanted: np.ndarray) -> tuple[bool, bool]:
    """Whether the gaps lie below, and above, every donor more often than chance would have it."""
    chance = len(wanted) * max(_OUTSIDE, 3 / len(fitted))
    return np.sum(wanted < fitted.min()) > chance + 2, np.sum(wanted > fitted.max()) > chance + 2


def _places(ordered: np.ndarray, wanted: np.ndarray, random: Generator) -> np.ndarray:
    """Where each falls. Among equal means, as in a trial's arm, that is anywhere."""
    turns = np.argsort(wanted)  # in order, the searches stay in the cache
    first, last = np.empty((2, len(wanted)), int)
    first[turns] = np.searchsorted(ordered, wanted := wanted.take(turns))
    last[turns] = np.searchsorted(ordered, wanted, "right")
    return first + (random.random(len(wanted)) * (last - first)).astype(int)
