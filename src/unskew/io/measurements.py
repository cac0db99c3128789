"""One variable's cells, as a laboratory or a spreadsheet leaves them."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.io import cells
from unskew.io.conventions import Decimal

logger = logging.getLogger(__name__)

_BOUND = r"^[<>≤≥]=?\s*(?=[-+]?[\d.,])"
_WITH_A_UNIT = (
    r"^(?P<sign>-?)(?P<before>[$€£¥]?) ?(?P<digits>-?[\d.,' ]*\d)"
    r" ?(?P<after>(?:[^\W\d_]|[$€£¥%°/])*)$"
)
_WITH_A_COMMA = r"[-+]?[\d. ]*\d,\d+(?:[eE][-+]?\d+)?"
_WITH_A_POINT = r"[-+]?[\d, ]*\.\d+"
_NOT_MEASURED = r"\W*(missing|unknown|undefined|nil|n[./]?[ad]|not \w+|no data|refused|)\W*"
"""Among numbers these mark a gap, however common they are. Among words they are an answer."""
_USUAL_SENTINELS = -1, -9, -99, -999, -9999
_LARGEST = 1e30
"""Values are kept in single precision."""


@dataclass(frozen=True, eq=False)
class Measurements:
    values: np.ndarray
    """Numbers, or positions in `levels`. NaN where there is neither."""
    gaps: np.ndarray
    """Where a cell says that it is missing, unlike text that could not be read."""
    levels: list[str] | None = None
    plain: bool = True
    """Whether the numbers say all that the cells said."""


def decimal_mark(columns: Iterable[pd.Series], origin: str, form: str) -> Decimal:
    """The mark that the whole table uses. On its own, 1,234 could have either."""
    unsure, points = None, form.endswith("commas")
    for column in (column for column in columns if not pd.api.types.is_numeric_dtype(column)):
        some = cells.distinct(column)[1][:2000]
        if "," not in (text := " ".join(map(str, some))) and not form.endswith("semicolons"):
            points = points or bool(re.search(r"(?<![\w.])\d+\.\d+(?![\w.])", text))
            continue
        texts = _bare(_texts(some))
        numeric = texts.str.fullmatch(r"[-+]?[\d.,' ]+(?:[eE][-+]?\d+)?")
        texts = texts[numeric] if 2 * numeric.sum() >= len(texts) else texts[:0]
        commas = texts[texts.str.fullmatch(_WITH_A_COMMA)]
        if not commas.str.fullmatch(cells.GROUPED["point"]).all():
            return "comma"
        grouped = cells.pointed_thousands(texts) if form.endswith("semicolons") else None
        unsure = unsure or grouped or next(iter(commas), None)
        points = points or (not grouped and texts.str.fullmatch(_WITH_A_POINT).any())
    if unsure and not points:
        raise cells.unclear_mark(unsure, origin)
    return "point"


def measurements(
    column: pd.Series,
    where: str,
    sentinels: Collection[str],
    decimal: Decimal,
    kind: str = "either",
) -> Measurements:
    """`kind` is "numbers", "categories", or "either": numbers unless words prevail."""
    if pd.api.types.is_numeric_dtype(column):
        codes, distinct = pd.factorize(column.to_numpy(np.float64, na_value=np.nan))
        numbers, gaps, bounded, spelt = distinct, *np.zeros((2, len(distinct)), np.bool_), False
        texts = _texts(distinct) if kind == "categories" or np.isinf(distinct).any() else None
    else:
        codes, distinct = cells.distinct(column)
        texts = _texts(distinct)
        numbers, gaps, bounded, spelt = _numbers(texts, decimal)
        gaps = gaps | cells.among(texts, sentinels)
    if sentinels:
        gaps = gaps | np.isin(numbers, cells.parse(list(sentinels), words=False)[0])
    numbers = np.where(gaps | ~(np.abs(numbers) < _LARGEST), np.nan, numbers)
    bounded = bounded & ~np.isnan(numbers)
    uses = np.bincount(codes[codes >= 0], minlength=len(numbers))
    words = np.isnan(numbers) & ~gaps & (uses > 0)
    if kind == "either" and _prevail(uses[words], uses[~gaps & ~words]):
        assert texts is not None
        excuses = texts[words].str.fullmatch(_NOT_MEASURED, case=False).all()
        kind = "numbers" if excuses and uses[~gaps & ~words].any() else "categories"
    if kind == "categories":
        assert texts is not None
        return _categories(codes, texts, gaps, sentinels)
    for odd, fate in (
        (words, "are no numbers, and count as gaps"),
        (bounded, "are read as their bound"),
    ):
        if count := uses[odd].sum():
            example = distinct[odd & (uses > 0)][0]
            logger.warning("%s: cells such as '%.40s' %s (%d).", where, example, fate, count)
    plain = not (words.any() or bounded.any() or spelt)
    return Measurements(
        np.append(numbers, np.nan)[codes], np.append(gaps, True)[codes], None, plain
    )


def _prevail(words: np.ndarray, numbers: np.ndarray) -> bool:
    """Given how often each distinct one occurs. A word or two among many numbers is a remark."""
    remarks = np.count_nonzero(numbers) >= max(10, 5 * len(words))
    return bool(words.sum() > numbers.sum() and not remarks)


def warn_of_oddities(values: np.ndarray, name: str) -> None:
    known = values[~np.isnan(values)]
    if len(known) < 10:
        return
    negatives, (low, high) = np.unique(known[known < 0]), np.quantile(known, [0.1, 0.9])
    if len(negatives) == 1 and negatives[0] in _USUAL_SENTINELS and len(np.unique(known)) > 10:
        hint = f"--missing '{name}={negatives[0]:g}'"
        logger.warning("%r has one negative value. If it marks a gap, give %s.", name, hint)
    if high > low and len(far := known[np.abs(known - np.median(known)) > 200 * (high - low)]):
        fate = "Check them, or name one as a gap with --missing."
        logger.warning(
            "%r has %d values far from all others, such as %g. %s", name, len(far), far[0], fate
        )


def level_key(text: str) -> str:
    """Spellings of one category share a key."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def _texts(distinct: Iterable[object]) -> pd.Series:
    texts = [unicodedata.normalize("NFKC", str(cell)).strip() for cell in distinct]
    return pd.Series(texts, dtype=object)


