"""Logged rows of users whom a fitted model should add."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Column, Source, Table, first_rows, read_ids, read_table
from unskew.io.conventions import Conventions
from unskew.io.header import plain
from unskew.io.ids import as_ids
from unskew.io.threshold import Threshold, labels_under
from unskew.io.times import TimeScale, read_times
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.readers.shop import event_codes, quantity_column, without_returns

logger = logging.getLogger(__name__)


ANONYMOUS = "session"
"""The user of a history that names none."""


@dataclass(frozen=True, eq=False)
class Session:
    """One user's rows, which need no column but the item's. Without labels, all are liked."""

    rows: pd.DataFrame
    user: str = ANONYMOUS


History: TypeAlias = Source | Sequence[object] | Session


@dataclass(frozen=True, eq=False)
class NewRows:
    rows: Interactions
    """Those whose item the model knows. There may be none."""
    users: Vocabulary
    """All whom the history names."""

    @property
    def unheeded(self) -> pd.Index:
        """The users who have none of `rows`."""
        return self.users.ids.difference(Vocabulary.of(self.rows.users).ids)


def read_history(
    source: History,
    asked: Sequence[str],
    columns: Mapping[str, Column],
    kind: Feedback,
    rule: str | None,
    items: Vocabulary,
    scale: TimeScale,
    best_rating: float,
    conventions: Conventions,
) -> NewRows:
    """Read it as the model's log was. If it names no user, it is of the one user in `asked`."""
    wanted = {role: columns[role] for role in ("user", "item", "time", "weight") if role in columns}
    if kind is not Feedback.POSITIVES:
        wanted["label"] = columns.get("label", "label")
    if kind is Feedback.CONVERSIONS:
        wanted["conversion"] = columns.get("conversion", "conversion")
    table, user = _table(source, wanted, conventions)
    if user == ANONYMOUS and len(asked) and ANONYMOUS not in asked:
        if len(set(asked)) > 1:
            raise DataError(
                "The history names no user, and several were asked for. Give each of its rows a "
                f"user, in the column {columns['user']!r}."
            )
        user = asked[0]
    count = len(table.frame)
    liked = 1.0
    if kind is not Feedback.POSITIVES:
        liked = best_rating if rule is None else _positive_label(Threshold.parse(rule))
    labels = labels_under(table, rule) if "label" in table.columns else np.full(count, liked)
    extras = event_codes(table, rule)
    if "time" in table.columns:
        extras["time"] = read_times(table, scale)
    if "weight" in table.columns:
        extras["weight"] = table.numbers("weight")
        table.refuse("weight", extras["weight"] < 0, "a weight of 0 or more")
    kept = np.ones(len(labels), np.bool_)
    positive = Threshold.parse(rule) if rule else None
    if "conversion" in table.columns:
        kept = (labels != 0) & ~table.gaps("conversion")
        labels = table.flags("conversion", where=kept).astype(float)
    elif kind is Feedback.CLICKS and not np.isin(labels, (0, 1)).all():
        raise DataError(
            f"{table.origin}: the model learnt from labels of 0 and 1, and these run from "
            f"{labels.min():g} to {labels.max():g}. Give the history the labels of the log."
        )
    if kind is Feedback.POSITIVES:
        positive = Threshold("==", 1)
    users = table.ids("user") if user is None else as_ids(pd.Series([user] * count))
    rows = Interactions(users, table.ids("item"), labels, positive, extras)[kept]
    if rule is None:  # as in training, a user's last rating of an item stands
        rows = rows[~pd.Series(rows.pair_keys()).duplicated(keep="last").to_numpy()]

    known = items.encode(rows.items) != UNKNOWN
    if not known.all():
        logger.warning(
            "Rows of the history with an unknown item are left out: %d of %d. The model's ids are "
            "like %r.",
            np.sum(~known),
            len(known),
            items.ids[0],
        )
    return NewRows(rows[known], Vocabulary.of(users))


def _table(
    source: History, wanted: Mapping[str, Column], conventions: Conventions
) -> tuple[Table, str | None]:
    """Its complete rows and, if they have no column of users, whose they are.

    The user or the label may be absent only where no column is left that could be meant for it.
    """
    named = {role: name if isinstance(name, str) else role for role, name in wanted.items()}
    item = named["item"]
    user = None
    is_flat = isinstance(source, np.ndarray) and source.ndim == 1
    if isinstance(source, Session):
        source, user = source.rows, source.user
    elif is_flat or isinstance(source, list | tuple | pd.Series | pd.Index):
        source = pd.DataFrame({item: np.asarray(source, object)}, dtype=object)
    if len(headers := {plain(str(header)) for header in first_rows(source).columns}) == 1:
        source = pd.DataFrame({item: read_ids(source, "item", wanted["item"])})
        headers = {plain(item)}
    optional = ["time", "weight"]
    if "conversion" in wanted:
        optional.append("label")
    if headers <= set(map(plain, named.values())):
        wanted = named
        optional = [role for role in named if role != "item"]
    elif user:
        wanted = {role: name for role, name in named.items() if role != "user"}
    wanted = {**wanted, **quantity_column(source, wanted)}
    table = read_table(source, wanted, optional, conventions)
    table = without_returns(table.complete_in(*table.columns.keys() - {"conversion", "quantity"}))
    table.require_rows()
    return table, None if "user" in table.columns else user or ANONYMOUS


def _positive_label(rule: Threshold) -> float:
    return next(label for label in rule.value + np.array([0, 1, -1]) if rule(np.array(label)))
