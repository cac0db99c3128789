"""Logged rows of users whom a fitted model should add."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Column, Source, first_rows, read_ids, read_table
from unskew.io.conventions import Conventions
from unskew.io.threshold import Threshold, labels_under
from unskew.io.times import DateOrder, read_times
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

log = logging.getLogger(__name__)


ANONYMOUS = "session"
"""The user of a history that names none."""


@dataclass(frozen=True, eq=False)
class Session:
    """One user's rows, which need no column but the item's. Without labels, all are liked."""

    rows: pd.DataFrame
    user: str = ANONYMOUS


History: TypeAlias = Source | Sequence[object] | Session


def read_history(
    source: History,
    columns: Mapping[str, Column],
    kind: Feedback,
    rule: str | None,
    items: Vocabulary,
    dates: DateOrder | None = None,
    best_rating: float = 1,
    conventions: Conventions | None = None,
) -> Interactions:
    """The rows whose item the model knows, read as its log was."""
    wanted = {role: columns[role] for role in ("user", "item", "time", "weight") if role in columns}
    if kind is not Feedback.POSITIVES:
        wanted["label"] = columns.get("label", "label")
    if kind is Feedback.CONVERSIONS:
        wanted["conversion"] = columns.get("conversion", "conversion")
    optional, liked = ["time", "weight", *["label"] * (kind is Feedback.CONVERSIONS)], 1.0
    if session := _session(source, wanted["item"]):
        wanted = {role: name if isinstance(name, str) else role for role, name in wanted.items()}
        given = {str(wanted["user"]): session.user}
        if "conversion" in wanted and wanted["conversion"] not in session.rows:
            given[str(wanted["conversion"])] = "1"
        source, optional = session.rows.assign(**given), [*optional, "label"]
        liked = best_rating if rule is None else _positive_label(Threshold.parse(rule))
    table = read_table(source, wanted, optional, conventions or Conventions())
    table = table.complete_in(*table.columns.keys() - {"conversion"})
    table.require_rows()
    labelled = "label" in table.columns
    labels = (
        labels_under(table, rule)
        if labelled
        else np.full(len(table.frame), 1 if kind is Feedback.POSITIVES else liked)
    )
    extras = {}
    if "time" in table.columns:
        extras["time"], _ = read_times(table, dates)
    if "weight" in table.columns:
        extras["weight"] = table.numbers("weight")
        table.refuse("weight", extras["weight"] < 0, "a weight of 0 or more")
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
    rows = Interactions(table.ids("user"), table.ids("item"), labels, positive, extras)[kept]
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


def _session(source: History, item: Column) -> Session | None:
    """A list of item ids, or a table with only their column, is an anonymous session."""
    if isinstance(source, Session):
        return source
    name = item if isinstance(item, str) else "item"
    is_flat = isinstance(source, np.ndarray) and source.ndim == 1
    if is_flat or isinstance(source, list | tuple | pd.Series | pd.Index):
        return Session(pd.DataFrame({name: list(source)}, dtype=object))
    if first_rows(source).shape[1] == 1:
        return Session(pd.DataFrame({name: read_ids(source, "item", item)}))
    return None


def _positive_label(rule: Threshold) -> float:
    return next(label for label in rule.value + np.array([0, 1, -1]) if rule(np.array(label)))
