"""Infer each column's type from all of its cells, or ask where there are two readings.

What the user declares comes first, then what the format says, and only then the cells.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells, dates, tags
from unskew.io.cells import Decimal, level_key
from unskew.io.conventions import EVERY
from unskew.io.dates import DateOrder
from unskew.io.gap_codes import labelled_apart, suspected_codes
from unskew.io.levels import AmbiguousLevels, levels_of
from unskew.io.notation import Notation, notation_of
from unskew.io.raw_column import RawColumn
from unskew.io.schema import Measurements, Variable, is_not_measured, read_column, spelling_key
from unskew.io.value_labels import labelled_variable

logger = logging.getLogger(__name__)

_MOST_WAVES = 20
"""With so few distinct dates, each is a category, such as a wave of a survey."""
_MOST_REMARKS = 10
"""With more distinct words among them, numbers are codes like the words."""
_MOST_QUESTIONS = 30
_SYMBOLS = set("$€£¥%°")


@dataclass(frozen=True)
class Declared:
    """What a user says about columns, by their names."""

    missing: Mapping[str, list[str]] = field(default_factory=dict)
    categories: Collection[str] = ()
    numbers: Collection[str] = ()
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    auxiliary: Collection[str] = ()
    """Columns that only help to impute others, so that categories serve under either reading."""
    draws_bounds: bool = False
    """Whether cells such as <5 will be imputed beyond their bound, and so need no warning."""

    def sentinels(self, name: str) -> list[str]:
        return [*self.missing.get(EVERY, []), *self.missing.get(name, [])]


class Inferred(NamedTuple):
    columns: dict[str, Measurements]
    decimal: Decimal | None


class _Question(Exception):
    """Continues a sentence that starts with the column's name."""


def infer_columns(columns: Sequence[RawColumn], declared: Declared, form: str) -> Inferred:
    """Type and read the columns. Every question is asked in one error."""
    may_be_numbers = [c for c in columns if not _is_declared_categorical(c, declared)]
    notation = notation_of(may_be_numbers, form)
    decimal = declared.decimal or notation.decimal
    read = {}
    questions = []
    for column in columns:
        try:
            if not declared.decimal:
                _ask_about_marks(column, notation)
            read[column.name] = _infer_and_read(column, declared, decimal)
        except _Question as question:
            questions.append(f"{column.name!r} {question}")
        except DataError as error:
            questions.append(error.message.removeprefix(f"{column.origin}, "))
    if len(questions) == 1:
        raise DataError(f"{columns[0].origin}: {questions[0]}")
    if questions:
        lines = [f"{columns[0].origin} has {len(questions)} columns that can be read in two ways."]
        lines += [f"- {question}" for question in questions[:_MOST_QUESTIONS]]
        if len(questions) > _MOST_QUESTIONS:
            lines.append("- And more. --missing '*=VALUE' names a gap in every column.")
        raise DataError("\n".join(lines))
    return Inferred(read, decimal)


def categories_in(column: RawColumn, sentinels: Collection[str] = ()) -> Measurements:
    """Read a column that must be categories, such as a label's classes."""
    try:
        variable = _categorical(column, sentinels, declared=False)
    except _Question:
        variable = _categorical(column, sentinels, declared=True)
    return read_column(column, variable, sentinels, None)


def _is_declared_categorical(column: RawColumn, declared: Declared) -> bool:
    if column.name in declared.numbers:
        return False
    return column.name in declared.categories or column.categories is not None


def _ask_about_marks(column: RawColumn, notation: Notation) -> None:
    if column.name in notation.commas and notation.points:
        point = next(iter(notation.points.values()))
        raise _Question(
            f"has {notation.commas[column.name]!r}, and the file also has {point!r}. Give "
            f"--decimal comma if both are numbers, or --categories {column.name!r}."
        )
    if notation.commas.keys() == {column.name} and tags.are_choices(column.values):
        raise _Question(
            f"has {notation.commas[column.name]!r}, which may be a number or several choices. Give "
            f"--decimal comma, or --categories {column.name!r}."
        )
    if column.name in notation.ambiguous and notation.decimal is None and not notation.commas:
        cell = notation.ambiguous[column.name]
        raise _Question(
            f"is in doubt: cannot tell whether {cell!r} has a decimal mark or groups thousands. "
            "Give --decimal comma or --decimal point."
        )


