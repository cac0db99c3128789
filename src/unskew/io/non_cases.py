"""Rows that are no cases: further headers, totals, and the forms of a survey tool."""

import numpy as np

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.header import plain
from unskew.io.schema import is_not_measured
from unskew.io.table import Table
from unskew.io.totals import without_totals

_MOST_SUBHEADERS = 3
_ROWS_TO_COMPARE = 50
_MOST_COLUMNS = 200


def only_cases(table: Table) -> Table:
    return without_totals(_without_subheaders(table))


def _without_subheaders(table: Table) -> Table:
    """Drop the rows of questions, units or types that some programs put under the header."""
    roles = [role for role in table.columns if cells.is_text(table.frame[role])]
    top = table.frame[roles[:_MOST_COLUMNS]].head(_MOST_SUBHEADERS + _ROWS_TO_COMPARE)
    if top.empty:
        return table
    texts = top.astype(object).fillna("").to_numpy(str)
    count = _subheaders(texts)
    is_subheader = np.arange(len(table.frame)) < count
    return table.without(is_subheader, "headings or units in place of values", roles[0])


def _subheaders(texts: np.ndarray) -> int:
    """Count the first rows that have words, and no number, in the columns of numbers."""
    for row in reversed(range(min(_MOST_SUBHEADERS, len(texts)))):
        if any(cell.startswith('{"ImportId"') for cell in texts[row]):  # Qualtrics
            return row + 1

    numbers, gaps = cells.parse(texts.ravel(), words=False, decimal="point")
    is_number = np.isfinite(numbers).reshape(texts.shape)
    is_word = ~is_number & ~gaps.reshape(texts.shape)
    below = slice(_MOST_SUBHEADERS, None)
    is_numeric = (is_number[below].sum(0) >= 2) & ~is_word[below].any(0)
    count = 0
    for row in range(min(_MOST_SUBHEADERS, len(texts))):
        words = texts[row, is_numeric & is_word[row]]
        words = [w for w in words if not is_not_measured(w) and not cells.quantity_in(w)]
        # One word alone may be a slip in a real case.
        if len(words) < 2 or is_number[row, is_numeric].any():
            break
        count += 1
    return count


def refuse_redcap_forms(table: Table, dropped: list[str]) -> None:
    """REDCap gives each form or event of a record its own row, with the other fields blank."""
    for role, header in table.columns.items():
        name = plain(str(header)).replace(" ", "_")
        is_a_form = name in ("redcap_repeat_instrument", "redcap_event_name", "repeat_instrument")
        if is_a_form and header not in dropped and table.frame[role].nunique(dropna=False) > 1:
            raise DataError(
                f"{table.origin} is a REDCap export with a row for each form or event "
                f"({header}), so a record's fields lie in different rows, and its blanks are no "
                "gaps. Export one event or form, or join each record's rows into one."
            )
