"""A study made ready to impute, as often as there are assumptions to try."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from unskew.errors import ConfigError
from unskew.progress import Progress
from unskew.results.analysis import Analysis, Imputation
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.associations import auxiliaries
from unskew.tables.imputation.chains.draws import Draws, draw
from unskew.tables.imputation.chains.plan import scales_of
from unskew.tables.imputation.chains.shifts import Shift, shift_of
from unskew.training.memory import require_host_memory

_MOST_AUXILIARIES = 25
"""Van Buuren's advice (Flexible Imputation of Missing Data): further columns add little."""


@dataclass(frozen=True, eq=False)
class Imputer:
    study: Study
    formula: Formula | None
    asked: Imputation
    scales: dict[int, str]
    """The columns that take part, and how each is modelled."""
    shifts: list[Shift]
    swept: Sequence[Shift] = ()
    """Those that --tipping varies, at zero."""

    @classmethod
    def of(cls, study: Study, formula: Formula | None, asked: Imputation) -> Self:
        scales = scales_of(study, formula)
        shifts = [shift_of(name, delta, study, scales) for name, delta in asked.shift]
        _require_distinct(shifts)
        return cls(study, formula, asked, scales, shifts)

    @classmethod
    def for_analysis(cls, study: Study, formula: Formula, asked: Analysis) -> Self:
        """With only the columns that the analysis needs, and those that best predict them."""
        whole = cls.of(study, formula, asked)
        swept = [shift_of(name, 0, study, whole.scales, "--tipping") for name in asked.tipping]
        _require_distinct([*whole.shifts, *swept])
        whole = replace(whole, swept=swept)
        kept = whole.essential | {skip.gate for skip in study.skips}
        kept |= set(auxiliaries(study, kept, _MOST_AUXILIARIES))
        return replace(whole, scales={c: scale for c, scale in whole.scales.items() if c in kept})

    @property
    def essential(self) -> set[int]:
        """The columns that the formula or a shift names."""
        shifts = *self.shifts, *self.swept
        named = {shift.column for shift in shifts} | {s.subgroup[0] for s in shifts if s.subgroup}
        return named.union(self.formula.needs if self.formula else ())

    @property
    def bytes_needed(self) -> int:
        """For the values that are drawn. The observed ones are kept only once."""
        return 8 * self.asked.draws * int(self.study.gaps[list(self.scales)].sum())

    def draw(self, shifts: Sequence[Shift], progress: Progress) -> Draws:
        job = f"Imputing {self.asked.draws:,} times"
        require_host_memory(self.bytes_needed, job, "Lower --draws.")
        return draw(self.study, self.scales, self.formula, shifts, self.asked, progress)


def _require_distinct(shifts: Sequence[Shift]) -> None:
    keys = [(shift.column, shift.level, shift.subgroup) for shift in shifts]
    for shift in (shift for shift, key in zip(shifts, keys, strict=True) if keys.count(key) > 1):
        raise ConfigError(
            f"{shift.name!r} is shifted twice. Name it once, in --shift or --tipping."
        )
