"""Numbers and gaps, as people write them."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from unskew.errors import DataError

_GAPS = (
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
    numbers = plain_numbers(texts)
    odd = texts[np.isnan(numbers)].map(lambda text: unicodedata.normalize("NFKC", text))
    odd = odd.astype(str).str.strip().str.lower().str.replace("−", "-")
    gaps = np.zeros(len(texts), np.bool_)
    gaps[odd.index] = odd.str.fullmatch(_GAPS)
    odd = odd.mask(odd.str.fullmatch(_SPACED), odd.str.replace("[ ']", "", regex=True))
    with_comma = odd[odd.str.fullmatch(_DECIMAL_COMMA).astype(bool)]
    if not with_comma.str.fullmatch(_THOUSANDS).all() and not texts.str.contains(r"\.").any():
        odd[with_comma.index] = with_comma.str.replace(",", ".")
    numbers[odd.index] = plain_numbers(odd.replace(_WORDS) if words else odd)
    return numbers, gaps


def plain_numbers(texts: pd.Series) -> np.ndarray:
    """NaN for other text. pandas finds the numbers, but would round the last of 17 digits."""
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, copy=True)
    with suppress(ValueError):  # pandas takes a few spellings that Python does not
        numbers[np.isfinite(numbers)] = texts[np.isfinite(numbers)].to_numpy(object).astype(float)
    return numbers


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
