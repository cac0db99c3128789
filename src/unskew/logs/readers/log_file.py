"""Users' own interactions: tables and column roles in, a data set out."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.core.reader import require_one_random_sample
from unskew.errors import ConfigError, DataError
from unskew.io import Source, Table, read_table
from unskew.io.ids import respelt
from unskew.io.non_cases import only_cases
from unskew.io.threshold import labels_under
from unskew.io.times import TimeScale, read_times, time_scale
from unskew.logs.data import context_columns
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.data.observations import LogMetadata, Observations
from unskew.logs.data.repeats import merge_repeats
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.features import Descriptions
from unskew.logs.readers.roles import LogRoles
from unskew.logs.readers.shop import event_codes, quantity_column, without_returns

logger = logging.getLogger(__name__)

_ESSENTIAL = "user", "item", "label", "time", "weight"
_READ_AGAIN = "user", "item", "label", "conversion", "time", "weight", "position"


def read_own(
    log: Source,
    roles: LogRoles,
    random: Source | None = None,
    user_features: Source | None = None,
    item_features: Source | None = None,
    positive: str | None = None,
) -> tuple[Observations, list[Table]]:
    """The data set, and the tables behind it: the log's, then any random file's."""
    require_one_random_sample(random, roles.random_flag)
    if user_features is not None and roles.user is None:
        raise ConfigError("--user-features needs --user. Give it, or use --context instead.")
    if roles.score is not None and random is None and roles.random_flag is None:
        raise ConfigError(
            "--score is calibrated and corrected on a random sample. Give --random FILE or "
            "--random-flag COLUMN. To measure your scores on the log, use `unskew evaluate`."
        )
    log = roles.main_file(log)
    random, user_features, item_features = map(
        roles.side_file, (random, user_features, item_features)
    )
    wanted = roles.columns
    roles.require_columns(log, user_features, item_features)
    columns = {role: column for role, column in wanted.items() if role != "score" or random is None}
    columns |= quantity_column(log, wanted)
    table = read_table(log, columns, () if random is None else ["label"], roles.conventions)
    table = without_returns(only_cases(table).complete_in(*_ESSENTIAL))
    tables = [table]
    if random is not None:
        wanted.pop("propensity", None)
        optional = "time", "weight", "position"
        sample = only_cases(read_table(random, wanted, optional, roles.conventions))
        tables.append(sample.complete_in(*_ESSENTIAL))
        if "label" in wanted.keys() - table.columns.keys():
            logger.warning("Only the random sample has the column %r.", roles.label)
    data = _observations(tables, roles, positive)
    ids = data.log.users, data.log.items
    context = described(data.context, roles, ids, user_features, item_features)
    return replace(data, context=context), tables


def read_part(
    source: Source,
    roles: LogRoles,
    positive: str | None,
    optional: Collection[str],
    scale: TimeScale | None = None,
) -> tuple[Observations | None, Mapping[str, int]]:
    """Some of a log's rows, if any are complete, and how many were left out for each reason.

    Repeats are not merged, since a pair may recur in another part.
    """
    columns = roles.columns | quantity_column(source, roles.columns)
    table = read_table(source, columns, [*optional, "quantity"], roles.conventions)
    table = without_returns(only_cases(table).complete_in(*_ESSENTIAL))
    if table.frame.empty:
        return None, table.dropped
    unmerged = roles.model_copy(update={"repeats": None})
    return _observations([table], unmerged, positive, False, scale), table.dropped


def described(
    context: LogMetadata, roles: LogRoles, ids: Sequence[pd.Categorical], *features: Source | None
) -> LogMetadata:
    """With the features of the log's users and of its items."""
    columns = context.columns or {}

    def read(side: str, source: Source | None, logged: pd.Categorical) -> Descriptions | None:
        if source is None:
            return None
        known = Vocabulary.of(logged)
        return Descriptions.read(source, side, known, columns[side], roles.conventions)

    users, items = map(read, ("user", "item"), features, ids)
    return replace(
        context,
        user_features=users.features(roles.drop, roles.dates) if users else None,
        item_features=items.features(roles.drop, roles.dates) if items else None,
        item_table=items.as_written() if items else None,
        dropped_features=[str(column) for column in roles.drop],
    )


