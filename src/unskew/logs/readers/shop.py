"""What a shop's export holds besides purchases: returns, and other kinds of event."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from unskew.io import Column, Source, Table, cells, first_rows
from unskew.io.header import plain
from unskew.io.schema import spelling_key
from unskew.io.threshold import Threshold

QUANTITY = r"(item|order|line|sales)?.?(quantity|qty|units)(.?(sold|ordered))?$"
"""The usual headers of an invoice line's quantity."""

_RETURNED = "a negative quantity (a return or a cancellation)"


def quantity_column(log: Source, taken: Mapping[str, Column]) -> dict[str, Column]:
    """Find a quantity that has no role in a log of positives. Its sign still marks the returns."""
    if "label" in taken or any(isinstance(column, int) for column in taken.values()):
        return {}
    named = {plain(str(column)) for column in taken.values()}
    if any(name.isdecimal() for name in named):
        return {}
    for header in first_rows(log):
        if re.match(QUANTITY, header, re.I) and plain(header) not in named:
            return {"quantity": header}
    return {}


def without_returns(table: Table) -> Table:
    """Leave out the rows whose quantity is negative. The purchase that one undoes stays.

    A weight counts as a quantity if its header says so. Any other must not be negative.
    """
    for role in "quantity", "weight":
        if role in table.columns and re.match(QUANTITY, str(table.columns[role]), re.I):
            return table.without(table.parsed(role)[0] < 0, _RETURNED, role)
    return table


def event_codes(table: Table, rule: str | None) -> dict[str, np.ndarray]:
    """Return the extra column `event`, for labels that are names such as view and purchase.

    A code is a hash of the name, so that it is the same in every file.
    """
    if "label" not in table.columns or rule is None or not Threshold.parse(rule).names:
        return {}
    codes, distinct = cells.distinct(table.frame["label"])
    labels = table.labels.get("label", {})
    names = [spelling_key(labels.get(text, text)) for text in map(cells.text_of, distinct)]
    hashes = pd.util.hash_array(np.array(names, object)) >> np.uint64(12)  # a float holds 52 bits
    return {"event": np.append(hashes.astype(float), 0)[codes]}
