"""Which decimal mark a file uses. On its own, 1,234 could have either."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.cells import Decimal
from unskew.io.raw_column import RawColumn

_GLANCE = 2000


@dataclass
class Notation:
    """What the numbers in a file's text show. Each dict has one example for each column."""

    commas: dict[str, str] = field(default_factory=dict)
    points: dict[str, str] = field(default_factory=dict)
    ambiguous: dict[str, str] = field(default_factory=dict)
    groups_by_commas: bool = False
    is_comma_separated: bool = False

    @property
    def decimal(self) -> Decimal | None:
        """The mark, where it is known and matters."""
        if self.commas and not self.points:
            return "comma"
        # A writer with decimal commas would not separate cells by commas.
        has_points = self.points or self.is_comma_separated
        if has_points and not self.commas and (self.ambiguous or self.groups_by_commas):
            return "point"
        return None


def notation_of(columns: Iterable[RawColumn], form: str) -> Notation:
    """`form` is the file's. Where no commas separate its cells, a point may group thousands."""
    notation = Notation(is_comma_separated=form.endswith("commas"))
    columns = [column for column in columns if cells.is_text(column.values)]
    written = [column for column in columns if column.floats is None]
    grouped = {}
    if not notation.is_comma_separated and " text, " in form:
        grouped = {c.name: cell for c in columns if (cell := _grouped_by_points(c))}
    if not grouped and not any("," in "".join(column.distinct.texts) for column in written):
        return notation
    notation.ambiguous |= grouped

    for column in columns:
        if column.floats is None:
            texts = column.distinct.texts
        else:
            texts = column.values[:_GLANCE].dropna().tolist()
        with_commas = [text for text in texts if "," in text][:_GLANCE]
        quantities = [cells.quantity_in(text) for text in texts[:_GLANCE] + with_commas]
        numerals = [quantity.digits for quantity in quantities if quantity]
        if 2 * len(numerals) >= len(quantities):
            _note(notation, column.name, numerals)
    return notation


def _note(notation: Notation, name: str, numerals: list[str]) -> None:
    for digits in numerals:
        mark = cells.decimal_shown(digits)
        if mark == "comma":
            notation.commas.setdefault(name, digits)
        elif mark == "point":
            notation.points.setdefault(name, digits)
            notation.groups_by_commas |= "," in digits
        elif "," in digits and cells.is_ambiguous(digits):
            notation.ambiguous.setdefault(name, digits)


def _grouped_by_points(column: RawColumn) -> str | None:
    texts = column.values[:_GLANCE].dropna().astype(object).astype(str).str.strip()
    has_other_points = any("." in text and len(text.rpartition(".")[2]) != 3 for text in texts[:50])
    return None if has_other_points else cells.pointed_thousands(texts)


def later_decimal(
    columns: Iterable[RawColumn], form: str, origin: str, trained: Decimal | None
) -> Decimal | None:
    """Choose the mark for a later file: training's, or the file's own if training had none."""
    notation = notation_of(columns, form)
    shown = notation.decimal
    is_proven = notation.commas or notation.points
    if trained and is_proven and shown not in (None, trained) and notation.ambiguous:
        cell = next(iter(notation.ambiguous.values()))
        raise DataError(
            f"{origin} has decimal {shown}s, and training had {trained}s, so {cell!r} is in doubt. "
            "Write its numbers as in training, or give it as Parquet."
        )
    return trained or shown
