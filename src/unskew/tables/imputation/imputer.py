"""Set up the multiple imputation of a study once, to be run under any delta adjustments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from unskew.errors import ConfigError
from unskew.progress import Progress
from unskew.results.analysis import Analysis, ImputationOptions
from unskew.tables.data.study import Study
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.associations import select_auxiliaries
from unskew.tables.imputation.chains.imputation_model import choose_scales
from unskew.tables.imputation.chains.imputations import Imputations, run_chains
from unskew.tables.imputation.chains.shifts import Shift, parse_shift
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

    @classmethod
    def for_all_columns(
        cls, study: Study, formula: Formula | None, options: ImputationOptions
    ) -> Self:
        """Set up the imputation of every column."""
        scales = choose_scales(study, formula)
        shifts = [parse_shift(name, delta, study, scales) for name, delta in options.shift]
        _require_distinct(shifts)
        return cls(study=study, formula=formula, options=options, scales=scales, shifts=shifts)

    @classmethod
    def for_analysis(cls, study: Study, formula: Formula, analysis: Analysis) -> Self:
        """Set up the imputation of the analysis's variables, and of the best auxiliary ones."""
        imputer = cls.for_all_columns(study, formula, analysis)
        tipping_shifts = [
            parse_shift(name, 0, study, imputer.scales, "--tipping") for name in analysis.tipping
        ]
        _require_distinct(imputer.shifts + tipping_shifts)
        imputer = replace(imputer, tipping_shifts=tipping_shifts)

        columns = imputer.analysis_variables | {skip.gate for skip in study.skips}
        columns |= set(select_auxiliaries(study, columns, _MAX_AUXILIARIES))
        scales = {column: scale for column, scale in imputer.scales.items() if column in columns}
        return replace(imputer, scales=scales)

    @property
    def analysis_variables(self) -> set[int]:
        """The columns that the formula or a shift names."""
        columns = set()
        for shift in [*self.shifts, *self.tipping_shifts]:
            columns.add(shift.column)
            if shift.subgroup is not None:
                columns.add(shift.subgroup.column)
        if self.formula is not None:
            columns.update(self.formula.variables)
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
        return run_chains(self.study, self.scales, self.formula, shifts, self.options, progress)


def _require_distinct(shifts: Sequence[Shift]) -> None:
    keys = [(shift.column, shift.level, shift.subgroup) for shift in shifts]
    for shift, key in zip(shifts, keys, strict=True):
        if keys.count(key) > 1:
            raise ConfigError(
                f"{shift.name!r} is shifted twice. Name it once, in --shift or --tipping."
            )
