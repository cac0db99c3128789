"""The targets of imputation: incomplete columns, with their donors and their plausible values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from unskew.tables.data.study import Bounds, Study
from unskew.tables.formulas.factors import Scale
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.possible_values import is_rating_scale, possible_range

_MAX_DISCRETE_VALUES = 20
"""A column with no more distinct values is taken for a bounded scale."""
_MAX_SHARE_AT_OPEN_END = 0.005
"""If more of the rows have the lowest or the highest value, it is taken for a floor or ceiling."""
_MAX_WEIGHT_CLASSES = 10
_MIN_DONORS_PER_CLASS = 50
_IMPOSSIBLE_LOGIT = -1e9


class Tails(NamedTuple):
    """A flag for each end of a column's observed range."""

    lower: bool
    upper: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """An incomplete column that the chains impute."""

    column: int
    missing_rows: np.ndarray
    donors: np.ndarray
    """The observed rows that its model is fitted to."""
    support: np.ndarray
    """The donors' distinct values, in order."""
    scale: Scale
    unbounded: Tails
    """Whether values may lie past each end of the support, unlike those of a top-coded column."""
    bounds: Bounds
    is_integer: bool
    is_discrete: bool
    """Whether even a shifted value must be whole, as a rating or a count must."""
    is_ordered: bool
    shift_feeds_back: bool
    """Whether other columns are imputed given the shifted values."""
    delta: np.ndarray | None
    """What is added to each imputed value or, as missing rows × levels, to the log odds."""
    classes: list[tuple[np.ndarray, np.ndarray]]
    """The donors, and the positions among the missing rows, that are matched with each other."""
    logit_mask: np.ndarray | float
    """Missing rows × levels: rules out a level that would skip a question that the row answered."""
    cluster_rows: np.ndarray | None
    """For a cluster-level variable, the row that each missing row copies its value from."""

    def to_model_scale(self, values: np.ndarray) -> np.ndarray:
        """Transform values to the scale of the column's linear model."""
        if self.scale == "log":
            return np.log(values)
        return values

    def to_plausible(self, draws: np.ndarray, extrapolate: Tails) -> np.ndarray:
        """Turn draws on the model's scale into the nearest observed values.

        A draw stays outside the observed range if that end is unbounded, and `extrapolate` is set.
        """
        if self.scale == "log":
            draws = np.exp(draws)
        nearest = self.support[np.searchsorted(self._midpoints, draws)]
        below = (draws < self.support[0]) & (extrapolate.lower and self.unbounded.lower)
        above = (draws > self.support[-1]) & (extrapolate.upper and self.unbounded.upper)
        if self.is_integer:
            draws = draws.round()
        return np.where(below | above, draws.clip(*self.bounds), nearest)

    def add_delta(
        self, values: np.ndarray, random: Generator, jump: np.ndarray | None = None
    ) -> np.ndarray:
        """Add any delta adjustment and any `jump` to a numeric column's imputed values."""
        deltas = [delta for delta in (self.delta, jump) if delta is not None]
        if not deltas:
            return values
        shifted = values + sum(deltas)
        if self.is_discrete or (self.is_integer and jump is not None):
            shifted = np.floor(shifted + random.random(len(values)))  # which keeps the mean
        return np.where(sum(deltas) == 0, values, shifted.clip(*self.bounds))

    @cached_property
    def _midpoints(self) -> np.ndarray:
        return (self.support[1:] + self.support[:-1]) / 2


