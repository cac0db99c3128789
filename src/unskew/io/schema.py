"""A variable's type, and the reading of cells by it.

A type is inferred once, in `inference`, and stored with the model. Training and every later file or
request then come through `read_column`, where a cell's value depends on that cell alone.
"""

import logging
import operator
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from unskew.config import Config
from unskew.errors import DataError
from unskew.io import cells, dates
from unskew.io.cells import Decimal, level_key
from unskew.io.dates import DateOrder
from unskew.io.raw_column import RawColumn

logger = logging.getLogger(__name__)

UNKNOWN_LEVEL = -1
_LARGEST = 1e30
"""Values are kept in single precision."""
_NOT_MEASURED = re.compile(
    r"[*#x_ ]+|\W*(missing|unknown|unk|undefined|no data|no answer|refused|don.?t know|pending"
    r"|dk|iap|niu|inapplicable|skipped|declined|prefer not to (say|answer)"
    r"|not (ascertained|in universe|done|measured|tested|asked|known|available|applicable"
    r"|recorded|reported|stated))\W*",
    re.I,
)
"""Among numbers these mark a gap. "Not detected" does not: it is a low value."""


def unless_used(default: Any) -> Any:
    """A field that is not written while it is empty, so that stored splits keep their digests."""
    return Field(default, exclude_if=operator.not_)


class Variable(Config):
    """How one column's cells become values."""

    name: str
    levels: list[str] | None = None
    """The categories that its values are positions in. None for a number or a date."""
    unit: str | None = Field(None, exclude_if=lambda unit: unit is None)
    """What its numbers may be written with, such as kg. None, if not recorded, allows any."""
    codes: dict[str, str] = unless_used({})
    """The value label of each code, so that a later file may have either."""
    gaps: list[str] = unless_used([])
    """Codes that their labels show to be no answer."""
    is_answer: bool = unless_used(False)
    """Whether it says yes or no, which count as 1 and 0."""
    is_date: bool = unless_used(False)
    """Whether it holds dates, which count days since 1970."""
    date_order: DateOrder | None = unless_used(None)
    points_group: bool = unless_used(False)
    """Whether 1.234 is over a thousand."""

    def positions(self, texts: Collection[str]) -> np.ndarray:
        """Find each text among the levels: as typed, or else in any spelling that fits only one."""
        levels = self.levels or []
        keys = [spelling_key(level) for level in levels]
        uses = Counter(keys)
        by_key = {key: position for position, key in enumerate(keys) if uses[key] == 1}
        as_typed = {level: position for position, level in enumerate(levels)}
        positions = [as_typed.get(t, by_key.get(spelling_key(t), UNKNOWN_LEVEL)) for t in texts]
        return np.array(positions, np.int64)

    @property
    def description(self) -> str:
        """The type in words, for `unskew check`."""
        if self.levels is not None:
            names = ", ".join(level[:20] for level in self.levels[:6])
            if len(self.levels) > 6:
                names += ", ..."
            return f"{len(self.levels)} categories ({names})"
        if self.is_date:
            return f"a date, {self.date_order}" if self.date_order else "a date"
        if self.is_answer:
            return "yes or no"
        return f"a number, in {self.unit}" if self.unit else "a number"


@dataclass(frozen=True, eq=False)
class Measurements:
    """One column, read."""

    variable: Variable
    values: np.ndarray
    """Numbers, or positions in the levels, with NaN for a gap."""
    plain: bool = True
    """Whether the numbers say all that the cells said."""
    bounds: np.ndarray | None = None
    """−1 for a cell such as <5 and 1 for >90, which are read as their limits."""

    @property
    def levels(self) -> list[str] | None:
        return self.variable.levels

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.values)


