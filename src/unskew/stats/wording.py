"""Put figures in the outcome's own terms: a risk as a percentage, a number with few digits."""

import math
from collections.abc import Sequence

from unskew.stats.estimate import Estimate

_MOST_EXTRA_DECIMALS = 2


def side_by_side(first: float, second: float, as_share: bool = False) -> tuple[str, str]:
    """Format two figures alike, with a further decimal or two if they would look the same."""
    scale, digits, unit = (100, 2, "%") if as_share else (1, 3, "")
    largest = scale * max(abs(first), abs(second))
    decimals = 0
    if largest > 0:
        decimals = max(0, digits - 1 - math.floor(math.log10(largest)))

    def both(places: int) -> tuple[str, str]:
        return f"{scale * first:,.{places}f}{unit}", f"{scale * second:,.{places}f}{unit}"

    for extra in range(_MOST_EXTRA_DECIMALS + 1):
        texts = both(decimals + extra)
        if texts[0] != texts[1]:
            return texts
    return both(decimals)


def change_in_words(subject: str, before: float, after: float, as_share: bool) -> str:
    """Return a clause such as "the predicted risk falls from 31% to 15%"."""
    start, end = side_by_side(before, after, as_share)
    if start == end:
        return f"{subject} stays at {start}"
    verb = "rises" if after > before else "falls"
    return f"{subject} {verb} from {start} to {end}"


def quoted(estimate: Estimate) -> str:
    """Format an estimate as "0.812 (0.790 to 0.833)"."""
    spec = format_spec(estimate.value, estimate.low, estimate.high)
    return f"{estimate.value:z{spec}} ({estimate.low:z{spec}} to {estimate.high:z{spec}})"


def format_spec(value: float, low: float, high: float) -> str:
    """Return the format that shows two significant digits of an interval's shorter arm."""
    shorter_arm = min(value - low, high - value)
    decimals = 4
    if shorter_arm > 0:
        decimals = max(0, 1 - math.floor(math.log10(shorter_arm)))
    if decimals < 9 and abs(high) < 1e9:
        return f".{decimals}f"
    return ".3g"


def first_few(names: Sequence[str], most: int) -> str:
    """Join names as in "a, b and c" or, if they are too many, "a, b and 4 more"."""
    words = list(names[:most])
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
