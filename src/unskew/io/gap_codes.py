"""Numbers such as −999 and 99, which surveys and instruments write for "no value"."""

from collections.abc import Collection

import numpy as np

_SMALL_NEGATIVE = (-9, -8, -7, -6, -5, -4, -3, -2, -1)
_SINGLE_DIGITS = (7, 8, 9)
_LARGE = sorted(
    {
        sign * code
        for sign in (1, -1)
        for digits in range(2, 10)
        for nines in [10**digits - 1]
        for code in (nines, nines - 1, nines - 2, nines // 9 * 8, nines // 9 * 7, nines + 0.9)
    }
    | {99.99, 999.99, 9999.99, -99.99, -999.99, -66, -666, -32768}
)
_CODES = np.array([*_SMALL_NEGATIVE, *_SINGLE_DIGITS, *_LARGE])
_FEWEST_VALUES = 10


def suspected_codes(values: np.ndarray) -> list[float]:
    """Find the usual codes that lie apart from all other values of a column."""
    known = values[~np.isnan(values)]
    if len(known) < _FEWEST_VALUES or not np.isin([known.min(), known.max()], _CODES).any():
        return []
    distinct, counts = np.unique(known, return_counts=True)

    # Codes lie at the ends. A run of them is judged together, and the longest run first.
    is_code = np.isin(distinct, _CODES)
    below = int(np.argmin(is_code)) if not is_code.all() else len(distinct) - 1
    above = int(np.argmin(is_code[::-1])) if not is_code.all() else len(distinct) - 1
    low = next((n for n in range(below, 0, -1) if _lie_below(distinct, counts, n)), 0)
    distinct_rest = distinct[low:]
    runs = range(min(above, len(distinct_rest) - 1), 0, -1)
    high = next((n for n in runs if _lie_above(distinct_rest, counts[low:], n)), 0)
    return [*distinct[:low], *distinct[len(distinct) - high :]]


def labelled_apart(values: np.ndarray, labelled: Collection[str]) -> list[float]:
    """Find labelled codes above an unbroken scale, such as 8 for "no opinion" after 1 to 5."""
    distinct = np.unique(values[~np.isnan(values)])
    breaks = np.flatnonzero(np.diff(distinct) != 1)
    if len(breaks) == 0 or breaks[0] < 2:
        return []
    apart = distinct[breaks[0] + 1 :]
    return list(apart) if all(f"{code:g}" in labelled for code in apart) else []


def _lie_below(distinct: np.ndarray, counts: np.ndarray, n: int) -> bool:
    codes = distinct[:n]
    rest = distinct[n:]
    if codes[-1] >= 0 or len(rest) < 2 or n > 4:
        return False
    if codes[-1] < -9:
        return bool(rest[0] >= 0 or _is_far(rest[0] - codes[-1], rest, counts[:n].max()))
    if rest[0] < 0:
        return False
    # On a scale such as −2 to 2, the negative values are the next steps down.
    continues_a_scale = codes[-1] == -1 and rest[0] == 0 and (n > 1 or len(rest) <= 10)
    is_symmetric = np.isin(-rest[rest > 0], codes).all()
    return not (continues_a_scale or is_symmetric)


def _lie_above(distinct: np.ndarray, counts: np.ndarray, n: int) -> bool:
    codes = distinct[-n:]
    rest = distinct[:-n]
    if codes[0] <= 0 or len(rest) < 2:
        return False
    if codes[0] > 9:
        return _is_far(codes[0] - rest[-1], rest, counts[-n:].max())
    if not np.isin(rest, (0, 1, 2, 3, 4, 5)).all() or (np.diff(rest) > 1).any():
        return False
    # A count starts at 0 and may have a tail. A survey's scale starts at 1 and has none.
    least_step = 5 if rest[0] == 0 and n == 1 else 3
    return bool(codes[0] - rest[-1] >= least_step or (n > 1 and rest[0] == 1))


def _is_far(distance: float, rest: np.ndarray, uses: int) -> bool:
    """A value that occurs once may be a long tail's end, so it must lie further out."""
    spread = rest[-1] - rest[0]
    return bool(distance > (0.5 if uses > 1 else 3) * spread)
