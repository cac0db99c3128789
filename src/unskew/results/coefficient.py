"""One estimate of a regression, with its test and its printed forms."""

import math
from dataclasses import dataclass

from unskew.stats.estimate import Estimate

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
        figures = [self.value, self.low, self.high]
        if ratio:
            figures = [math.exp(min(figure, _MAX_EXPONENT)) for figure in figures]
        value, low, high = figures
        spec = format_spec(value, low, high)
        return f"{value:{spec}} ({low:{spec}} to {high:{spec}})"


def format_spec(value: float, low: float, high: float) -> str:
    """Return the format that shows two significant digits of an interval's shorter arm."""
    shorter_arm = min(value - low, high - value)
    decimals = 4
    if shorter_arm > 0:
        decimals = max(0, 1 - math.floor(math.log10(shorter_arm)))
    if decimals < 9 and abs(high) < 1e9:
        return f".{decimals}f"
    return ".3g"


def format_p(p: float) -> str:
    if p >= 0.001:
        return f"{p:.3f}"
    return "<0.001"