def build_target(study: Study, column: int, scale: Scale, shifts: Sequence[Shift]) -> Target:
    """Describe one incomplete column, under those of the `shifts` that name it."""
    missing_rows = np.flatnonzero(study.gaps[column])
    donors = study.observed_rows(column)
    support, counts = np.unique(study.values[column, donors], return_counts=True)

    unbounded = Tails(lower=False, upper=False)
    if len(support) > _MAX_DISCRETE_VALUES:
        max_count = max(2, _MAX_SHARE_AT_OPEN_END * len(donors))
        unbounded = Tails(lower=counts[0] <= max_count, upper=counts[-1] <= max_count)

    cluster_rows = None
    if study.groups is not None and is_cluster_level(study, column):
        # One row represents each cluster. Donors are written last, so that an observed row wins.
        representative = np.zeros(len(study), int)
        representative[study.groups[missing_rows]] = missing_rows
        representative[study.groups[donors]] = donors
        cluster_rows = representative[study.groups[missing_rows]]
        donors = np.unique(representative[study.groups[donors]])

    bounds = possible_range(study, column, is_count=scale == "count")
    if scale == "log" and bounds.low <= 0:
        bounds = bounds._replace(low=support[0] / 2)
    is_integer = bool(np.all(support % 1 == 0))
    return Target(
        column=column,
        missing_rows=missing_rows,
        donors=donors,
        support=support,
        scale=scale,
        unbounded=unbounded,
        bounds=bounds,
        is_integer=is_integer,
        is_discrete=is_integer and (scale == "count" or is_rating_scale(study, column)),
        is_ordered=column in study.ordered,
        shift_feeds_back=not any(s.after_dropout for s in shifts if s.column == column),
        delta=_total_delta(study, column, missing_rows, support, shifts),
        classes=_matching_classes(study, donors, missing_rows),
        logit_mask=_logit_mask(study, column, missing_rows, support),
        cluster_rows=cluster_rows,
    )


def is_cluster_level(study: Study, column: int) -> bool:
    """Test whether a column is constant within clusters, as a patient's year of birth is."""
    assert study.groups is not None
    observed = ~np.isnan(study.values[column])
    groups = study.groups[observed]
    values = study.values[column, observed]
    value_by_group = np.zeros(len(study))
    value_by_group[groups] = values
    is_constant = np.all(value_by_group[groups] == values)

    # With few repeated rows, or one dominant value, the rows could agree by chance.
    n_repeats = len(groups) - len(np.unique(groups))
    _, counts = np.unique(values, return_counts=True)
    modal_share = counts.max(initial=0) / max(len(values), 1)
    return bool(is_constant and modal_share**n_repeats < 1e-3)


def _matching_classes(
    study: Study, donors: np.ndarray, missing_rows: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the rows by survey weight, since strata may differ in spread as well as in mean."""
    classes = np.zeros(len(study), int)
    if study.weights is not None:
        weights = np.sort(study.weights[donors])
        size = max(_MIN_DONORS_PER_CLASS, len(donors) // _MAX_WEIGHT_CLASSES)
        start = 0
        # A class ends with all donors of its last weight, and leaves enough for another.
        while start + size < len(weights):
            start = int(np.searchsorted(weights, weights[start + size - 1], "right"))
            if len(weights) - start >= size:
                classes += study.weights >= weights[start]
    return [
        (donors[classes[donors] == index], np.flatnonzero(classes[missing_rows] == index))
        for index in np.unique(classes[missing_rows])
    ]


def _total_delta(
    study: Study, column: int, rows: np.ndarray, support: np.ndarray, shifts: Sequence[Shift]
) -> np.ndarray | None:
    deltas = []
    for shift in shifts:
        if shift.column != column or not shift.delta:
            continue
        delta = shift.delta * shift.shifted_rows(study)[rows]
        if shift.is_ordinal:
            delta = np.outer(delta, np.arange(len(support)))
        if shift.level is not None:
            delta = np.outer(delta, support == shift.level)
        deltas.append(delta)
    if not deltas:
        return None
    return np.sum(deltas, 0)


def _logit_mask(
    study: Study, column: int, rows: np.ndarray, support: np.ndarray
) -> np.ndarray | float:
    mask: np.ndarray | float = 0.0
    for skip in study.skips:
        if skip.gate != column:
            continue
        answers = study.values[skip.column, rows]
        answered = ~np.isnan(answers) & (answers != skip.implied)
        mask = mask + np.where(answered[:, None] & (support == skip.answer), _IMPOSSIBLE_LOGIT, 0)
    return mask
