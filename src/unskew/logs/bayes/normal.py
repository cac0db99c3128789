"""Normal draws for compiled loops. Each depends on a key and a counter, never on a thread."""

import math
from typing import Any

import numpy as np

from unskew.jit import kernel

_FAR = 30.0
"""Beyond this many deviations, the normal's tail is too small for a float."""

# Acklam's rational approximation of the normal quantile, good to about 1e-9.
_BODY_ABOVE = (
    -39.69683028665376,
    220.9460984245205,
    -275.9285104469687,
    138.3577518672690,
    -30.66479806614716,
    2.506628277459239,
)
_BODY_BELOW = (
    -54.47609879822406,
    161.5858368580409,
    -155.6989798598866,
    66.80131188771972,
    -13.28068155288572,
    1.0,
)
_TAIL_ABOVE = (
    -0.007784894002430293,
    -0.3223964580411365,
    -2.400758277161838,
    -2.549732539343734,
    4.374664141464968,
    2.938163982698783,
)
_TAIL_BELOW = (
    0.0,
    0.007784695709041462,
    0.3224671290700398,
    2.445134137142996,
    3.754408661907416,
    1.0,
)
_TAIL = 0.02425

compiled = kernel(error_model="numpy", fastmath={"contract"})


@compiled
def uniform(key: Any, counter: Any) -> float:
    """SplitMix64, kept off 0 and 1."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12))) + 0.5) * 2.0**-52


@compiled
def _polynomial(c: Any, x: float) -> float:
    return ((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]


@compiled
def quantile(share: float) -> float:
    centred = share - 0.5
    if abs(centred) < 0.5 - _TAIL:
        square = centred * centred
        return centred * _polynomial(_BODY_ABOVE, square) / _polynomial(_BODY_BELOW, square)
    depth = math.sqrt(-2 * math.log(max(min(share, 1 - share), 1e-300)))
    size = _polynomial(_TAIL_ABOVE, depth) / _polynomial(_TAIL_BELOW, depth)
    return math.copysign(size, centred)


@compiled
def truncated(low: float, high: float, share: float) -> float:
    """A quantile of the standard normal between two bounds, of which one may be infinite."""
    sign = 1.0
    if low + high > 0:  # only the lower tail has precise probabilities
        low, high, share, sign = -high, -low, 1 - share, -1.0
    if high < -_FAR:
        return sign * high
    below = 0.5 * math.erfc(-low * math.sqrt(0.5)) if low > -np.inf else 0.0
    upto = 0.5 * math.erfc(-high * math.sqrt(0.5))
    return sign * min(max(quantile(below + share * (upto - below)), low), high)
