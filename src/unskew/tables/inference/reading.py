"""From a user's file, or an experiment's data set, to a study."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError
from unskew.io import Column, Source, Table, read_whole
from unskew.io.table import OTHER
from unskew.tables.data.panel import Panel
from unskew.tables.inference.study import Study
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles

STACKED = ".imp"
"""The column that numbers completed tables, where several are stacked."""


def read_file(source: Source, roles: TableRoles, weight: Column | None = None) -> Table:
    if roles.variable is not None:
        raise ConfigError(
            "Events have no empty cells to fill. Give a table with a row for each case."
        )
    wanted = roles.columns("label", "id", "group", "time")
    return read_whole(source, wanted | ({} if weight is None else {"weight": weight}))


def with_variables(table: Table, formula: str, *roles: str) -> Table:
    """Make variables too of the columns that have these roles, or that the formula names."""
    twins = {
        f"{OTHER} {role}": role  # no header gives a key with two spaces
        for role, header in table.columns.items()
        if not role.startswith(OTHER)
        and (role in roles or re.search(rf"(?<!\w){re.escape(str(header))}(?!\w)", formula, re.I))
    }
    return replace(
        table,
        frame=table.frame.assign(**{twin: table.frame[role] for twin, role in twins.items()}),
        columns=table.columns | {twin: table.columns[role] for twin, role in twins.items()},
        places={**table.places, **{twin: table.places[role] for twin, role in twins.items()}},
    )


def study_of_table(found: wide.Wide) -> Study:
    """Without --group, rows that share an id are a cluster all the same."""
    table, reads = found.table, found.read.values()
    weights = table.numbers("weight") if "weight" in table.columns else None
    units = wide.units_of(table)
    # In stacked tables, every id is there once for each of them.
    cases = units.to_frame().assign(
        table=found.read[STACKED].values if STACKED in found.read else 0
    )
    clustered = "group" in table.columns or cases.duplicated().any()
    return Study(
        list(found.read),
        [read.levels for read in reads],
        np.stack([read.values for read in reads]),
        groups=pd.factorize(units)[0] if clustered else None,
        weights=weights,
    )


def study_of_panel(panel: Panel) -> Study:
    """Its label is one more variable."""
    layout, values = panel.layout, panel.values[:, 0].T
    names, levels = [v.name for v in layout.variables], [v.levels for v in layout.variables]
    if layout.label is not None:
        names, levels = [*names, str(layout.label)], [*levels, layout.classes]
        values = np.r_[values, panel.targets[None]]
    clustered = layout.group is not None or not panel.rows["id"].is_unique
    groups = pd.factorize(panel.rows["group"])[0] if clustered else None
    return Study(names, levels, np.ascontiguousarray(values, float), groups=groups)