def spelling_key(text: str) -> str:
    """As `level_key`, and 3.0 is 3."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", level_key(text))


def is_not_measured(text: str) -> bool:
    return cells.is_gap(text) or _NOT_MEASURED.fullmatch(text) is not None


def read_column(
    column: RawColumn, variable: Variable, sentinels: Collection[str], decimal: Decimal | None
) -> Measurements:
    """`sentinels` are the values that the user declared to be gaps."""
    sentinels = [*sentinels, *variable.gaps]
    if variable.levels is not None:
        return Measurements(variable, _read_levels(column, variable, sentinels))
    if variable.is_date:
        return Measurements(variable, _read_days(column, variable, sentinels), plain=False)

    needs_text = variable.points_group or variable.is_answer or variable.codes or column.labels
    if column.floats is None or needs_text:
        return _read_written_numbers(column, variable, sentinels, decimal)
    values = column.floats
    if sentinels:
        values = np.where(np.isin(values, cells.parse(sentinels, words=False)[0]), np.nan, values)
    return Measurements(variable, _finite(values, column))


def _read_levels(column: RawColumn, variable: Variable, sentinels: Collection[str]) -> np.ndarray:
    distinct = column.distinct
    labelled = [column.labels.get(text, text) for text in distinct.texts]
    positions = variable.positions(labelled).astype(float)
    if variable.codes:
        decoded = [variable.codes.get(spelling_key(text), text) for text in distinct.texts]
        positions = np.where(positions < 0, variable.positions(decoded), positions)
    # A mark such as - is a gap only where training did not find it to be a level.
    for unknown in np.flatnonzero(positions < 0):
        text = distinct.texts[unknown]
        if cells.is_gap(text) and level_key(text) != "none":
            positions[unknown] = np.nan
    positions[column.is_marked(sentinels)] = np.nan
    return distinct.by_row(positions, np.nan)


def _read_days(column: RawColumn, variable: Variable, sentinels: Collection[str]) -> np.ndarray:
    if column.values.dtype.kind == "M":
        return dates.hours_since_1970(pd.to_datetime(column.values, utc=True)) / 24
    texts = pd.Series(column.distinct.texts, dtype=object)
    is_gap = texts.map(is_not_measured).to_numpy(bool) | column.is_marked(sentinels)
    hours = dates.hours_of_dates(texts.mask(is_gap, ""), variable.date_order, column.where)
    _refuse(column, np.isnan(hours) & ~is_gap, "a date, such as 2024-03-31")
    return column.distinct.by_row(hours / 24, np.nan)


def _read_written_numbers(
    column: RawColumn, variable: Variable, sentinels: Collection[str], decimal: Decimal | None
) -> Measurements:
    distinct = column.distinct
    texts = distinct.texts
    numbers, is_gap = cells.plain_numbers(pd.Series(texts, dtype=object))
    is_gap |= column.is_marked(sentinels)
    is_odd = np.isnan(numbers) & ~is_gap
    # A typed number has no notation, whatever the training file's was.
    is_written = cells.is_text(column.values)
    if variable.points_group and is_written:
        is_odd |= ~is_gap & np.array(["." in text for text in texts], np.bool_)
    if variable.is_answer and (variable.codes or column.labels):
        is_odd = ~is_gap

    words = _words_of(variable)
    bounds = np.zeros(len(texts), np.int8)
    plain = True
    for position in np.flatnonzero(is_odd):
        text = texts[position]
        if variable.is_answer:
            text = column.labels.get(text) or variable.codes.get(spelling_key(text), text)
        if level_key(text) in words:
            numbers[position] = words[level_key(text)]
            plain = False
        elif is_not_measured(text):
            is_gap[position] = True
        else:
            numbers[position], bounds[position] = _quantity(text, variable, decimal, column.where)

    if sentinels and not variable.is_answer:
        is_gap |= np.isin(numbers, cells.parse(list(sentinels), words=False)[0])
    expected = f"a number in {variable.unit}" if variable.unit else "a number"
    _refuse(column, np.isnan(numbers) & ~is_gap, expected)
    numbers[is_gap] = np.nan
    bounds[is_gap] = 0
    values = _finite(distinct.by_row(numbers, np.nan), column)
    if not bounds.any():
        return Measurements(variable, values, plain)
    return Measurements(variable, values, False, distinct.by_row(bounds, 0))


def _words_of(variable: Variable) -> dict[str, float]:
    """Map the words that stand for numbers in this variable."""
    words = dict(cells.ANSWERS)
    # F is false only where training showed it. Among 0 and 1 it could be female.
    if variable.is_answer or variable.unit is None:
        words |= cells.ABBREVIATED_ANSWERS
    if not variable.is_answer:
        codes, _ = cells.parse(list(variable.codes), words=False)
        words |= dict(zip(map(level_key, variable.codes.values()), codes, strict=True))
    return words


def _quantity(
    text: str, variable: Variable, decimal: Decimal | None, where: str
) -> tuple[float, int]:
    quantity = cells.quantity_in(text)
    if quantity is None:
        return np.nan, 0
    if quantity.unit and variable.unit not in (None, quantity.unit):
        return np.nan, 0
    number = cells.number_in(quantity.digits, decimal, variable.points_group)
    if np.isnan(number) and cells.is_ambiguous(quantity.digits):
        raise cells.unclear_mark(text, where)
    return -number if quantity.is_negated else number, quantity.bound


def _finite(values: np.ndarray, column: RawColumn) -> np.ndarray:
    is_infinite = np.abs(values) >= _LARGEST
    if not is_infinite.any():
        return values
    logger.warning("%s: %d infinite values count as gaps.", column.where, is_infinite.sum())
    return np.where(is_infinite, np.nan, values)


def _refuse(column: RawColumn, is_bad: np.ndarray, expected: str) -> None:
    if is_bad.any():
        distinct = column.distinct
        first = int(is_bad.argmax())
        row = int((distinct.codes == first).argmax()) + 1
        raise DataError(
            f"{column.where}, data row {row}: expected {expected}, found "
            f"{distinct.texts[first][:80]!r}. Correct such cells, or leave them empty "
            f"({distinct.counts[is_bad].sum():,} of {len(distinct.codes):,})."
        )
