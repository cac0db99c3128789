"""Logged rows of users whom a fitted model should add."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Column, Source, read_table
from unskew.io.threshold import Threshold
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

log = logging.getLogger(__name__)


def read_history(
    source: Source,
    columns: Mapping[str, Column],
    kind: Feedback,
    rule: str | None,
    items: Vocabulary,
) -> Interactions:
    """The rows whose item the model knows, read as its log was."""
    wanted = {role: columns[role] for role in ("user", "item")}
    if kind is not Feedback.POSITIVES:
        wanted["label"] = columns.get("label", "label")
    if kind is Feedback.CONVERSIONS:
        wanted["conversion"] = columns.get("conversion", "conversion")
    table = read_table(source, wanted, ["label"] if kind is Feedback.CONVERSIONS else [])
    table = table.complete_in(*table.columns.keys() - {"conversion"})
    table.require_rows()
    labels = table.numbers("label") if "label" in table.columns else np.ones(len(table.frame))
    kept, positive = np.ones(len(labels), np.bool_), Threshold.parse(rule) if rule else None
    if kind is Feedback.CONVERSIONS:
        kept = (labels != 0) & ~table.gaps("conversion")
        labels = table.flags("conversion", where=kept).astype(float)
    elif kind is Feedback.CLICKS and not np.isin(labels, (0, 1)).all():
        raise DataError(
            f"{table.origin}: the model learnt from labels of 0 and 1, and these run from "
            f"{labels.min():g} to {labels.max():g}. Give the history the labels of the log."
        )
    if kind is Feedback.POSITIVES:
        positive = Threshold("==", 1)
    rows = Interactions(table.ids("user"), table.ids("item"), labels, positive)[kept]
    if rule is None:  # as in training, a user's last rating of an item stands
        rows = rows[~pd.Series(rows.pair_keys()).duplicated(keep="last").to_numpy()]

    known = items.encode(rows.items) != UNKNOWN
    if not known.any():
        row = "click" if kind is Feedback.CONVERSIONS else "row"
        raise DataError(
            f"{table.origin} has no {row} with an item "
            f"that the model knows (such as {items.ids[0]!r}). Check the item ids."
        )
    if not known.all():
        log.warning("Rows of the history with an unknown item are left out: %d.", np.sum(~known))
    return rows[known]
