"""Set up the multiple imputation of a study once, to be run under any delta adjustments."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from unskew.errors import ConfigError
from unskew.progress import Progress
from unskew.results.analysis import Analysis, ImputationOptions
from unskew.tables.data.study import Study
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation import refusals
from unskew.tables.imputation.associations import select_auxiliaries
from unskew.tables.imputation.chains.imputation_model import build_imputation_model, choose_scales
from unskew.tables.imputation.chains.imputations import Imputations, run_chains
from unskew.tables.imputation.chains.shifts import Shift, parse_shift
from unskew.tables.imputation.design import Design
from unskew.tables.imputation.visits.reference import Reference
from unskew.tables.imputation.visits.schedule import Schedule, derive_exact_sums, exact_sum
from unskew.tables.imputation.visits.wide import WideStudy
from unskew.training.memory import require_host_memory

_MAX_AUXILIARIES = 25
"""Van Buuren's advice (Flexible Imputation of Missing Data): further variables add little."""
_BYTES_PER_VALUE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputer:
    """A study, with the options and the variables of its multiple imputation."""

    study: Study
    formula: Formula | None
    """The analysis model that the imputations must be compatible with, if there is one."""
    options: ImputationOptions
    scales: dict[int, Scale]
    """The columns that take part, and the scale that each is modelled on."""
    shifts: list[Shift]
    """The delta adjustments of --shift."""
    tipping_shifts: Sequence[Shift] = ()
    """The delta adjustments that --tipping varies, each with a delta of zero."""
    schedule: Schedule | None
    """The repeated visits, if the study has them."""
    reference: Reference | None
    required: frozenset[int] = frozenset()
    """Further columns that the analysis reads, such as those that it weights by."""

    @classmethod
    def for_all_columns(cls, design: Design, options: ImputationOptions) -> Self:
        """Set up the imputation of every column."""
        imputer = cls._set_up(design, options, tipping=())
        imputer._require_support(set(imputer.scales) | imputer.study.limits.keys())
        return imputer

    @classmethod
    def for_analysis(cls, design: Design, analysis: Analysis, required: Collection[int]) -> Self:
        """Set up the imputation of the analysis's variables, and of the best auxiliary ones."""
        return cls._set_up(design, analysis, analysis.tipping).narrowed_to(required)

    def narrowed_to(self, required: Collection[int]) -> Self:
        """Keep these columns, the analysis's own, and the best auxiliary ones."""
        imputer = replace(self, required=frozenset(required))
        study = imputer.study
        imputer._require_support(imputer.analysis_variables)

        columns = imputer.analysis_variables | {skip.gate for skip in study.skips}
        columns |= {
            column
            for column in select_auxiliaries(study, columns, _MAX_AUXILIARIES)
            if refusals.is_usable_auxiliary(study, imputer.scales, imputer.schedule, column)
        }
        scales = {column: scale for column, scale in imputer.scales.items() if column in columns}
        return replace(imputer, scales=scales)

    @classmethod
    def _set_up(cls, design: Design, options: ImputationOptions, tipping: Sequence[str]) -> Self:
        study, formula, schedule = design
        scales = choose_scales(study, formula)
        shifts = [parse_shift(name, delta, study, scales) for name, delta in options.shift]
        varied = [parse_shift(name, 0, study, scales, "--tipping") for name in tipping]
        _require_distinct(shifts + varied)
        if formula is not None:
            for shift in shifts + varied:
                _require_reach(shift, study, formula)

        if schedule is not None:
            shifts = [_after_dropout(shift, study, schedule) for shift in shifts]
            varied = [_after_dropout(shift, study, schedule) for shift in varied]
            kept = {shift.column for shift in shifts + varied}
            if formula is not None:
                kept.update(formula.variables)
            study = derive_exact_sums(study, schedule, kept)
            scales = choose_scales(study, formula)
        reference = None
        if options.reference is not None:
            reference = Reference.parse(options.reference, study, schedule, scales, formula)
        return cls(
            study=study,
            formula=formula,
            options=options,
            scales=scales,
            shifts=shifts,
            tipping_shifts=varied,
            schedule=schedule,
            reference=reference,
        )

    def _require_support(self, columns: set[int]) -> None:
        refusals.require_drawable_limits(self.study, self.scales, columns)
        if self.formula is not None:
            has_visits = self.schedule is not None
            refusals.require_supported_model(self.study, self.formula, self.scales, has_visits)
        if self.schedule is not None:
            refusals.require_attendance(self.study, self.schedule, columns)

    @property
    def analysis_variables(self) -> set[int]:
        """The columns that are required, or that the formula, a shift or the reference names."""
        columns = set(self.required)
        for shift in [*self.shifts, *self.tipping_shifts]:
            columns.add(shift.column)
            if shift.subgroup is not None:
                columns.add(shift.subgroup.column)
        if self.formula is not None:
            columns.update(self.formula.variables)
        if self.reference is not None:
            columns.add(self.reference.column)
        return columns

    @property
    def bytes_needed(self) -> int:
        """The memory for the imputed values. The observed ones are stored only once."""
        n_missing = int(self.study.gaps[list(self.scales)].sum())
        return _BYTES_PER_VALUE * self.options.draws * n_missing

    def impute(self, shifts: Sequence[Shift], progress: Progress) -> Imputations:
        """Generate the imputations under these delta adjustments."""
        job = f"Imputing {self.options.draws:,} times"
        require_host_memory(self.bytes_needed, job, "Lower --draws.")
        if self.schedule is None:
            formulas = [formula for formula in [self.formula] if formula is not None]
            model = partial(build_imputation_model, self.study, self.scales, formulas, shifts)
            return replace(run_chains(model, self.options, progress), study=self.study)

        wide = WideStudy(self.study, self.schedule, self.scales, self.formula)
        jump = None
        if self.reference is not None:
            jump = partial(self.reference.jump, wide)
        return wide.to_long(run_chains(partial(wide.model, shifts), self.options, progress, jump))


def _after_dropout(shift: Shift, study: Study, schedule: Schedule) -> Shift:
    """Confine the shift of a repeated column to the visits after a person's last value of it."""
    if shift.column not in schedule.repeated:
        return shift
    shift = replace(shift, rows=schedule.after_dropout(study, shift.column), after_dropout=True)
    if not shift.shifted_rows(study).any():
        raise ConfigError(
            f"With repeated visits a shift acts after dropout, and {shift.name!r} has no dropout."
        )
    return shift


def _require_reach(shift: Shift, study: Study, formula: Formula) -> None:
    """A score that the formula has only as its change would be shifted to almost no effect."""
    is_a_source = any(shift.column in rule.sources for rule in study.derivations.values())
    if shift.column in formula.variables or is_a_source or study.levels[shift.column] is not None:
        return
    numbers = [column for column in formula.variables if study.levels[column] is None]
    is_complete = ~np.isnan(study.values[[shift.column, *numbers]]).any(0)
    if rule := exact_sum(study.values[:, is_complete], shift.column, numbers):
        raise ConfigError(
            f"{study.names[shift.column]!r} follows exactly from the formula's "
            f"{study.format_columns(sorted(rule.sources))}, which its shift would not move. Shift "
            "the formula's column, or state the rule with --derive."
        )


def _require_distinct(shifts: Sequence[Shift]) -> None:
    keys = [(shift.column, shift.level, shift.subgroup) for shift in shifts]
    for shift, key in zip(shifts, keys, strict=True):
        if keys.count(key) > 1:
            raise ConfigError(
                f"{shift.name!r} is shifted twice. Name it once, in --shift or --tipping."
            )
