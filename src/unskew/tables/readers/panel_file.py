"""A user's file as a panel, whether it has a row for each case or for each event."""

from unskew.errors import ConfigError
from unskew.io import Source, Table
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.readers import events, wide
from unskew.tables.readers.roles import TableRoles


def read_panel(
    source: Source, roles: TableRoles, outcomes: Source | None = None
) -> tuple[Panel, list[Table]]:
    """The data set, and the tables behind it."""
    if roles.variable is None and outcomes is None:
        return wide.read(source, roles)
    return events.read(source, roles, outcomes)


def read_alike(
    source: Source, layout: Layout, labelled: bool = False, outcomes: Source | None = None
) -> Panel:
    """More rows, read as a model's training rows were. `labelled` reads any label they have."""
    if layout.grid:
        return events.read_alike(source, layout, labelled, outcomes)
    if outcomes is not None:
        raise ConfigError("--outcomes is for events, and this is a table model. Omit it.")
    return wide.read_alike(source, layout, labelled)
