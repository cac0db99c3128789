"""A long table of events (id, time, variable, value) as a series for each id."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Source, Table, read_table
from unskew.io.measurements import level_key
from unskew.io.times import read_times
from unskew.tables.data.panel import SUBGROUP, Layout, Panel, TimeGrid, Variable, rows_of
from unskew.tables.readers import variables
from unskew.tables.readers.labels import known_targets, learn_labels
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.wide import as_subgroups

log = logging.getLogger(__name__)

_STEPS = 48
_MOST_CELLS = 1 << 29
_EVENT = "id", "time", "variable", "value"


def read(source: Source, roles: TableRoles, outcomes: Source | None) -> tuple[Panel, list[Table]]:
    if roles.variable is None or roles.label is None:
        raise ConfigError(
            "Events need --id, --time, --variable, --value and --label. Give them all."
        )
    about_ids = roles.columns("id", "label", "group")
    events = read_table(
        source, roles.columns(*_EVENT) | ({} if outcomes is not None else about_ids)
    )
    cases = events if outcomes is None else read_table(outcomes, about_ids)
    cases = cases.complete_in("id", "label")
    labels = learn_labels(cases, roles)
    rows = _cases(cases, labels.targets)
    events = events.complete_in("id", "time", "variable")
    unlabelled = _places(events, rows) < 0
    if unlabelled.all():
        raise DataError(f"No id of {events.origin} has an outcome. Check that the ids are alike.")
    events = events.without(unlabelled, "no outcome")

    times, dated = read_times(events, roles.dates)
    relative = dated or _is_a_calendar(times, _places(events, rows))
    events, times = _in_time(events, times, rows, relative, roles.until)
    found, place = _by_variable(events), _places(events, rows)
    names = {key: name for key, (name, _) in found.items()}
    dropped = variables.named(roles.drop, names, events.origin, "--drop")
    sentinels = variables.sentinels_by_name(roles, names, events.origin)
    categories = variables.named(roles.categories, names, events.origin, "--categories")
    lines = {name: at for name, at in found.values() if name not in dropped}
    columns = {name: _values(events, at) for name, at in lines.items()}
    decimal = roles.decimal or variables.mark_of(columns, events)
    read = variables.learn(columns, events, sentinels, categories, decimal)

    ends = pd.Series(times).groupby(place).max()
    grid = TimeGrid(
        columns={role: events.columns[role] for role in _EVENT[1:]},
        from_first_event=relative,
        dates=roles.dates,
        span=roles.until or max(float(ends.quantile(0.95, "higher")), 0) or 1,
        until=roles.until,
        steps=roles.steps or min(_STEPS, len(pd.unique(times))),
    )
    layout = Layout(
        variables=[Variable(name=name, levels=own.levels) for name, own in read.items()],
        id=events.columns["id"],
        label=cases.columns["label"],
        positive=labels.positive,
        classes=labels.classes,
        missing=sentinels,
        decimal=decimal if decimal == "comma" else roles.decimal,
        grid=grid,
    )
    for name in variables.named(roles.subgroups, names, events.origin, "--subgroups"):
        at = found[level_key(name)][1]
        first = _values(events, at).groupby(place[at]).first().reindex(range(len(rows)))
        rows[SUBGROUP + name] = as_subgroups(first, name, sentinels)
    values = _gridded(
        {n: own.values for n, own in read.items()}, lines, place, times, layout, len(rows)
    )
    return Panel(values, rows, layout), [events] + [cases] * (outcomes is not None)


def read_alike(source: Source, layout: Layout, labelled: bool) -> Panel:
    assert layout.grid
    wanted = layout.columns(labelled) | layout.grid.columns
    events = read_table(source, wanted, optional=["label"]).complete_in("id")
    ids = np.asarray(events.ids("id"), object)
    targets = pd.Series(known_targets(events, layout)).groupby(ids, sort=False).first()
    rows = rows_of(targets.index, targets.to_numpy())
    events = events.complete_in("time", "variable")
    times, _ = read_times(events, layout.grid.dates)
    events, times = _in_time(events, times, rows, layout.grid.from_first_event, layout.grid.until)
    found = _by_variable(events)
    lines = {
        v.name: found.pop(level_key(v.name))[1]
        for v in layout.variables
        if level_key(v.name) in found
    }
    if found:
        unknown = [name for name, _ in found.values()]
        log.warning("%s: the model does not use the variables %s.", events.origin, unknown[:20])
    read = variables.recall(
        {name: _values(events, at) for name, at in lines.items()}, events, layout
    )
    return Panel(
        _gridded(read, lines, _places(events, rows), times, layout, len(rows)), rows, layout
    )


def with_outcomes(panel: Panel, outcomes: Source) -> Panel:
    table = read_table(outcomes, panel.layout.columns(labelled=True))
    by_id = pd.Series(known_targets(table, panel.layout), np.asarray(table.ids("id"), object))
    targets = panel.rows["id"].map(by_id.groupby(level=0).first())
    return replace(panel, rows=panel.rows.assign(target=targets))


def _cases(table: Table, targets: np.ndarray) -> pd.DataFrame:
    cases = pd.DataFrame({"id": table.ids("id"), "target": targets})
    cases["group"] = table.ids("group" if "group" in table.columns else "id")
    cases = cases.drop_duplicates().astype({"id": object, "group": object})
    if (repeated := cases["id"].duplicated()).any():
        raise DataError(
            f"{table.origin} gives the id {cases['id'][repeated].iloc[0]!r} two outcomes or "
            "groups. Give each stay an id of its own, and its patient as --group."
        )
    groups = cases["group"].mask(cases["group"] == "", "id " + cases["id"])
    return rows_of(cases["id"], cases["target"].to_numpy(), groups)


def _places(events: Table, rows: pd.DataFrame) -> np.ndarray:
    ids = events.ids("id")
    return pd.Index(rows["id"]).get_indexer(ids.categories)[ids.codes]


def _is_a_calendar(times: np.ndarray, place: np.ndarray) -> bool:
    """Whether series begin further apart than they last, as with seconds since 1970."""
    by_id = pd.Series(times).groupby(place)
    starts, lengths = by_id.min(), by_id.max() - by_id.min()
    return bool(starts.abs().median() > lengths.quantile(0.9))


def _in_time(
    events: Table, times: np.ndarray, rows: pd.DataFrame, relative: bool, until: float | None
) -> tuple[Table, np.ndarray]:
    if relative:
        times = times - pd.Series(times).groupby(_places(events, rows)).transform("min").to_numpy()
    late = times > (until or np.inf)
    return events.without(late, "a time past --until"), times[~late]


def _by_variable(events: Table) -> dict[str, tuple[str, np.ndarray]]:
    """Each variable's name and lines, under its key. Case and spacing make no new variable."""
    names = events.ids("variable")
    keys, distinct = pd.factorize(names.categories.map(level_key), sort=True)
    lines = pd.Series(keys[names.codes]).groupby(keys[names.codes]).indices
    return {distinct[key]: (names[at[0]], at) for key, at in sorted(lines.items())}


