"""Put figures in the outcome's own terms: a risk as a percentage, a number with few digits."""

import math

_MOST_EXTRA_DECIMALS = 2


def side_by_side(first: float, second: float, as_share: bool) -> tuple[str, str]:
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