def _infer_and_read(column: RawColumn, declared: Declared, decimal: Decimal | None) -> Measurements:
    sentinels = declared.sentinels(column.name)
    is_a_number = column.name in declared.numbers
    if column.labels and not is_a_number:
        variable = labelled_variable(column, sentinels, column.name in declared.categories)
    elif _is_declared_categorical(column, declared):
        variable = _categorical(column, sentinels, declared=True)
    elif column.values.dtype.kind == "M":
        variable = Variable(name=column.name, is_date=True)
    elif not is_a_number and _are_padded_codes(column):
        variable = _categorical(column, sentinels, declared=False)
    elif column.floats is not None and decimal != "comma":
        variable = Variable(name=column.name, unit="")
    else:
        variable = _from_text(column, sentinels, declared, decimal)

    read = read_column(column, variable, sentinels, decimal)
    if variable.levels is None and not (variable.is_date or variable.is_answer or is_a_number):
        try:
            _ask_about_codes(column, read.values)
        except _Question:
            if column.name not in declared.auxiliary or len(column.distinct.texts) > _MOST_WAVES:
                raise
            return categories_in(column, sentinels)
    if read.bounds is not None and not declared.draws_bounds:
        count = np.count_nonzero(read.bounds)
        logger.warning(
            "%s: for prediction, %d cells such as <5 are read as their bound.", column.where, count
        )
    return read


def _are_padded_codes(column: RawColumn) -> bool:
    """Numbers such as 007 or 02134 name a site or a place, and measure nothing."""
    if not cells.is_text(column.values):
        return False
    if column.floats is not None and (column.floats[:100] % 1 > 0).any():
        return False
    texts = column.distinct.texts
    is_padded = any(len(text) > 2 and text[0] == "0" and text.isdecimal() for text in texts)
    return is_padded and not any("." in text and not cells.is_gap(text) for text in texts)


def _categorical(column: RawColumn, sentinels: Collection[str], declared: bool) -> Variable:
    if column.labels:
        return labelled_variable(column, sentinels, as_categories=True)
    counts = column.counts(sentinels)
    if column.categories is not None:
        order = {text: position for position, text in enumerate(column.categories)}
        levels = sorted(filter(None, counts), key=lambda text: (order.get(text, len(order)), text))
        return Variable(name=column.name, levels=levels)
    try:
        return Variable(name=column.name, levels=levels_of(counts, declared))
    except AmbiguousLevels as doubt:
        raise _Question(str(doubt).format(column.name)) from None


def _from_text(
    column: RawColumn, sentinels: Collection[str], declared: Declared, decimal: Decimal | None
) -> Variable:
    name = column.name
    counts = column.counts(sentinels)
    texts = pd.Series(list(counts), dtype=object)
    numbers, is_gap = cells.plain_numbers(texts)
    plain = texts[~np.isnan(numbers)].tolist()
    odd = [text for text in texts[np.isnan(numbers) & ~is_gap] if not is_not_measured(text)]

    if odd and _are_answers(odd, numbers):
        has_other_words = len(odd) + len(plain) + is_gap.sum() < len(texts)
        if not has_other_words:
            return Variable(name=name, unit="", is_answer=True)
    if len(odd) > _MOST_WAVES and np.mean([dates.is_date(text) for text in odd[:200]]) > 0.8:
        order = declared.dates or dates.date_order(pd.Series(odd), column.where)
        return Variable(name=name, is_date=True, date_order=order)

    counts_from_one = bool(plain) and np.nanmin(numbers) == 1 and not np.nansum(numbers % 1)
    if counts_from_one and (none := [text for text in counts if level_key(text) == "none"]):
        raise _Question(
            f"has {none[0]!r} among counts. Give --missing '{name}={none[0]}' if that is a gap, or "
            "write 0."
        )

    quantities = {text: _quantity(text) for text in odd}
    unit = _unit(name, quantities, counts, plain)
    written = {t: q for t, q in quantities.items() if q and q.unit in ("", unit)}
    words = [text for text in odd if text not in written]
    numerals = [*plain, *written]
    if name not in declared.numbers and _are_categories(words, numerals, counts):
        return _categorical(column, sentinels, declared=False)
    if words:
        word = max(words, key=counts.__getitem__)
        others = f" and {len(words) - 1} other words" if len(words) > 1 else ""
        raise _Question(
            f"has {word[:40]!r}{others} among numbers. Give --missing '{name}={word[:40]}' if that "
            f"is a gap, or --categories {name!r}. Or write the number, as in <0.5 for a low one."
        )

    digits = [*plain, *(quantity.digits for quantity in written.values())]
    pointed = [text for text in digits if "." in text and "," not in text]
    all_may_group = all(cells.is_ambiguous(text) or text.count(".") > 1 for text in pointed)
    points_group = decimal == "comma" and cells.is_text(column.values) and bool(pointed)
    return Variable(name=name, unit=unit, points_group=points_group and all_may_group)


