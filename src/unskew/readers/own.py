"""Users' own interactions: tables and column roles in, a data set out."""

import numpy as np

from unskew.config import Config
from unskew.data.interactions import Interactions, Observations
from unskew.errors import ConfigError, DataError
from unskew.readers.table import Column, Source, Table, read_table


class Roles(Config):
    user: Column
    item: Column
    label: Column
    random_flag: Column | None = None


def read_own(
    log: Source, roles: Roles, random: Source | None = None
) -> tuple[Observations, dict[str, Column]]:
    """The data set, and the log's own name for each role's column."""
    if random is not None and roles.random_flag is not None:
        raise ConfigError("Give the random sample as a file or as a flag column, not both.")
    wanted = roles.model_dump(include=set(Roles.model_fields), exclude_none=True)
    table = read_table(log, wanted)
    rows = _interactions(table)
    if random is not None:
        return Observations(rows, _interactions(read_table(random, wanted))), table.columns
    if roles.random_flag is None:
        return Observations(rows), table.columns

    flagged = table.flags("random_flag")
    if flagged.all() or not flagged.any():
        raise DataError(
            f"{table.origin}: column {roles.random_flag!r} flags {np.sum(flagged):,} of "
            f"{len(flagged):,} rows as random. It must flag some, and leave some for the log."
        )
    return Observations(rows[~flagged], rows[flagged]), table.columns


def _interactions(table: Table) -> Interactions:
    table.require_rows()
    return Interactions(table.ids("user"), table.ids("item"), table.numbers("label"))
