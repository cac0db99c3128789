"""Give every person a row at every visit, so that a missed visit is a gap like any other."""

import re
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import DataError
from unskew.tables.data.study import ColumnValues, Derivation, Study
from unskew.tables.imputation.possible_values import with_derivation

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_BASELINE = re.compile(r"base|screen|pre|before|enrol", re.I)
_EXACT = 1e-7
"""A residual this small, in standard deviations, is rounding."""
_MIN_ROWS_PER_SOURCE = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Schedule:
    """Where each person's visits lie among a study's rows."""

    column: int
    """The one that names the visit."""
    times: np.ndarray
    """Its values, from the first visit to the last."""
    is_in_order: bool
    """False if the visits are words whose order nothing shows."""
    rows: np.ndarray
    """Persons × visits."""
    n_given: int
    """The number of rows that the user gave. Those of missed visits follow them."""
    repeated: frozenset[int]
    """The columns that vary among a person's visits."""

    def after_dropout(self, study: Study, column: int) -> np.ndarray:
        """Mark the rows after the last at which their person has a value of the column."""
        if not self.is_in_order:
            name = study.names[self.column]
            raise DataError(
                f"Dropout needs the visits' order. Give it, as in --bounds '{name}=first<second'."
            )
        is_seen = (~np.isnan(study.values[column]) | study.is_censored(column))[self.rows]
        is_after = np.zeros(len(study), np.bool_)
        is_after[self.rows] = np.cumsum(is_seen[:, ::-1], 1)[:, ::-1] == 0
        return is_after & study.gaps[column]


def complete_schedule(study: Study, column: int) -> tuple[Study, Schedule]:
    """Add the rows of missed visits, and fill every cell that its person or its visit decides."""
    assert study.persons is not None
    times, is_in_order = _times_in_order(study, column)
    ranks = np.argsort(times)[np.searchsorted(np.sort(times), study.values[column])]
    rows = np.full((study.persons.max() + 1, len(times)), -1)
    rows[study.persons, ranks] = np.arange(len(study))
    _require_one_per_person(study, rows)

    n_given = len(study)
    persons, visits = np.nonzero(rows < 0)
    # A new row starts as a copy of one of its person's, for the cluster and the weight.
    study = study[np.r_[np.arange(n_given), rows.max(1)[persons]]]
    rows[persons, visits] = np.arange(n_given, len(study))
    values = study.values.copy()
    values[:, n_given:] = np.nan
    values[column, n_given:] = times[visits]
    limits = {at: ends.copy() for at, ends in study.limits.items()}
    for ends in limits.values():
        ends[n_given:] = -np.inf, np.inf

    repeated = set()
    for at in range(len(study.names)):
        grid = values[at, rows]
        if at in limits:
            if not _is_personal_with_limits(grid, limits[at], rows):
                repeated.add(at)
                continue
        elif not _is_constant(grid, 1):
            repeated.add(at)
            values[at, rows] = _with_known_cells(grid, times, study.levels[at] is None)
            continue
        values[at, rows] = np.fmax.reduce(grid, 1, keepdims=True)
    for at, derivation in study.derivations.items():
        if derivation.sources & repeated:
            repeated.add(at)

    values = study.with_derived(study.with_skips_applied(values))
    schedule = Schedule(
        column=column,
        times=times,
        is_in_order=is_in_order,
        rows=rows,
        n_given=n_given,
        repeated=frozenset(repeated),
    )
    return replace(study, values=values, limits=limits), schedule


def derive_exact_sums(study: Study, schedule: Schedule, kept: set[int]) -> Study:
    """Make passive each repeated column that is a linear function of others, and adds nothing.

    A score beside its baseline and its change is one. As a predictor it would pin the others to
    their starting values. The columns in `kept` are never made passive.
    """
    gates = {column for skip in study.skips for column in (skip.gate, skip.column)}
    special = gates | study.derivations.keys() | study.limits.keys()
    numbers = [
        column
        for column, support in enumerate(study.support)
        if study.levels[column] is None and len(support) > 2 and column not in special
    ]
    sources = {source for rule in study.derivations.values() for source in rule.sources}
    candidates = [
        column
        for column in numbers
        if column in schedule.repeated - kept - sources and study.gaps[column].any()
    ]
    free = [column for column in numbers if column not in candidates]
    for column in candidates:
        observed = study.observed_rows(column)
        inputs = [other for other in free if not np.isnan(study.values[other, observed]).any()]
        if derivation := exact_sum(study.values[:, observed], column, inputs):
            study = with_derivation(study, column, derivation)
        else:
            free.append(column)
    return study