def _values(events: Table, lines: np.ndarray) -> pd.Series:
    column = events.frame["value"].iloc[lines].reset_index(drop=True)
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def _gridded(
    values: Mapping[str, np.ndarray],
    lines: Mapping[str, np.ndarray],
    place: np.ndarray,
    times: np.ndarray,
    layout: Layout,
    rows: int,
) -> np.ndarray:
    assert layout.grid
    steps = layout.grid.steps
    if rows * steps * len(layout.variables) > _MOST_CELLS:
        raise DataError(
            f"{rows:,} series of {steps} steps and {len(layout.variables):,} variables are over "
            f"{_MOST_CELLS:,} cells. Give fewer --steps or variables, or read them in parts."
        )
    step = np.floor(times / layout.grid.span * steps + 1e-9).clip(0, steps - 1).astype(int)
    panel = np.full((rows * steps, len(layout.variables)), np.nan, np.float32)
    for column, variable in enumerate(layout.variables):
        if variable.name in values:
            known = ~np.isnan(values[variable.name])
            at, readings = lines[variable.name][known], values[variable.name][known]
            latest_first = np.argsort(times[at], kind="stable")[::-1]
            cells, last = np.unique((place[at] * steps + step[at])[latest_first], return_index=True)
            panel[cells, column] = readings[latest_first[last]]
    return panel.reshape(rows, steps, len(layout.variables))