def _observations(
    tables: list[Table],
    roles: LogRoles,
    positive: str | None,
    is_whole: bool = True,
    scale: TimeScale | None = None,
) -> Observations:
    first = tables[0]
    for table in tables:
        table.require_rows()
    for role, header in context_columns.roles_of(roles.context).items():
        if isinstance(first.columns[role], int):
            raise DataError(f"A request names its columns, so give column {header} a header.")
    if scale is None and "time" in first.columns:
        scale = time_scale(first, roles.dates)
    scale = scale or TimeScale(False, roles.dates)
    levels = context_columns.levels_of(tables, roles.context)
    flagged = _flagged(first)
    logged = _interactions(first, roles, positive, levels, scale, "batch", ~flagged, is_whole)
    parts = [logged]
    for table in tables[1:]:
        sample = _interactions(table, roles, positive, levels, scale, "random batch")
        parts.append(spelt_as(sample, logged.users.categories, logged.items.categories))
    if flagged.any():
        extras = {name: column for name, column in logged.extras.items() if name != "propensity"}
        parts = [logged[~flagged], replace(logged, extras=extras)[flagged]]
    columns = {role: first.columns[role] for role in _READ_AGAIN if role in first.columns}
    if roles.score is not None:
        columns["score"] = tables[-1].columns["score"]
        given = _given_scores(tables[-1], flagged)
        parts[1] = replace(parts[1], extras={**parts[1].extras, GIVEN: given})
    parts = [_in_order(rows) for rows in parts]
    if roles.repeats:
        parts = [merge_repeats(rows, roles.repeats) for rows in parts]
    context = LogMetadata(
        columns={"user": "user"} | columns,
        goal=roles.goal,
        dated=scale.dated,
        dates=scale.order,
        anonymous=roles.user is None,
        levels=levels,
        conventions=first.conventions.model_dump(exclude_defaults=True),
    )
    return Observations(parts[0], parts[1] if parts[1:] else None, context)


def spelt_as(rows: Interactions, users: pd.Index, items: pd.Index) -> Interactions:
    """Give a random sample's ids the spelling that the log has: its 7 for their 7.0."""
    return replace(rows, users=respelt(rows.users, users), items=respelt(rows.items, items))


def _flagged(table: Table) -> np.ndarray:
    if "random_flag" not in table.columns:
        return np.zeros(len(table.frame), np.bool_)
    flagged = table.flags("random_flag")
    if flagged.all() or not flagged.any():
        raise DataError(
            f"{table.origin}: column {table.columns['random_flag']!r} flags {np.sum(flagged):,} of "
            f"{len(flagged):,} rows as random. It must flag some, and leave some for the log."
        )
    return flagged


def _given_scores(table: Table, flagged: np.ndarray) -> np.ndarray:
    """Read the user's scores of the random rows: those that are flagged, or else all."""
    if flagged.any():
        table = replace(table, frame=table.frame[flagged])
    scores = table.numbers("score")
    if scores.min() == scores.max():
        raise DataError(
            f"{table.where('score')}: every random row, from data row {table.frame.index[0] + 1} "
            f"on, has the score {scores[0]:g}. Give --score the column that your model ranks by."
        )
    return scores


def _in_order(rows: Interactions) -> Interactions:
    """Of repeated ratings the last is kept, which should be the latest."""
    return rows[np.argsort(rows.extras["time"], kind="stable")] if "time" in rows.extras else rows


def _interactions(
    table: Table,
    roles: LogRoles,
    positive: str | None,
    levels: context_columns.Levels,
    scale: TimeScale,
    part: str,
    logged: np.ndarray | bool = True,
    has_every_label: bool = False,
) -> Interactions:
    labels = np.ones(len(table.frame))
    if "label" in table.columns:
        labels = labels_under(table, positive, strict=has_every_label)
    extras = context_columns.read_context(table, levels)
    if has_every_label:
        extras |= event_codes(table, positive)
    if "propensity" in table.columns:
        extras["propensity"] = table.probabilities("propensity", where=logged)
    if "time" in table.columns:
        extras["time"] = read_times(table, scale)
    if "conversion" in table.columns:
        filled = ~table.gaps("conversion")
        extras["conversion"] = np.where(filled, table.flags("conversion", where=filled), np.nan)
    if "weight" in table.columns:
        extras["weight"] = table.numbers("weight")
        table.refuse("weight", extras["weight"] < 0, "a weight of 0 or more")
    if "position" in table.columns:
        extras["position"] = read_slots(table)
    if roles.user is None:
        users = context_columns.batches(len(labels), extras.get("position"), part)
    else:
        users = table.ids("user")
    return Interactions(users, table.ids("item"), labels, extras=extras)


def read_slots(table: Table) -> np.ndarray:
    expected = "a slot's number, such as 1"
    table.refuse("position", table.gaps("position"), expected)
    slots = table.numbers("position")
    table.refuse("position", (slots < 0) | (slots % 1 != 0), expected)
    return slots
