"""One estimate of a regression, with its test and its printed forms."""

import math
from dataclasses import dataclass, replace

from unskew.stats.estimate import Estimate
from unskew.stats.wording import quoted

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

    def quoted(self, ratio: bool = False) -> str:
        """Format it as "0.52 (0.31 to 0.73)" or, with `ratio`, its exponential likewise."""
        if not ratio:
            return quoted(self)
        value, low, high = (
            math.exp(min(figure, _MAX_EXPONENT)) for figure in (self.value, self.low, self.high)
        )
        return quoted(replace(self, value=value, low=low, high=high))


def format_p(p: float) -> str:
    if p >= 0.001:
        return f"{p:.3f}"
    return "<0.001"