def _quantity(text: str) -> cells.Quantity | None:
    quantity = cells.quantity_in(text)
    if quantity is None or np.isnan(cells.number_in(quantity.digits, "point")):
        return None
    return quantity


def _are_answers(words: Sequence[str], numbers: np.ndarray) -> bool:
    answers = cells.ANSWERS | cells.ABBREVIATED_ANSWERS
    others_agree = np.isin(numbers[~np.isnan(numbers)], (0, 1)).all()
    return bool(others_agree and all(level_key(word) in answers for word in words))


def _unit(
    name: str,
    quantities: Mapping[str, cells.Quantity | None],
    counts: Mapping[str, int],
    plain: Sequence[str],
) -> str:
    """Letters after a few of the numbers, as in stage 3B, are no unit."""
    uses = Counter[str]()
    for text, quantity in quantities.items():
        if quantity and quantity.unit:
            uses[quantity.unit] += counts[text]
    bare = sum(counts[text] for text in plain)
    if len(uses) == 1:
        (unit,) = uses
        if uses[unit] >= bare or len(unit) > 1 or unit in _SYMBOLS:
            _ask_about_bare_numbers(name, unit, quantities, plain)
            return unit
    are_measurements = sum(map(bool, quantities.values())) > 4 * max(len(uses), _MOST_REMARKS / 2)
    if len(uses) in (2, 3) and are_measurements and all(len(u) > 1 or u in _SYMBOLS for u in uses):
        units = " and ".join(map(repr, uses))
        raise _Question(f"has numbers in {units}. Convert them to one, or give --drop {name!r}.")
    return ""


def _ask_about_bare_numbers(
    name: str, unit: str, quantities: Mapping[str, cells.Quantity | None], plain: Sequence[str]
) -> None:
    """Numbers without the unit share it only if they are of the same size: not 0.78 and 60%."""
    digits = [quantity.digits for quantity in quantities.values() if quantity and quantity.unit]
    marked = np.array([cells.number_in(text, "point") for text in digits])
    bare = np.array(plain, float)
    more, fewer = sorted([marked, bare], key=len, reverse=True)
    if len(more) < _MOST_REMARKS or len(fewer) == 0:
        return
    low, high = np.quantile(more, [0.02, 0.98])
    if not low <= np.median(fewer) <= high:
        raise _Question(
            f"has numbers near {np.median(marked):g} in {unit!r}, and others near "
            f"{np.median(bare):g} with no unit. Convert them to one, or give --drop {name!r}."
        )


def _are_categories(words: list[str], numerals: list[str], counts: Mapping[str, int]) -> bool:
    if len(words) > _MOST_REMARKS and np.mean([*map(_is_a_marked_number, words)]) > 0.8:
        return False
    if not numerals:
        return any(not cells.is_gap(text) or level_key(text) == "none" for text in counts)
    if not words:
        return False
    if len(words) > _MOST_REMARKS and len(numerals) < 20 * len(words):
        return True
    if len(numerals) >= max(_MOST_REMARKS, 5 * len(words)):
        return False
    are_grades = all(re.fullmatch(r"\d+ ?(\+|[a-z]|- ?\d+)", word, re.I) for word in words)
    return are_grades or sum(map(counts.__getitem__, words)) > sum(
        map(counts.__getitem__, numerals)
    )


def _is_a_marked_number(word: str) -> bool:
    """As a laboratory's 12.4 H is, or '45', or 1,78,000. A code such as 85123A is not."""
    match = re.fullmatch(r"(\W*)\d[\d.,]*\W*[a-z]{0,2}", word, re.I)
    return match is not None and not word.isalnum() and word.count(".") < 2


def _ask_about_codes(column: RawColumn, values: np.ndarray) -> None:
    name = column.name
    codes = suspected_codes(values)
    if column.labels and not codes:
        codes = labelled_apart(values, column.labels)
    if codes:
        others = values[~np.isin(values, codes)]
        listed = " and ".join(map(cells.text_of, codes))
        flags = " ".join(f"--missing '{name}={cells.text_of(code)}'" for code in codes)
        raise _Question(
            f"has {listed}, and its other values run from {np.nanmin(others):g} to "
            f"{np.nanmax(others):g}. Give {flags} for gaps, or --numbers {name!r} for values."
        )
    # A program writes each number in one way, or two if some parts passed through floats.
    if cells.is_text(column.values) and (values[:1000] % 1 == 0).any():
        whole = column.values[values % 1 == 0].astype(str).str.strip().unique()
        spellings = Counter(map(spelling_key, whole))
        key, count = spellings.most_common(1)[0]
        if count > 2:
            raise _Question(
                f"has {key}, {key}.0 and {key}.00. Give --categories {name!r} if they are "
                f"different codes, or --numbers {name!r}."
            )
