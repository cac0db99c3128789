"""One estimate of a regression, with its test and its printed forms."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from unskew.stats.estimate import Estimate
from unskew.stats.wording import quoted

RATIOS = {"logistic": "Odds ratio", "poisson": "Rate ratio", "cox": "Hazard ratio"}
"""By family, what the exponential of a coefficient is called."""
_MAX_EXPONENT = 700
"""`math.exp` overflows a little above this."""


@dataclass(frozen=True)
class Coefficient(Estimate):
    """A term's estimate, with its standard error and its test."""

    standard_error: float
    df: float | None
    """The degrees of freedom of its t interval. None for a normal one."""
    p: float
    missing_information: float
    """The fraction of missing information (Rubin, 1987) about this term."""

    @property
    def side(self) -> int:
        """1 or -1 if the interval lies above or below zero, and 0 if it includes zero."""
        return (self.low > 0) - (self.high < 0)

    @property
    def summary(self) -> dict[str, float | None]:
        """The coefficient as `--json` prints it."""
        return {
            **self.interval(),
            "missing_information": self.missing_information,
            "standard_error": self.standard_error,
            "df": self.df,
            "p": self.p,
        }

    @property
    def exponential(self) -> Estimate:
        """For a model with a logarithmic link, the ratio with its interval."""
        return self.transformed(lambda figure: math.exp(min(figure, _MAX_EXPONENT)))

    def transformed(self, increasing: Callable[[float], float]) -> Estimate:
        """Return the estimate and its interval on another scale."""
        value, low, high = map(increasing, (self.value, self.low, self.high))
        return Estimate(value, low, high, self.how, self.n)

    def quoted(self, ratio: bool = False) -> str:
        """Format it as "0.52 (0.31 to 0.73)" or, with `ratio`, its exponential likewise."""
        return quoted(self.exponential if ratio else self)


def format_p(p: float) -> str:
    if p >= 0.001:
        return f"{p:.3f}"
    return "<0.001"
