"""A long table of events (id, time, variable, value) as a series for each id."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Conventions, Source, Table, read_table
from unskew.io.cells import is_gap
from unskew.io.ids import places_in
from unskew.io.non_cases import only_cases
from unskew.io.raw_column import RawColumn
from unskew.io.times import TimeScale, read_times, time_scale
from unskew.tables.data.panel import COUNT, SUBGROUP, Layout, Panel, TimeGrid, Variable, rows_of
from unskew.tables.readers import meds, timeline, variables
from unskew.tables.readers.labels import known_targets, learn_labels
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.stream import Stream, key_of
from unskew.tables.readers.wide import subgroups_of

logger = logging.getLogger(__name__)

_STEPS = 48
_MOST_COUNTED = 200
_FEWEST_TO_TELL = 20
_EVENT = "id", "time", "variable", "value"
_UNITS = {f"unit {header}": header for header in ("unit", "units", "valueuom")}
_OPTIONAL = "value", "text", "start", *meds.PREDICTION_TIME, *_UNITS


def read(source: Source, roles: TableRoles, outcomes: Source | None) -> tuple[Panel, list[Table]]:
    if roles.variable is None or roles.label is None:
        raise ConfigError(
            "Events need --id, --time, --variable, --value and --label. Give them all."
        )
    events, cases = _tables(source, roles, outcomes)
    labels = learn_labels(cases, roles)
    scale = time_scale(events, roles.dates)
    rows = _cases(cases, labels.targets, scale)
    stream = Stream.of(events, rows, scale)
    _require_events_for_most(stream, len(rows), cases.origin)
    names = stream.names
    dropped = variables.named(roles.drop, names, events.origin, "--drop")
    label = cases.columns["label"]
    declared = variables.declared_by(roles, names, events.origin, [label])

    grid = stream.grid(roles.start, roles.until, rows)
    stream = stream.placed(grid, rows)
    if not (grid.to_prediction_time or grid.until):
        _require_a_common_end(stream)
    used = [name for key, name in names.items() if name not in dropped and key != meds.DEATH]
    _require_one_unit_each(stream, used)
    columns = [stream.column(name, grid) for name in used if stream.has_values(name, grid)]
    read, decimal = variables.learn(columns, events, declared)
    counted = _counted(stream, used, read)
    variables.require_some([*read, *counted], events)
    times = stream.line.times[stream.line.times >= (0 if grid.from_first_event else -np.inf)]
    length = float(np.nan_to_num(stream.line.lengths().quantile(0.95, "higher")))
    steps = {
        "span": roles.until or max(length, 0) or 1.0,
        "steps": roles.steps or max(1, min(_STEPS, len(pd.unique(times)))),
        "counted": counted,
        "columns": stream.columns(list(read)),
    }
    measured = [measurements.variable for measurements in read.values()]
    layout = Layout(
        variables=[*measured, *(Variable(name=name) for name in counted)],
        id=events.columns["id"],
        label=label,
        label_codes=dict(cases.labels.get("label", {})),
        positive=labels.positive,
        classes=labels.classes,
        missing=dict(declared.missing),
        decimal=decimal,
        grid=grid.model_copy(update=steps),
        width=events.width,
    )
    if meds.DEATH in names:
        logger.warning("%s is no variable, since it would give an outcome away.", names[meds.DEATH])
    for name in variables.named(roles.subgroups, names, events.origin, "--subgroups"):
        firsts = RawColumn(name, events.origin, stream.firsts(name, grid, len(rows)))
        rows[SUBGROUP + name] = subgroups_of(firsts, layout)
    if (tests := meds.held_out(source, rows["id"])) is not None:
        rows["tests"] = tests
    readings = {name: measurements.values for name, measurements in read.items()}
    values, n_used = _gridded(stream, readings, layout, len(rows))
    tables = [replace(stream.accounted, merged=len(stream.accounted.frame) - n_used)]
    if outcomes is not None:
        tables.append(cases)
    return Panel(values, rows.drop(columns="end"), layout), tables


def _require_events_for_most(stream: Stream, n_cases: int, origin: str) -> None:
    without_events = n_cases - len(np.unique(stream.line.cases))
    if n_cases >= _FEWEST_TO_TELL and without_events > n_cases / 2:
        raise DataError(
            f"{without_events:,} of the {n_cases:,} cases in {origin} have no event. Give all of "
            "the events, or only their outcomes."
        )


def _require_one_unit_each(stream: Stream, names: list[str]) -> None:
    for role in _UNITS.keys() & stream.table.columns.keys():
        column = stream.table.raw(role).distinct
        keys = [text.casefold().replace(" ", "") for text in column.texts]
        for name in names:
            used = np.unique(column.codes[stream.line_of(name).events])
            units = {keys[code] for code in used[used >= 0] if not is_gap(keys[code])}
            if len(units) > 1:
                raise DataError(
                    f"{stream.table.origin}: {name!r} is in {' and '.join(sorted(units)[:3])}. "
                    f"Convert it to one unit, or give --drop {name!r}."
                )


def _require_a_common_end(stream: Stream) -> None:
    """Series that were cut at one time of prediction end alike. Whole stays do not."""
    lengths = stream.line.lengths()
    if len(lengths) < _FEWEST_TO_TELL:
        return
    short, long = lengths.quantile([0.25, 0.9])
    if short < long / 2:
        unit = " hours" if stream.scale.dated else ""
        raise DataError(
            f"The series in {stream.table.origin} last from {lengths.min():g} to "
            f"{lengths.max():g}{unit}, and nothing says when the label is predicted. Later events "
            "would give it away. Give --until TIME, or a column prediction_time beside the labels."
        )


def _require_trainings_end(stream: Stream, grid: TimeGrid) -> None:
    """Where no time of prediction was stated, later events would join the last step."""
    lengths = stream.line.lengths()
    if len(lengths) >= _FEWEST_TO_TELL and lengths.quantile(0.75) > 1.5 * grid.span:
        raise DataError(
            f"The series in {stream.table.origin} last up to {lengths.max():g}, and the model's "
            f"ended near {grid.span:g}. Later events would give the label away, so leave them out."
        )


def read_alike(
    source: Source, layout: Layout, labelled: bool, outcomes: Source | None = None
) -> Panel:
    grid = layout.grid
    assert grid
    conventions = Conventions(width=layout.width)
    wanted = layout.columns(labelled and outcomes is None) | grid.columns
    ending = meds.PREDICTION_TIME if grid.to_prediction_time else {}
    events = read_table(source, wanted | ending, ["label", "text", *ending], conventions)
    cases = events = events.complete_in("id")
    if outcomes is not None:
        cases = read_table(outcomes, layout.columns(True) | ending, ending).complete_in("id")
    if not ending.keys() <= cases.columns.keys():
        if "label" in cases.columns:
            raise DataError(
                f"The model learnt from events up to each prediction_time, and {cases.origin} has "
                "labels with no such column. Later events would give them away, so add it."
            )
        logger.warning(
            "The model learnt from events up to each prediction_time, and these have no such "
            "column. All of them are used, so leave out any that came later."
        )
    scale = grid.scale
    rows = _cases(cases, known_targets(cases, layout), scale, strict=False)
    if outcomes is not None:
        rows = rows[places_in(events.ids("id").categories, pd.Index(rows["id"])) >= 0]
    stream = Stream.of(events, rows, scale, grid).placed(grid, rows)
    if "label" in cases.columns and not (grid.to_prediction_time or grid.until):
        _require_trainings_end(stream, grid)
    known = set(map(key_of, layout.sources))
    if unknown := [name for key, name in stream.names.items() if key not in known | {meds.DEATH}]:
        logger.warning("%s: the model does not use the variables %s.", events.origin, unknown[:20])
    measured = (v.name for v in layout.variables if v.name not in (*grid.counted, *layout.absent))
    columns = [stream.column(name, grid) for name in measured if key_of(name) in stream.names]
    values, _ = _gridded(stream, variables.recall(columns, events, layout), layout, len(rows))
    return Panel(values, rows.drop(columns="end").reset_index(drop=True), layout)


def _tables(source: Source, roles: TableRoles, outcomes: Source | None) -> tuple[Table, Table]:
    """The events, and the table that has the labels."""
    about_ids = roles.columns("id", "label", "group") | meds.PREDICTION_TIME
    wanted = roles.columns(*_EVENT, "start") | meds.text_column(roles.value)
    taken = {str(column).casefold() for column in (wanted | about_ids).values()}
    wanted |= {role: header for role, header in _UNITS.items() if header not in taken}
    optional = set(_OPTIONAL) - (set() if "text" in wanted else {"value"})
    if outcomes is None:
        wanted |= about_ids
    events = cases = read_table(roles.main_file(source), wanted, optional, roles.conventions)
    if outcomes is not None:
        outcomes = roles.side_file(outcomes)
        cases = only_cases(read_table(outcomes, about_ids, optional, roles.conventions))
    if roles.value is None:
        logger.warning("With no --value, each variable's events are only counted.")
    return events, cases.complete_in("id", "label", *meds.PREDICTION_TIME)


def _cases(
    table: Table,
    targets: np.ndarray,
    scale: TimeScale,
    strict: bool = True,
) -> pd.DataFrame:
    """A case for each id or, where labels have a prediction time, for each of those."""
    cases = pd.DataFrame({"id": table.ids("id"), "target": targets, "end": np.nan})
    cases["group"] = table.ids("group" if "group" in table.columns else "id")
    for role in meds.PREDICTION_TIME.keys() & table.columns.keys():
        cases["end"] = read_times(table, scale, role)
    cases = cases.drop_duplicates().astype({"id": object, "group": object})
    if not strict:
        cases = cases.groupby(["id", "end"], sort=False, dropna=False).first().reset_index()
    if (repeated := cases.duplicated(["id", "end"])).any():
        raise DataError(
            f"{table.origin} gives the id {cases['id'][repeated].iloc[0]!r} two outcomes or "
            "groups. Give each stay an id of its own, and its patient as --group."
        )
    groups = cases["group"].mask(cases["group"] == "", "id " + cases["id"])
    rows = rows_of(cases["id"], cases["target"].to_numpy(), groups)
    return rows.assign(end=cases["end"].to_numpy())


def _counted(stream: Stream, names: list[str], read: Mapping[str, object]) -> list[str]:
    """The variables that count events with no value, such as diagnoses."""
    chosen = {}
    for name in names:
        if name not in read or stream.often_lacks_a_value(name):
            counter = name + COUNT if name in read else name
            chosen[counter] = len(np.unique(stream.line_of(name).cases))
    commonest = sorted(chosen, key=chosen.__getitem__, reverse=True)[:_MOST_COUNTED]
    kept = {name for name in commonest if chosen[name]}
    if len(chosen) > _MOST_COUNTED:
        logger.warning(
            "%s has %d variables with no value. The %d that most ids have are counted.",
            *(stream.table.origin, len(chosen), _MOST_COUNTED),
        )
    return [name for name in chosen if name in kept]


def _gridded(
    stream: Stream, values: Mapping[str, np.ndarray], layout: Layout, cases: int
) -> tuple[np.ndarray, int]:
    """The panel, and how many events went into it."""
    grid = layout.grid
    assert grid
    panel = timeline.empty_panel(cases, grid.steps, len(layout.variables))
    used = np.zeros(len(stream.table.frame), np.bool_)
    for course, variable in zip(np.moveaxis(panel, 2, 0), layout.variables, strict=True):
        name = layout.source_of(variable)
        if name in layout.absent:
            continue
        line = stream.line_of(name)
        if variable.name in grid.counted:
            steps = 1 if name in grid.static else grid.steps
            course[:, :steps] = timeline.counts_so_far(line, grid, cases)[:, :steps]
            used[line.events] = True
        elif name in values:
            used[timeline.last_readings(line, values[name], grid, course)] = True
    # Of an id with no known event, nothing is known: not even that its counts are zero.
    panel[np.bincount(stream.line.cases, used[stream.line.events], cases) == 0] = np.nan
    return panel, int(used.sum())