def exact_sum(values: np.ndarray, column: int, inputs: list[int]) -> Derivation | None:
    """Return the rule by which a column is a linear function of `inputs`, if it is one."""
    if not inputs or values.shape[1] < _MIN_ROWS_PER_SOURCE * len(inputs):
        return None
    y = values[column]
    x = np.c_[values[inputs].T, np.ones(len(y))]
    beta = np.linalg.lstsq(x, y)[0]
    if np.abs(y - x @ beta).max() > _EXACT * y.std():
        return None
    slopes = {
        source: slope
        for source, slope in zip(inputs, beta, strict=False)
        if abs(slope) * values[source].std() > _EXACT * y.std()
    }

    def compute(completed: ColumnValues) -> np.ndarray:
        total = beta[-1] + sum(slope * completed[source] for source, slope in slopes.items())
        return np.round(total, 9)

    return Derivation(frozenset(slopes), compute)


def _is_constant(grid: np.ndarray, axis: int, tolerance: float = 0) -> bool:
    """Test whether the observed cells of persons × visits agree along an axis."""
    return not np.any(np.fmax.reduce(grid, axis) - np.fmin.reduce(grid, axis) > tolerance)


def _is_personal_with_limits(grid: np.ndarray, limits: np.ndarray, rows: np.ndarray) -> bool:
    """Test whether a censored column is constant in persons. If so, give all rows their limits."""
    ends = np.where(np.isfinite(limits), limits, np.nan)[rows]
    cells = np.concatenate([ends, grid[..., None]], 2)
    if not _is_constant(cells, 1) or np.any((~np.isnan(cells)).any(1).sum(1) > 1):
        return False
    limits[rows, 0] = limits[rows, 0].max(1, keepdims=True)
    limits[rows, 1] = limits[rows, 1].min(1, keepdims=True)
    return True


def _with_known_cells(grid: np.ndarray, times: np.ndarray, is_number: bool) -> np.ndarray:
    """Fill a column that the visit decides, as the week, or that keeps pace with it, as age."""
    if _is_constant(grid, 0):
        return np.broadcast_to(np.fmax.reduce(grid, 0), grid.shape)
    rates = (np.diff(grid) / np.diff(times)).ravel()
    rates = rates[~np.isnan(rates)]
    if not is_number or not len(rates):
        return grid
    trend = np.median(rates) * times
    if not _is_constant(grid - trend, 1, _EXACT * np.nanstd(grid)):
        return grid
    return np.where(np.isnan(grid), np.fmax.reduce(grid - trend, 1, keepdims=True) + trend, grid)


def _times_in_order(study: Study, column: int) -> tuple[np.ndarray, bool]:
    """Return the visits' values from first to last, and whether that order is known."""
    times = study.support[column]
    if study.levels[column] is None or column in study.ordered:
        return times, True

    # Words go by their numbers, so that "week 2" comes before "week 10".
    labels = [study.format_value(column, time) for time in times]
    numbers = []
    units = set()
    for label in labels:
        if number := _NUMBER.search(label):
            numbers.append(float(number[0]))
            units.add(_NUMBER.sub("", label).casefold().rstrip("s"))
        elif _BASELINE.match(label):
            numbers.append(-np.inf)
    if len(set(numbers)) == len(labels) and len(units) == 1:
        return times[np.argsort(numbers)], True

    # Or else by the rows' order, if all persons agree on it and it is not that of the alphabet.
    assert study.persons is not None
    rows = np.argsort(study.persons, kind="stable")
    visits = np.searchsorted(times, study.values[column, rows])
    is_same_person = np.diff(study.persons[rows]) == 0
    earlier = visits[:-1][is_same_person]
    later = visits[1:][is_same_person]
    depth = np.zeros(len(times), int)
    for _ in times:
        np.maximum.at(depth, later, depth[earlier] + 1)
    if sorted(depth) == list(range(len(times))):
        return times[np.argsort(depth)], bool(np.any(np.diff(depth) < 0))
    return times, False


def _require_one_per_person(study: Study, rows: np.ndarray) -> None:
    """Refuse weights that change between visits, if a missed visit would need one."""
    if study.weights is None or np.all(rows >= 0):
        return
    if not _is_constant(np.where(rows >= 0, study.weights[rows], np.nan), 1):
        raise DataError(
            "A missed visit has no weight, since --weight changes between a person's visits. Give "
            "each person one weight. If the weights allow for dropout already, give --time 'none'."
        )
