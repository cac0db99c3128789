"""Read what a caller hands to a fitted recommender: rows to score, requests and histories."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table
from unskew.io.conventions import EVERY
from unskew.io.header import plain
from unskew.logs.data import context_columns
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.history import History, NewRows, read_history
from unskew.logs.serving.parts import RecommenderParts


def read_rows(
    parts: RecommenderParts, rows: Source, with_items: bool
) -> tuple[Table, dict[str, Column]]:
    """Read ids and context, and return the table with the id columns that served.

    Ids go by their names in training, or else by `user` and `item`.
    """
    roles = []
    if not parts.anonymous:
        roles.append("user")
    if with_items:
        roles.append("item")
    optional = {}
    if with_items and parts.time_effects:
        optional["time"] = time_column(parts)
    others: dict[str, Column] = {**context_columns.roles_of(parts.context_levels), **optional}
    if with_items and parts.reads_given:
        others["score"] = parts.record.columns["score"]

    trained_names = {role: parts.record.columns[role] for role in roles}
    # An id is never a gap here, since every row gets an answer.
    missing = {
        name: values
        for name, values in parts.record.conventions.missing.items()
        if name == EVERY or plain(name) in map(plain, map(str, others.values()))
    }
    conventions = parts.record.conventions.updated({"missing": missing})
    try:
        return read_table(rows, trained_names | others, optional, conventions), trained_names
    except DataError:
        role_names: dict[str, Column] = {role: role for role in roles}
        if "score" in others:
            others["score"] = header_of(parts, "score")
        with suppress(DataError):
            return read_table(rows, role_names | others, optional, conventions), role_names
        raise


def user_ids(parts: RecommenderParts, table: Table) -> pd.Categorical:
    if parts.anonymous:
        return context_columns.anyone(len(table.frame))
    return table.ids("user")


def time_column(parts: RecommenderParts) -> str:
    return header_of(parts, "time")


def header_of(parts: RecommenderParts, role: str) -> str:
    """Name a role's column. One that training gave by position goes by the role's name."""
    column = parts.record.columns.get(role)
    if isinstance(column, str):
        return column
    return role


def check_history(parts: RecommenderParts, history: object) -> None:
    if history is not None and parts.anonymous:
        raise ConfigError("This model learnt from no user ids, so it has no use for --history.")
    if history is not None and parts.reads_given:
        raise ConfigError(
            "This model was fitted with --score, and learns of new rows through your model's "
            "scores. Leave out --history."
        )


def read_new_rows(
    parts: RecommenderParts, history: History, users: Sequence[str], for_lists: bool = False
) -> NewRows:
    """Read a history in the way that the model's log was read."""
    record = parts.record
    items = parts.scores.items
    if for_lists and parts.order and parts.order.stand_ins:
        items = Vocabulary(items.ids.union(parts.order.items.ids))
    return read_history(
        history,
        users,
        record.columns,
        record.kind,
        record.positive,
        items,
        record.time_scale,
        record.profile.targets.maximum,
        record.conventions,
    )
