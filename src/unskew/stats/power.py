"""How many rows it takes to detect a difference: by a 95% interval, four times in five."""

import math

Z_INTERVAL = 1.96
Z_POWER = 0.84
DETECTABLE = Z_INTERVAL + Z_POWER
"""The smallest difference that is detected, in standard errors."""

_FITTING_NOISE = 1.15
"""A fitted model is not quite calibrated. In simulations that adds this much to a variance."""
_LEAST_GROWTH = 1.1
"""Rows that have just failed to tell need some more, even where the formula asks for none."""


def rounded_up(count: float) -> int:
    """Round up to two significant digits, since no planned size is known better."""
    step = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return int(step * math.ceil(count / step))


def growth_to_detect(difference: float, standard_error: float) -> float:
    """Return the factor by which a sample must grow, as its error falls with the square root."""
    return (DETECTABLE * standard_error / difference) ** 2


def more_needed(count: int, growth: float) -> int:
    """Return how many to add to `count` rows or units, for them to grow by this factor."""
    return rounded_up(count * (max(growth, _LEAST_GROWTH) - 1))


def standard_error_of(low: float, high: float) -> float:
    """Return the standard error that a 95% interval implies."""
    return (high - low) / (2 * Z_INTERVAL)


def rows_for_mean(gap: float, variance: float, fixed_variance: float) -> float | None:
    """Return the rows that show a mean of `gap`, or None if no number would.

    Each row has this `variance`, and `fixed_variance` widens the interval however many rows there
    are. With s² = variance / rows, this solves

        gap = z_interval · √(s² + fixed_variance) + z_power · s
    """
    if gap**2 <= Z_INTERVAL**2 * fixed_variance:
        return None
    spread = Z_INTERVAL**2 - Z_POWER**2
    error = (Z_INTERVAL * math.sqrt(gap**2 - spread * fixed_variance) - Z_POWER * gap) / spread
    return variance / error**2


def rows_for_log_loss(gain: float) -> float:
    """Return the rows that show a gain in log loss over a model that knows less.

    A row's gain is a log likelihood ratio. If the better model is calibrated, and the other adds
    nothing to it, that ratio's variance is about twice its mean, whatever the models are.
    """
    return DETECTABLE**2 * 2 * _FITTING_NOISE / gain