def _bare(texts: pd.Series) -> pd.Series:
    """Numbers without a bound, an accountant's minus, or a unit that all of them share."""
    texts = texts.str.replace(_BOUND, "", regex=True)
    parts = texts.str.extract(_WITH_A_UNIT).dropna()
    units = (parts["before"] + parts["after"]).str.casefold()
    if units[units != ""].nunique() == 1:
        texts = texts.mask(texts.index.isin(parts.index), parts["sign"] + parts["digits"])
    return texts.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)


def _numbers(texts: pd.Series, decimal: Decimal) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    numbers, gaps = cells.plain_numbers(texts)
    bounded = np.zeros_like(gaps)
    # Among decimal commas, 1.234 may be a grouped number, so every cell gets a second look.
    commas = decimal == "comma" and (
        texts.str.contains(",").any() or cells.pointed_thousands(texts)
    )
    odd = texts if commas else texts[np.isnan(numbers) & ~gaps]
    if odd.empty:
        return numbers, gaps, bounded, False
    bounded[odd.index] = odd.str.contains(_BOUND)
    odd = _bare(odd)
    odd = cells.ungrouped(odd, decimal)
    odd = odd.str.replace(",", ".") if commas else odd
    numbers[odd.index], gaps[odd.index] = cells.parse(odd.tolist(), words=False)
    # F is false only where no other cell is a word such as M.
    answers, _ = cells.parse(odd.tolist())
    spelt = bool(np.isnan(numbers[~gaps]).any() and np.isfinite(answers[~gaps[odd.index]]).all())
    if spelt:
        filled = numbers.copy()
        filled[odd.index] = answers
        spelt = bool(np.isin(filled[~gaps], (0, 1)).all())
        numbers = filled if spelt else numbers
    return numbers, gaps, bounded, spelt


def _categories(
    codes: np.ndarray,
    texts: pd.Series,
    gaps: np.ndarray,
    sentinels: Collection[str],
) -> Measurements:
    if "none" not in map(level_key, sentinels):  # among words it is an answer, as in "no drug"
        gaps = gaps & (texts.map(level_key) != "none").to_numpy()
    gaps = gaps | ~np.isin(np.arange(len(texts)), codes)
    texts = texts.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    places, _ = pd.factorize(texts.map(level_key).mask(gaps), sort=True)
    levels = texts[places >= 0].groupby(places[places >= 0]).first().tolist()
    values = np.append(np.where(places >= 0, places, np.nan), np.nan)[codes]
    return Measurements(values, np.isnan(values), levels)
