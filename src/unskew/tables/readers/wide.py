"""A table with a row for each case and a column for each variable."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import Conventions, Source, Table, read_whole, tags
from unskew.io.cells import level_key
from unskew.io.inference import Declared, infer_columns
from unskew.io.non_cases import only_cases, refuse_redcap_forms
from unskew.io.raw_column import RawColumn
from unskew.io.schema import Measurements, Variable, read_column
from unskew.io.times import read_times, time_scale
from unskew.tables.data.panel import CENSORED, SUBGROUP, Layout, Panel, rows_of
from unskew.tables.readers import variables
from unskew.tables.readers.flags import flags_of
from unskew.tables.readers.labels import Labels, known_targets, learn_labels
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.sampling import sampling_columns, usable_rows
from unskew.tables.readers.stacked import imputation_column

logger = logging.getLogger(__name__)

_MOST_COPIES = 0.2
"""With more, equal rows are taken as different cases that happen to agree."""
_MOST_SUBGROUPS = 3


@dataclass(frozen=True, eq=False)
class Wide:
    """A table with its variables read."""

    table: Table
    roles: dict[str, str]
    """Where the table has each column that has no role of its own, by name."""
    read: dict[str, Measurements]
    layout: Layout
    subgroups: list[str]
    """By default, the first variables that have only a few values."""

    @property
    def values(self) -> np.ndarray:
        """Rows × one step × variables."""
        return _as_rows([read.values for read in self.read.values()])


def _as_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    # Stacking and then transposing is several times faster than filling columns.
    return np.ascontiguousarray(np.stack(columns, dtype=np.float32).T)[:, None]


def read_variables(
    table: Table,
    roles: TableRoles,
    flags: bool = False,
    needed: Collection[str] = (),
    draws_bounds: bool = False,
) -> Wide:
    """With `flags`, a column with several values in a cell gives a variable for each.

    A column that is `needed` stays even if it only numbers the rows, and makes others auxiliary.
    """
    table.require_rows()
    others = table.others()
    names = {str(table.position(role)): name for name, role in others.items()}
    names |= {level_key(name): name for name in others}
    with_roles = [column for role, column in table.columns.items() if role not in others.values()]
    declared = variables.declared_by(roles, names, table.origin, with_roles)
    declared = replace(declared, draws_bounds=draws_bounds)

    if needed:
        declared = replace(declared, auxiliary=others.keys() - set(needed))

    role_keys = {level_key(str(column)) for column in with_roles}
    to_drop = [column for column in roles.drop if level_key(str(column)) not in role_keys]
    dropped = variables.named(to_drop, names, table.origin, "--drop")
    refuse_redcap_forms(table, dropped)
    columns = {
        name: table.raw(role, name)
        for name, role in others.items()
        if name not in dropped and not _is_an_index(table, role)
    }
    separators = _separators(columns, declared) if flags else {}
    with_tags = [columns.pop(name) for name in separators]

    read, decimal = variables.learn(list(columns.values()), table, declared)
    for name in list(read):
        # A random sample may number its rows anew.
        of_table = read[name]
        if "random_flag" in table.columns:
            in_table = table.parsed("random_flag")[0] != 1
            of_table = Measurements(of_table.variable, of_table.values[in_table])
        if name not in (*needed, *declared.numbers) and variables.numbers_the_rows(of_table):
            why = "it only numbers the rows. --numbers keeps it"
            logger.warning("%s: column %r is left out, since %s.", table.origin, name, why)
            del read[name]
    subgroups = variables.named(roles.subgroups, names, table.origin, "--subgroups")
    if not subgroups:
        few_valued = (name for name in read if _has_few_values(read[name]))
        subgroups = list(islice(few_valued, _MOST_SUBGROUPS))
    for column in with_tags:
        flag_values = flags_of(column, separators[column.name], declared.sentinels(column.name))
        for flag, values in flag_values.items():
            read[flag] = Measurements(Variable(name=flag), values)
    variables.require_some(read, table)

    layout = Layout(
        variables=[measurements.variable for measurements in read.values()],
        id=table.columns.get("id"),
        group=table.columns.get("group"),
        label=table.columns.get("label"),
        missing=dict(declared.missing),
        decimal=decimal,
        tags=separators,
        width=table.width,
    )
    return Wide(table, others, read, layout, subgroups)


def _is_an_index(table: Table, role: str) -> bool:
    is_index = table.is_index(role)
    if is_index and not table.gaps(role).all():
        column = repr(table.columns[role]) if table.columns[role] else table.position(role)
        why = "it has no name" if table.columns[role] == "" else "it is the writer's row index"
        logger.warning("%s: column %s is left out, since %s.", table.origin, column, why)
    return is_index


def _separators(columns: Mapping[str, RawColumn], declared: Declared) -> dict[str, str]:
    """Find the columns that have several values in a cell, and what separates them."""
    separators = {}
    for name, column in columns.items():
        is_typed = column.categories is not None or column.floats is not None
        if is_typed or name in (*declared.categories, *declared.numbers):
            continue
        if separator := tags.separator_of(column.values):
            separators[name] = separator
            continue
        may_be_choices = declared.decimal != "comma" and tags.are_choices(column.values)
        if may_be_choices and any(map(_has_fractions, columns.values())):
            separators[name] = ","  # the file has decimal points, so these commas are no marks
    return separators


def _has_fractions(column: RawColumn) -> bool:
    numbers = column.floats
    if numbers is None:
        numbers = pd.to_numeric(pd.Series(column.distinct.texts), errors="coerce").to_numpy(float)
    return bool((numbers[np.isfinite(numbers)] % 1).any())


def _has_few_values(read: Measurements) -> bool:
    values = pd.Series(read.values)
    return values[:100].nunique() <= 6 and 2 <= values.nunique() <= 6


def read(source: Source, roles: TableRoles) -> tuple[Panel, list[Table]]:
    return panel_of(read_file(source, roles), roles)


def read_file(source: Source, roles: TableRoles, optional: Collection[str] = ()) -> Table:
    """Read the main file. The columns of the `optional` roles may be absent."""
    return read_cases(roles.main_file(source), roles, optional)


def read_cases(file: Source, roles: TableRoles, optional: Collection[str]) -> Table:
    columns = roles.columns("label", "id", "group", "time", "weight", "random_flag", "score")
    return only_cases(read_whole(file, columns, optional, conventions=roles.conventions))


def panel_of(table: Table, roles: TableRoles) -> tuple[Panel, list[Table]]:
    if roles.id is None and roles.group is None and (stacked := imputation_column(table)):
        raise DataError(
            f"{table.origin} has several imputations of each case, numbered by {stacked!r}, so a "
            "model would be tested on cases that it trained on. Give the cases' --id."
        )
    wide = read_variables(usable_rows(table), roles, flags=True)
    table = wide.table
    values = wide.values
    labels = Labels(np.full(len(values), np.nan))
    if roles.label is not None:
        labels = learn_labels(table, roles)

    rows = rows_of(_ids(table), labels.targets, groups_of(table, values, labels.targets))
    rows = rows.assign(**sampling_columns(table))
    if roles.time is not None:
        rows["time"] = read_times(table, time_scale(table, roles.dates))
    for name in wide.subgroups:
        rows[SUBGROUP + name] = subgroups_of(table.raw(wide.roles[name], name), wide.layout)
    for name, variable in wide.read.items():
        if variable.bounds is not None:
            rows[CENSORED + name] = variable.bounds
    about_labels = {
        "positive": labels.positive,
        "classes": labels.classes,
        "label_codes": dict(table.labels.get("label", {})),
        "score": table.columns.get("score"),
    }
    return Panel(values, rows, wide.layout.model_copy(update=about_labels)), [table]


def read_alike(source: Source, layout: Layout, labelled: bool) -> Panel:
    """Read more rows by the types that a model stores."""
    names = [name for name in layout.sources if name not in layout.absent]
    table = read_whole(
        source,
        layout.columns(labelled),
        optional=["label", "group", "score"],
        expected=names,
        conventions=Conventions(width=layout.width),
    )
    if layout.score is not None and "score" not in table.columns:
        raise DataError(
            f"{table.origin} lacks the column {layout.score!r}. This model was fitted with "
            "--score, so it needs your own model's score for each row."
        )
    in_order = names == [str(position + 1) for position in range(table.width or 0)]
    if isinstance(source, np.ndarray) and table.width and not (layout.width or in_order):
        more = ", ..." if len(names) > 5 else ""
        raise DataError(
            "The model was fitted on columns with names, and an array has none. Give a frame "
            f"with the columns {', '.join(names[:5])}{more}."
        )
    return panel_alike(table, layout)


def panel_alike(table: Table, layout: Layout) -> Panel:
    """Read the variables of a table that was read whole, by the types that a model stores."""
    names = [name for name in layout.sources if name not in layout.absent]
    others = {level_key(name): role for name, role in table.others().items()}
    if absent := [name for name in names if level_key(name) not in others]:
        raise DataError(
            f"{table.origin} lacks {len(absent)} of the model's columns, such as {absent[0]!r}. "
            f"Add them, empty if they were not measured. {suggest(absent[0], table.others())}"
        )

    columns = [table.raw(others[level_key(name)], name) for name in names]
    read = variables.recall([c for c in columns if c.name not in layout.tags], table, layout)
    for column in columns:
        if column.name in layout.tags:
            flags = [v.name for v in layout.variables if layout.source_of(v) == column.name]
            sentinels = layout.sentinels(column.name)
            read |= flags_of(column, layout.tags[column.name], sentinels, flags)
    gaps = np.full(len(table.frame), np.nan)
    values = _as_rows([read.get(variable.name, gaps) for variable in layout.variables])
    rows = rows_of(_ids(table), known_targets(table, layout), units_of(table))
    if layout.score is not None:
        rows["score"] = table.numbers("score")
    return Panel(values, rows, layout)


def subgroups_of(column: RawColumn, layout: Layout) -> np.ndarray:
    """Name each row's subgroup: its category, its value or, among many values, its quartile."""
    sentinels = layout.sentinels(column.name)
    variable = next((v for v in layout.variables if v.name == column.name), None)
    if variable is None:  # it was dropped as a variable
        declared = Declared({column.name: sentinels}, decimal=layout.decimal)
        read = infer_columns([column], declared, "").columns[column.name]
    else:
        read = read_column(column, variable, sentinels, layout.decimal)
    if read.levels is not None:
        names = np.array([*read.levels, "missing"], object)
        return names[np.nan_to_num(read.values, nan=-1).astype(int)]

    numbers = pd.Series(read.values)
    if numbers.nunique() > 8:
        bands = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        texts = bands.transform("min").map("{:g}".format)
        texts += bands.transform("max").map(" to {:g}".format)
    else:
        texts = numbers.map({number: f"{number:g}" for number in numbers.unique()})
    return texts.mask(numbers.isna(), "missing").to_numpy(object)


def _ids(table: Table) -> np.ndarray:
    if "id" in table.columns:
        return np.asarray(table.ids("id"), object)
    return (table.frame.index + 1).astype(str).to_numpy(object)


def units_of(table: Table) -> pd.Series:
    """Return each row's group, or else its id. A row with a blank one, or neither, stands alone."""
    alone = pd.Series(table.frame.index.astype(str)).radd("row ")
    for role in "group", "id":
        if role in table.columns:
            ids = pd.Series(np.asarray(table.ids(role), object))
            return ids.mask(ids == "", alone)
    return alone


def groups_of(table: Table, values: np.ndarray, targets: np.ndarray) -> pd.Series:
    """Where nothing else says which rows belong together, exact copies do."""
    units = units_of(table)
    if table.columns.keys() & {"group", "id"}:
        return units
    cells = pd.DataFrame(values[:, 0], copy=False)
    # A few columns are enough to show that most tables have no copies.
    if not pd.util.hash_pandas_object(cells.iloc[:, :10], index=False).duplicated().any():
        return units
    content = pd.util.hash_pandas_object(cells.assign(y=targets), index=False)
    if content.duplicated().mean() > _MOST_COPIES:
        return units
    return units.groupby(content).transform("first")
