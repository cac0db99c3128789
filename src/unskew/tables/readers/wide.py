"""A table with a row for each case and a column for each variable."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import Column, Conventions, Source, Table, read_whole, tags
from unskew.io.measurements import Measurements, level_key, measurements
from unskew.io.times import read_times
from unskew.io.totals import without_totals
from unskew.tables.data.panel import SUBGROUP, Layout, Panel, Variable, rows_of
from unskew.tables.readers import variables
from unskew.tables.readers.flags import flags_of
from unskew.tables.readers.labels import Labels, known_targets, learn_labels
from unskew.tables.readers.roles import TableRoles

logger = logging.getLogger(__name__)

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


def read_variables(table: Table, roles: TableRoles, flags: bool = False) -> Wide:
    """With `flags`, a column with several values in a cell gives a variable for each."""
    table.require_rows()
    others, origin = table.others(), table.origin
    names = {str(table.position(role)): name for name, role in others.items()}
    names |= {level_key(name): name for name in others}
    taken = [column for role, column in table.columns.items() if role not in others.values()]
    to_drop = [c for c in roles.drop if level_key(str(c)) not in map(level_key, map(str, taken))]
    dropped = variables.named(to_drop, names, origin, "--drop")
    categories = variables.named(roles.categories, names, origin, "--categories")
    sentinels = variables.sentinels_by_name(roles, names, origin, *taken)
    columns = {}
    for name, role in others.items():
        if name not in dropped and not _is_left_out(table, role):
            columns[name] = table.frame[role]
    separators = {
        name: separator
        for name, column in columns.items()
        if flags and name not in categories and (separator := tags.separator_of(column))
    }
    several = {name: columns.pop(name) for name in separators}
    decimal = roles.decimal or variables.mark_of(columns, table)
    read = variables.learn(columns, table, sentinels, categories, decimal)
    subgroups = variables.named(roles.subgroups, names, origin, "--subgroups")
    few_valued = (n for n, own in read.items() if 2 <= pd.Series(own.values).nunique() <= 6)
    subgroups = subgroups or list(islice(few_valued, 3))
    for name, column in several.items():
        own = flags_of(column, name, separators[name], variables.own_sentinels(sentinels, name))
        read |= {flag: Measurements(values, np.isnan(values)) for flag, values in own.items()}
    variables.require_some(read, table)
    layout = Layout(
        variables=[Variable(name=name, levels=own.levels) for name, own in read.items()],
        id=table.columns.get("id"),
        group=table.columns.get("group"),
        label=table.columns.get("label"),
        missing=sentinels,
        decimal=decimal if decimal == "comma" else roles.decimal,
        tags=separators,
        width=table.width,
    )
    return Wide(table, others, read, layout, subgroups)


def _is_left_out(table: Table, role: str) -> bool:
    if table.is_index(role) and not table.gaps(role).all():
        what = repr(table.columns[role]) if table.columns[role] else table.position(role)
        why = "it has no name" if table.columns[role] == "" else "it is the writer's row index"
        logger.warning("%s: column %s is left out, since %s.", table.origin, what, why)
    return table.is_index(role)


def read(source: Source, roles: TableRoles) -> tuple[Panel, list[Table]]:
    return panel_of(read_file(source, roles), roles)


def read_file(source: Source, roles: TableRoles, weight: Column | None = None) -> Table:
    wanted = roles.columns("label", "id", "group", "time")
    wanted |= {} if weight is None else {"weight": weight}
    return without_totals(read_whole(source, wanted, conventions=roles.conventions))


def panel_of(table: Table, roles: TableRoles) -> tuple[Panel, list[Table]]:
    wide = read_variables(table.complete_in("label", "time"), roles, flags=True)
    table, values = wide.table, wide.values
    labels = Labels(np.full(len(values), np.nan))
    if roles.label is not None:
        labels = learn_labels(table, roles)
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
    names = list(dict.fromkeys(map(layout.source_of, layout.variables)))
    table = read_whole(
        source,
        layout.columns(labelled),
        optional=["label", "group"],
        expected=names,
        conventions=Conventions(width=layout.width),
    )
    in_order = names == [str(at + 1) for at in range(table.width or 0)]
    if isinstance(source, np.ndarray) and table.width and not (layout.width or in_order):
        raise DataError(
            "The model was fitted on columns with names, and an array has none. Give a frame "
            f"with the columns {', '.join(names[:5])}{', ...' * (len(names) > 5)}."
        )
    others = {level_key(name): role for name, role in table.others().items()}
    if absent := [name for name in names if level_key(name) not in others]:
        raise DataError(
            f"{table.origin} lacks {len(absent)} of the model's columns, such as {absent[0]!r}. "
            f"Add them, empty if they were not measured. {suggest(absent[0], table.others())}"
        )
    columns = {name: table.frame[others[level_key(name)]] for name in names}
    several = {name: columns.pop(name) for name in layout.tags.keys() & columns.keys()}
    read = variables.recall(columns, table, layout)
    for name, column in several.items():
        known = [v.name for v in layout.variables if layout.source_of(v) == name]
        sentinels = variables.own_sentinels(layout.missing, name)
        read |= flags_of(column, name, layout.tags[name], sentinels, known)
    values = np.stack([read[v.name] for v in layout.variables], 1, dtype=np.float32)[:, None]
    rows = rows_of(_ids(table), known_targets(table, layout), units_of(table))
    return Panel(values, rows, layout)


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
