"""Numbers and gaps, as people write them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from unskew.errors import DataError

_GAP = re.compile(
    r"|n/a|na|n\.a\.|na_(real|integer|character)_|nat|-?nan|none|\\n|\?|[-–—]+"
    r"|[<(\[]?(null|na)[>)\]]?"
    r"|\.+|\.[a-z_]"  # SAS and Stata
    r"|#(n/[abd]|na|nv|null!|value!|div/0!|num!|ref!|name\?)"  # spreadsheets
    r"|-?1\.#(ind|qnan)"  # C on Windows
)
_WORDS = dict.fromkeys(("true", "yes", "t", "y"), "1") | dict.fromkeys(
    ("false", "no", "f", "n"), "0"
)
_DECIMAL_COMMA = r"[-+]?\d+,\d+(?:e[-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_SPACED = r"[-+]?[1-9]\d{0,2}(?:[ ']\d{3})+(?:[.,]\d+)?"
GROUPED = {
    "point": r"[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d+)?",
    "comma": r"[-+]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d+)?",
}


def parse(cells: Sequence[object] | pd.Index, words: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number or NaN, and whether it marks a gap.

    Commas are decimal in a column that has no point, unless each could also group thousands.
    """
    texts = pd.Series(np.asarray(cells, object)).astype(str)
    numbers, gaps = plain_numbers(texts)
    odd = texts[np.isnan(numbers) & ~gaps].map(_folded)
    if odd.empty:
        return numbers, gaps
    odd = odd.mask(odd.str.fullmatch(_SPACED), odd.str.replace("[ ']", "", regex=True))
    with_comma = odd[odd.str.fullmatch(_DECIMAL_COMMA).astype(bool)]
    if not with_comma.str.fullmatch(_THOUSANDS).all() and not texts.str.contains(r"\.").any():
        odd[with_comma.index] = with_comma.str.replace(",", ".")
    numbers[odd.index] = plain_numbers(odd.replace(_WORDS) if words else odd)[0]
    return numbers, gaps


def plain_numbers(texts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """As `parse`, for numbers that are written as a program writes them."""
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, copy=True)
    given, finite, gaps = texts.to_numpy(object), np.isfinite(numbers), np.isnan(numbers)
    with suppress(ValueError):  # pandas takes a few spellings that Python does not
        numbers[finite] = given[finite].astype(float)  # and would round the last of 17 digits
    gaps[gaps.copy()] = [bool(_GAP.fullmatch(_folded(text))) for text in given[gaps]]
    return numbers, gaps


def among(texts: pd.Series, names: Collection[str]) -> np.ndarray:
    """Which cells are one of these, in any case."""
    if not names:
        return np.zeros(len(texts), np.bool_)
    return texts.str.casefold().isin([name.casefold() for name in names]).to_numpy()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")


def ungrouped(texts: pd.Series, decimal: str) -> pd.Series:
    """Without thousands separators, given which decimal mark they go with."""
    marks = "[, ']" if decimal == "point" else "[. ']"
    return texts.mask(
        texts.str.fullmatch(GROUPED[decimal]), texts.str.replace(marks, "", regex=True)
    )


def pointed_thousands(texts: pd.Series) -> str | None:
    """A cell such as 1.234, if the others are like it or are whole numbers under a thousand."""
    pointed = texts[texts.str.contains(r"\d\.\d")]
    alike = pointed.str.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+").all()
    small, large = (texts.str.fullmatch(whole).any() for whole in (r"-?[1-9]\d{1,2}", r"-?\d{4,}"))
    return next(iter(pointed), None) if alike and small and not large else None


def unclear_mark(cell: str, where: str) -> DataError:
    return DataError(
        f"{where}: cannot tell whether {cell!r} has a decimal mark or groups thousands. "
        "Give --decimal comma or --decimal point."
    )


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's place among the distinct ones, which need parsing only once. A null's is −1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories
    return pd.factorize(column)
