"""A table with a row for each case and a column for each variable."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import Source, Table, read_whole
from unskew.io.measurements import Measurements, level_key, measurements
from unskew.io.times import read_times
from unskew.tables.data.panel import SUBGROUP, Layout, Panel, Variable, rows_of
from unskew.tables.readers import variables
from unskew.tables.readers.labels import Labels, known_targets, learn_labels
from unskew.tables.readers.roles import TableRoles

log = logging.getLogger(__name__)

_MOST_COPIES = 0.2
"""With more, equal rows are taken as different cases that happen to agree."""


@dataclass(frozen=True, eq=False)
class Wide:
    """A table with its variables read."""

    table: Table
    roles: dict[str, str]
    """Where the table has each column that has no role of its own, by name."""
    read: dict[str, Measurements]
    layout: Layout
    subgroups: list[str]
    """By default, the first three variables that have only a few values."""

    @property
    def values(self) -> np.ndarray:
        return np.stack([read.values for read in self.read.values()], 1, dtype=np.float32)[:, None]


def read_variables(table: Table, roles: TableRoles) -> Wide:
    table.require_rows()
    others, origin = table.others(), table.origin
    names = {str(table.places[role] + 1): name for name, role in others.items()}
    names |= {level_key(name): name for name in others}
    taken = {level_key(str(table.columns[role])) for role in table.columns.keys() - others.values()}
    to_drop = [column for column in roles.drop if level_key(str(column)) not in taken]
    dropped = variables.named(to_drop, names, origin, "--drop")
    categories = variables.named(roles.categories, names, origin, "--categories")
    sentinels = variables.sentinels_by_name(roles, names, origin)
    columns = {}
    for name, role in others.items():
        if table.columns[role] == "" or name.startswith("Unnamed: "):
            log.warning(
                "%s: column %d has no name, and is left out.", origin, table.places[role] + 1
            )
        elif name not in dropped:
            columns[name] = table.frame[role]
    decimal = roles.decimal or variables.mark_of(columns, table)
    read = variables.learn(columns, table, sentinels, categories, decimal)
    layout = Layout(
        variables=[Variable(name=name, levels=own.levels) for name, own in read.items()],
        id=table.columns.get("id"),
        group=table.columns.get("group"),
        label=table.columns.get("label"),
        missing=sentinels,
        decimal=decimal if decimal == "comma" else roles.decimal,
    )
    subgroups = variables.named(roles.subgroups, names, origin, "--subgroups")
    few_valued = (n for n, own in read.items() if 2 <= pd.Series(own.values).nunique() <= 6)
    return Wide(table, others, read, layout, subgroups or list(islice(few_valued, 3)))


def read(source: Source, roles: TableRoles) -> tuple[Panel, list[Table]]:
    table = read_whole(source, roles.columns("label", "id", "group", "time"))
    wide = read_variables(table.complete_in("label", "time"), roles)
    table, values = wide.table, wide.values
    labels = Labels(np.full(len(values), np.nan))
    if roles.label is not None:
        labels = learn_labels(table, roles)
        if not labels.classes:
            _warn_of_leaks(wide, labels.targets)
    targets = labels.targets
    rows = rows_of(_ids(table), targets, _groups(table, values, targets))
    if roles.time is not None:
        rows["time"] = read_times(table, roles.dates)[0]
    for name in wide.subgroups:
        rows[SUBGROUP + name] = as_subgroups(
            table.frame[wide.roles[name]], name, wide.layout.missing
        )
    kind = {"positive": labels.positive, "classes": labels.classes}
    return Panel(values, rows, wide.layout.model_copy(update=kind)), [table]


def read_alike(source: Source, layout: Layout, labelled: bool) -> Panel:
    names = [variable.name for variable in layout.variables]
    table = read_whole(
        source, layout.columns(labelled), optional=["label", "group"], expected=names
    )
    others = {level_key(name): role for name, role in table.others().items()}
    if absent := [name for name in names if level_key(name) not in others]:
        raise DataError(
            f"{table.origin} lacks {len(absent)} of the model's columns, such as {absent[0]!r}. "
            f"Add them, empty if they were not measured. {suggest(absent[0], table.others())}"
        )
    read = variables.recall({n: table.frame[others[level_key(n)]] for n in names}, table, layout)
    values = np.stack(list(read.values()), 1, dtype=np.float32)[:, None]
    return Panel(
        values, rows_of(_ids(table), known_targets(table, layout), units_of(table)), layout
    )


def as_subgroups(column: pd.Series, name: str, sentinels: Mapping[str, list[str]]) -> np.ndarray:
    """Categories as they are, and a number that has many values in its quartiles."""
    read = measurements(column, name, sentinels.get(name, []), "point")
    if read.levels is not None:
        return np.array([*read.levels, "missing"], object)[
            np.nan_to_num(read.values, nan=-1).astype(int)
        ]
    numbers = pd.Series(read.values)
    if numbers.nunique() > 8:
        bands = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        texts = bands.transform("min").map("{:g}".format) + bands.transform("max").map(
            " to {:g}".format
        )
    else:
        texts = numbers.map("{:g}".format)
    return texts.mask(numbers.isna(), "missing").to_numpy(object)


def _ids(table: Table) -> np.ndarray:
    if "id" in table.columns:
        return np.asarray(table.ids("id"), object)
    return (table.frame.index + 1).astype(str).to_numpy(object)


def units_of(table: Table) -> pd.Series:
    """Each row's group, or else its id. A row with a blank one, or with neither, stands alone."""
    alone = pd.Series(table.frame.index.astype(str)).radd("row ")
    for role in (role for role in ("group", "id") if role in table.columns):
        ids = pd.Series(np.asarray(table.ids(role), object))
        return ids.mask(ids == "", alone)
    return alone


def _groups(table: Table, values: np.ndarray, targets: np.ndarray) -> pd.Series:
    """Where nothing else says which rows belong together, exact copies do."""
    units = units_of(table)
    if table.columns.keys() & {"group", "id"}:
        return units
    content = pd.util.hash_pandas_object(pd.DataFrame(values[:, 0]).assign(y=targets), index=False)
    if content.duplicated().mean() > _MOST_COPIES:
        return units
    return units.groupby(content).transform("first")


def _warn_of_leaks(wide: Wide, targets: np.ndarray) -> None:
    for name, read in wide.read.items():
        column = pd.Series(read.values)
        if len(targets) < 30 or column.nunique() < 2:
            continue
        if (
            column.is_unique
            and column.notna().all()
            and (column % 1 == 0).all()
            and "id" in name.lower()
        ):
            log.warning("%r looks like an id. If it is, give --id or --drop.", name)
        elif (
            column.count() > 30
            and np.ptp(targets[column.notna()])
            and abs(column.corr(pd.Series(targets))) > 0.99
        ):
            log.warning("%r all but repeats the label. If it gives it away, --drop it.", name)
