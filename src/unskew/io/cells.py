"""What one cell says: a gap, a word, or a number as people write it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError

Decimal: TypeAlias = Literal["point", "comma"]

_GAP = re.compile(
    r"|n/a|na|n\.a\.|na_(real|integer|character)_|nat|-?nan|none|\\n|\?|[-–—]+"
    r"|[<(\[]?(null|na)[>)\]]?"
    r"|\.+|\.[a-z_]"  # SAS and Stata
    r"|#(n/[abd]|na|nv|null!|value!|div/0!|num!|ref!|name\?)"  # spreadsheets
    r"|-?1\.#(ind|qnan)"  # C on Windows
)
ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
ABBREVIATED_ANSWERS = {"y": 1.0, "t": 1.0, "n": 0.0, "f": 0.0}

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_GROUPED_BEFORE_A_POINT = re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d+)?")
_GROUPED_BEFORE_A_COMMA = re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d+)?")
_WITH_A_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_QUANTITY = re.compile(
    r"(?P<bound>[<≤>≥]?)=? ?(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?"
    r"(?P<digits>-?[\d.,' ]*\d(e[-+]?\d+)?)(?P<end>[-)]?) ?(?P<unit>([^\W\d_]|[$€£¥%°/])*)"
)


class Quantity(NamedTuple):
    """A cell such as `<0,5 mg`, in its parts."""

    digits: str
    is_negated: bool
    unit: str
    bound: int
    """−1 for "less than", 1 for "more than", and otherwise 0."""


def text_of(cell: object) -> str:
    """A whole float is written as the integer that it once was."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return unicodedata.normalize("NFC", str(cell)).strip()


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")


def level_key(text: str) -> str:
    """Spellings that differ in case, spacing or a final full stop share a key."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def is_gap(text: str) -> bool:
    """Return whether some program writes this for a missing number."""
    return _GAP.fullmatch(folded(text)) is not None


def among(texts: Iterable[str], names: Collection[str]) -> np.ndarray:
    """Mark the cells that are one of `names`, in any case."""
    keys = {name.casefold() for name in names}
    return np.array([text.casefold() in keys for text in texts], np.bool_)


def quantity_in(text: str) -> Quantity | None:
    match = _QUANTITY.fullmatch(folded(text))
    if match is None or (match["sign"] == "(") != (match["end"] == ")"):
        return None
    return Quantity(
        digits=match["digits"],
        is_negated=match["sign"] in ("-", "(") or match["end"] == "-",  # as accountants write it
        unit=match["currency"] + match["unit"],
        bound={"<": -1, "≤": -1, ">": 1, "≥": 1, "": 0}[match["bound"]],
    )


def is_ambiguous(digits: str) -> bool:
    """Return whether the one mark, as in 1,234 or 1.234, may be decimal or group thousands."""
    return _EITHER_WAY.fullmatch(digits) is not None


def decimal_shown(digits: str) -> Decimal | None:
    """Return the decimal mark that this number proves its writer to use."""
    if is_ambiguous(digits) or not ("," in digits or "." in digits):
        return None
    if _PLAIN.fullmatch(digits) or _GROUPED_BEFORE_A_POINT.fullmatch(digits):
        return "point"
    if _WITH_A_COMMA.fullmatch(digits) or _GROUPED_BEFORE_A_COMMA.fullmatch(digits):
        return "comma"
    return None


def number_in(digits: str, decimal: Decimal | None, points_group: bool = False) -> float:
    """Read a number, or give NaN. The options bear only on those that are ambiguous."""
    if is_ambiguous(digits):
        if "." in digits:
            return float(digits.replace(".", "") if points_group else digits)
        if decimal is None:
            return np.nan
        return float(digits.replace(",", "." if decimal == "comma" else ""))
    if _PLAIN.fullmatch(digits):
        return float(digits)
    if _GROUPED_BEFORE_A_POINT.fullmatch(digits):
        return float(re.sub("[, ']", "", digits))
    if _WITH_A_COMMA.fullmatch(digits) or _GROUPED_BEFORE_A_COMMA.fullmatch(digits):
        return float(re.sub("[. ']", "", digits).replace(",", "."))
    return np.nan


def parse(
    cells: Sequence[object] | pd.Index | pd.Series,
    words: bool = True,
    decimal: Decimal | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's number or NaN, and whether it marks a gap. `words` allows yes and no.

    Unless `decimal` is declared, commas are decimal only in a column that has no point.
    """
    texts = pd.Series(np.asarray(cells, object)).astype(str)
    numbers, gaps = plain_numbers(texts)
    is_odd = np.isnan(numbers) & ~gaps
    if decimal == "comma":
        is_odd |= ~gaps & texts.str.contains(".", regex=False).to_numpy(bool)
    if not is_odd.any():
        return numbers, gaps

    odd = [folded(text) for text in texts[is_odd]]
    points_group = decimal == "comma"
    shown = [decimal_shown(text) for text in odd]
    has_points = any("." in text for text in texts[~is_odd & ~gaps])
    if decimal is None and "comma" in shown and has_points:
        odd = ["" if mark == "comma" else text for text, mark in zip(odd, shown, strict=True)]
    elif decimal is None:
        decimal = next(filter(None, shown), None)
    answers = ANSWERS | ABBREVIATED_ANSWERS if words else {}
    numbers[is_odd] = [answers.get(text, number_in(text, decimal, points_group)) for text in odd]
    return numbers, gaps


def plain_numbers(texts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """As `parse`, for numbers that are written as a program writes them."""
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, copy=True)
    cells = texts.to_numpy(object)
    is_finite = np.isfinite(numbers)
    # pandas would round the last of 17 digits. It also takes a few spellings that Python does not.
    with suppress(ValueError):
        numbers[is_finite] = cells[is_finite].astype(float)
    gaps = np.isnan(numbers)
    gaps[np.isnan(numbers)] = [is_gap(text) for text in cells[gaps]]
    return numbers, gaps


def pointed_thousands(texts: pd.Series) -> str | None:
    """Find a cell such as 1.234, if the others are like it or are whole numbers under 1,000."""
    pointed = texts[texts.str.contains(r"\d\.\d")]
    all_alike = pointed.str.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+").all()
    has_small = texts.str.fullmatch(r"-?[1-9]\d{1,2}").any()
    has_ungrouped = texts.str.fullmatch(r"-?\d{4,}").any()
    if all_alike and has_small and not has_ungrouped:
        return next(iter(pointed), None)
    return None


def unclear_mark(cell: str, where: str) -> DataError:
    return DataError(
        f"{where}: cannot tell whether {cell!r} has a decimal mark or groups thousands. "
        "Give --decimal comma or --decimal point."
    )


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind in "OU"


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's position among the distinct ones, or −1 for a null, and those."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories
    codes, values = pd.factorize(column)
    if column.dtype.kind == "U":
        values = values.astype(object)
    return codes, values
