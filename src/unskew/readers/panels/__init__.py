"""Tables and series: users' own, and published ones."""

from unskew.data.panel import Layout, Panel
from unskew.readers.panels import events, wide
from unskew.readers.panels.roles import TableRoles
from unskew.readers.tables import Source, Table

__all__ = ["TableRoles", "read_alike", "read_panel"]


def read_panel(
    source: Source, roles: TableRoles, outcomes: Source | None = None
) -> tuple[Panel, list[Table]]:
    """The data set, and the tables behind it."""
    if roles.variable is None and outcomes is None:
        return wide.read(source, roles)
    return events.read(source, roles, outcomes)


def read_alike(source: Source, layout: Layout, labelled: bool = False) -> Panel:
    """More rows, read as a model's training rows were. `labelled` reads any label they have."""
    return (wide if layout.grid is None else events).read_alike(source, layout, labelled)
