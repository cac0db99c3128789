"""Marginal means by standardisation, and their differences, on the outcome's scale.

A level's mean is the average prediction with every row set to that level. Its variance comes by the
delta method, with the other columns held as they are in the table, as in Stata's `margins`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from statsmodels.genmod.families import links

from unskew.errors import ConfigError
from unskew.results.regression import Effects
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import design_matrix
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.visits.finding import are_equivalent
from unskew.tables.imputation.visits.schedule import Schedule
from unskew.tables.regression.pooling import ModelFit, pool

_LINKS = {"linear": links.Identity(), "logistic": links.Logit(), "poisson": links.Log()}
_MAX_NUMBERS = 12


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The means that --effect asks for."""

    study: Study
    formula: Formula
    column: int
    reference: float
    visit_column: int | None
    """If the model changes with the visit, each visit has its own means."""
    times: np.ndarray
    """That column's values, from the first visit to the last."""

    @classmethod
    def plan(cls, name: str, study: Study, formula: Formula, schedule: Schedule | None) -> Self:
        """Check that the model has means for the column of that name."""
        if formula.family == "cox":
            raise ConfigError("A Cox model has no means for --effect. Report its hazard ratios.")
        column = study.column_index(name, "--effect")
        covariates = {at for factor in formula.factors for at in factor.variables}
        if column not in covariates:
            raise ConfigError(f"--effect names {name!r}, which is in no term of the formula.")

        references = [f.reference for f in formula.factors if f.column == column]
        reference = next((level for level in references if level is not None), None)
        levels = study.support[column]
        if reference is None:
            if len(levels) > _MAX_NUMBERS:
                raise ConfigError(
                    f"--effect compares categories, and {name!r} has {len(levels):,} values. "
                    f"Make some, as in --derive 'high={name} > {np.median(levels):g}'."
                )
            reference = levels[0]
        visit_column = None
        times = np.zeros(0)
        if schedule is not None:
            # The formula may have the week, where --time has the visit's number.
            equivalents = [at for at in covariates if are_equivalent(study, schedule.column, at)]
            if equivalents and column not in equivalents:
                visit_column = equivalents[0]
                times = study.values[visit_column, schedule.rows[0]]
        return cls(
            study=study,
            formula=formula,
            column=column,
            reference=reference,
            visit_column=visit_column,
            times=times,
        )

    @property
    def difference_names(self) -> list[str]:
        """The names that the differences will have."""
        study = self.study
        others = [level for level in study.support[self.column] if level != self.reference]
        return [
            self._difference_name(level, suffix)
            for suffix in self._visits(study.values)
            for level in others
        ]

    def _difference_name(self, level: float, suffix: str) -> str:
        first, second = (self.study.format_value(self.column, at) for at in (level, self.reference))
        return f"{first} - {second}{suffix}"

    def pool(self, fits: Sequence[tuple[ModelFit, ModelFit]]) -> Effects:
        """Pool what `of_table` gave for each completed table."""
        means, differences = zip(*fits, strict=True)
        name = self.study.names[self.column]
        return Effects(column=name, means=pool(means), differences=pool(differences))

    def of_table(
        self, values: np.ndarray, row_weights: np.ndarray | None, fit: ModelFit
    ) -> tuple[ModelFit, ModelFit]:
        """Return the means over these rows and their differences, each with its covariance."""
        is_analysed = ~np.isnan(values[self.formula.variables]).any(0)
        weights = is_analysed.astype(float)
        if row_weights is not None:
            weights *= row_weights

        means = {}
        differences = {}
        for suffix, is_member in self._visits(values).items():
            rows = is_member & is_analysed
            if not rows.any():
                continue
            by_level = {
                level: self._mean_and_gradient(
                    values[:, rows], weights[rows], level, fit.coefficients
                )
                for level in self.study.support[self.column]
            }
            for level, mean in by_level.items():
                means[f"{self.study.format_value(self.column, level)}{suffix}"] = mean
                if level != self.reference:
                    name = self._difference_name(level, suffix)
                    differences[name] = mean - by_level[self.reference]
        return _as_fit(means, fit), _as_fit(differences, fit)

    def _visits(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Mark each visit's rows, by the words that name it."""
        column = self.visit_column
        if column is None:
            return {"": np.ones(values.shape[1], np.bool_)}
        study = self.study
        return {
            f" at {study.names[column]}={study.format_value(column, time)}": values[column] == time
            for time in self.times
        }

    def _mean_and_gradient(
        self, values: np.ndarray, weights: np.ndarray, level: float, beta: np.ndarray
    ) -> np.ndarray:
        """Set the rows to `level`, in place. Return their mean prediction, then its gradient."""
        values[self.column] = level
        for column, derivation in self.study.derivations.items():
            if self.column in derivation.sources:
                values[column] = derivation.compute(values)
        x = design_matrix(self.formula.columns, values)
        eta = x @ beta + self.formula.offset_values(values)
        link = _LINKS[self.formula.family]
        return np.average(
            np.c_[link.inverse(eta), x * link.inverse_deriv(eta)[:, None]], 0, weights
        )


def _as_fit(estimates: dict[str, np.ndarray], fit: ModelFit) -> ModelFit:
    stacked = np.array(list(estimates.values()))
    return fit.transformed(list(estimates), stacked[:, 0], stacked[:, 1:])
