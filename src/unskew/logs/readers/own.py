"""Users' own interactions: tables and column roles in, a data set out."""

import logging
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from unskew.config import Config
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table
from unskew.io.times import DateOrder, read_times
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Context, Observations
from unskew.logs.data.repeats import Repeats, merged
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.features import read_features

logger = logging.getLogger(__name__)

_ESSENTIAL = "user", "item", "label", "time"
_READ_AGAIN = "user", "item", "label", "conversion"


class LogRoles(Config):
    user: Column
    item: Column
    label: Column | None = None
    conversion: Column | None = None
    propensity: Column | None = None
    random_flag: Column | None = None
    time: Column | None = None
    dates: DateOrder | None = None
    repeats: Repeats | None = None

    @model_validator(mode="after")
    def _one_meaning_of_observed(self) -> Self:
        if self.conversion is not None and self.propensity is not None:
            raise ValueError(
                "a conversion is observed after a click, and a logged propensity is the chance of "
                "being shown, not clicked. Leave out the propensity; unskew then models clicks."
            )
        if self.conversion is not None and self.repeats:
            raise ValueError("each impression has its own conversion. Leave out repeats.")
        return self


def read_own(
    log: Source,
    roles: LogRoles,
    random: Source | None = None,
    user_features: Source | None = None,
    item_features: Source | None = None,
) -> tuple[Observations, list[Table]]:
    """The data set, and the tables behind it: the log's, then any random file's."""
    if random is not None and roles.random_flag is not None:
        raise ConfigError("Give the random sample as a file or as a flag column, not both.")
    wanted = roles.model_dump(
        include=set(LogRoles.model_fields) - {"dates", "repeats"}, exclude_none=True
    )
    table = read_table(log, wanted, () if random is None else ["label"]).complete_in(*_ESSENTIAL)
    tables = [table]
    if random is None:
        data = _by_flag(table, roles)
    else:
        wanted.pop("propensity", None)
        tables.append(read_table(random, wanted, ["time"]).complete_in(*_ESSENTIAL))
        logged, sample = (_in_order(_interactions(table, roles)) for table in tables)
        data = Observations(logged, sample)
        if "label" in wanted.keys() - table.columns.keys():
            logger.warning("Only the random sample has the column %r.", roles.label)
    if roles.repeats:
        data = Observations(
            merged(data.log, roles.repeats), data.random and merged(data.random, roles.repeats)
        )
    users, items = (
        None if source is None else read_features(source, side, Vocabulary.of(ids))
        for source, side, ids in (
            (user_features, "user", data.log.users),
            (item_features, "item", data.log.items),
        )
    )
    columns = {role: table.columns[role] for role in _READ_AGAIN if role in table.columns}
    context = Context(user_features=users, item_features=items, columns=columns)
    return replace(data, context=context), tables


def _by_flag(table: Table, roles: LogRoles) -> Observations:
    if "random_flag" not in table.columns:
        return Observations(_in_order(_interactions(table, roles)))
    table.require_rows()
    flagged = table.flags("random_flag")
    if flagged.all() or not flagged.any():
        raise DataError(
            f"{table.origin}: column {table.columns['random_flag']!r} flags {np.sum(flagged):,} of "
            f"{len(flagged):,} rows as random. It must flag some, and leave some for the log."
        )
    rows = _interactions(table, roles, logged=~flagged)
    extras = {name: column for name, column in rows.extras.items() if name != "propensity"}
    return Observations(_in_order(rows[~flagged]), _in_order(replace(rows, extras=extras)[flagged]))


def _in_order(rows: Interactions) -> Interactions:
    """Of repeated ratings the last is kept, which should be the latest."""
    return rows[np.argsort(rows.extras["time"], kind="stable")] if "time" in rows.extras else rows


def _interactions(table: Table, roles: LogRoles, logged: np.ndarray | bool = True) -> Interactions:
    table.require_rows()
    labels = table.numbers("label") if "label" in table.columns else np.ones(len(table.frame))
    extras = {}
    if "propensity" in table.columns:
        extras["propensity"] = table.probabilities("propensity", where=logged)
    if "time" in table.columns:
        extras["time"], _ = read_times(table, roles.dates)
    if "conversion" in table.columns:
        filled = ~table.gaps("conversion")
        extras["conversion"] = np.where(filled, table.flags("conversion", where=filled), np.nan)
    return Interactions(table.ids("user"), table.ids("item"), labels, extras=extras)
