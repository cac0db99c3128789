"""Lay each person's visits side by side, and take their imputations back to the rows.

Each column at each visit then has its own regression on the other visits. So the imputation assumes
no shape over time, and no structure of the errors (van Buuren, 2018, chapter 11).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from unskew.tables.data.study import Bounds, Derivation, Skip, Study
from unskew.tables.formulas.expressions import Expression
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.chains.imputation_model import ImputationModel, build_imputation_model
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.chains.selection import Occasion
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.possible_values import possible_range
from unskew.tables.imputation.visits.schedule import Schedule


class WideStudy:
    """A study of visits, with a row for each person. `long` has a row for each visit."""

    def __init__(
        self, long: Study, schedule: Schedule, scales: Mapping[int, Scale], formula: Formula | None
    ) -> None:
        self.long = long
        self.schedule = schedule
        self.long_scales = scales
        self.formula = formula

        # Of columns with as many gaps, the first is imputed first: covariates, outcome, others.
        ranks = {}
        if formula is not None:
            ranks = {column: column in formula.outcome_variables for column in formula.variables}
        columns = sorted(range(len(long.names)), key=lambda column: ranks.get(column, 2))
        self.occasions = [Occasion(at, None) for at in columns if at not in schedule.repeated]
        for visit in range(len(schedule.times)):
            self.occasions += [Occasion(at, visit) for at in columns if at in schedule.repeated]

        self.positions: list[dict[int, int]] = [
            {
                source: at
                for at, (source, when) in enumerate(self.occasions)
                if when in (None, visit)
            }
            for visit in range(len(schedule.times))
        ]
        """For each visit, where this table has each column of the long one."""

    @cached_property
    def study(self) -> Study:
        long = self.long
        persons = long[self.schedule.rows[:, 0]]
        groups = persons.groups
        if groups is not None and groups.max() + 1 == len(persons):
            groups = None

        bounds: dict[int, Bounds] = {}
        limits = {}
        for at, occasion in enumerate(self.occasions):
            source = occasion.source
            rows = self._rows(occasion)
            if long.is_censored(source)[rows].any():
                limits[at] = long.limits[source][rows]
            if source in long.bounds or (source in self.long_scales and at not in limits):
                # What is possible goes by all visits, and not by what one of them happens to have.
                bounds[at] = possible_range(long, source, self.long_scales.get(source) == "count")

        skips: dict[tuple[int, int, float], Skip] = {}
        derivations = {}
        for positions in self.positions:
            for skip in long.skips:
                moved = replace(skip, column=positions[skip.column], gate=positions[skip.gate])
                skips[moved.column, moved.gate, moved.answer] = moved
            for column, derivation in long.derivations.items():
                rule = Expression("", derivation.sources, derivation.compute).moved(positions)
                derivations[positions[column]] = Derivation(rule.variables, rule)
        return Study(
            names=[long.names[source] for source, _ in self.occasions],
            levels=[long.levels[source] for source, _ in self.occasions],
            values=np.stack([long.values[o.source, self._rows(o)] for o in self.occasions]),
            skips=tuple(skips.values()),
            groups=groups,
            weights=persons.weights,
            ordered=frozenset(
                at for at, o in enumerate(self.occasions) if o.source in long.ordered
            ),
            bounds=bounds,
            limits=limits,
            derivations=derivations,
        )

    @cached_property
    def scales(self) -> dict[int, Scale]:
        scales: dict[int, Scale] = {}
        for at, (source, _) in enumerate(self.occasions):
            n_values = len(self.study.support[at])
            if source in self.long_scales and n_values:
                scales[at] = self.long_scales[source]
                if n_values == 1:
                    scales[at] = "categorical"  # which gives it no feature
        return scales

    @cached_property
    def formulas(self) -> list[Formula]:
        """The analysis at each visit whose outcome varies."""
        if self.formula is None:
            return []
        formulas = [self.formula.moved(positions) for positions in self.positions]
        support = self.study.support
        return [f for f in formulas if any(len(support[at]) > 1 for at in f.outcome_variables)]

    def model(self, shifts: Sequence[Shift]) -> ImputationModel:
        """Specify the imputation under shifts of the long table's columns."""
        moved = []
        for shift in shifts:
            is_shifted = shift.shifted_rows(self.long)
            for at, occasion in enumerate(self.occasions):
                if occasion.source == shift.column:
                    rows = is_shifted[self._rows(occasion)]
                    moved.append(replace(shift, column=at, subgroup=None, rows=rows))
        return build_imputation_model(self.study, self.scales, self.formulas, moved, self.occasions)

    def to_long(self, wide: Imputations) -> Imputations:
        """Put the imputed values in the rows of their visits."""
        long = self.long
        imputed: dict[int, np.ndarray] = {}
        parts: dict[int, list[int]] = {}
        for at, values in wide.imputed.items():
            source, visit = self.occasions[at]
            gaps = np.flatnonzero(long.gaps[source])
            if source not in imputed:
                imputed[source] = np.full((wide.n_imputations, len(gaps)), np.nan)
            parts.setdefault(source, []).append(at)

            rows = self.schedule.rows[self.study.gaps[at]]
            if visit is not None:
                rows = rows[:, [visit]]
            for visit_rows in rows.T:
                is_gap = long.gaps[source, visit_rows]
                imputed[source][:, np.searchsorted(gaps, visit_rows[is_gap])] = values[:, is_gap]

        traces = {}
        for source, columns in parts.items():
            n_gaps = self.study.gaps[columns].sum(1)
            traces[source] = np.average([wide.traces[at] for at in columns], 0, n_gaps)
        return Imputations(long, wide.n_imputations, imputed, traces)

    def _rows(self, occasion: Occasion) -> np.ndarray:
        """Return each person's row of the long table."""
        return self.schedule.rows[:, occasion.visit or 0]
