"""Fit one analysis to each completed table, and pool the fits into a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unskew.errors import DataError
from unskew.results.coefficient import Coefficient
from unskew.results.regression import Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation import methods_paragraph
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.regression.analysis_models import fit_model
from unskew.tables.regression.effects import Margins
from unskew.tables.regression.pooling import ModelFit, pool, pooled_covariance
from unskew.tables.regression.reporting import joint_tests, reference_levels


@dataclass(frozen=True)
class CompletedTables:
    """The tables of a multiple imputation, or a single one. Each is made when it is asked for."""

    count: int
    get: Callable[[int], tuple[Study, np.ndarray]]
    """Returns a table's study, and its values."""

    @classmethod
    def of(cls, imputations: Imputations) -> Self:
        study = imputations.study
        return cls(imputations.n_imputations, lambda index: (study, imputations.completed(index)))

    @classmethod
    def given(cls, tables: Sequence[Study]) -> Self:
        return cls(len(tables), lambda index: (tables[index], tables[index].values))


class TableFit(NamedTuple):
    """What one completed table gives."""

    terms: ModelFit
    margins: tuple[ModelFit, ModelFit] | None


@dataclass(eq=False)
class Analyser:
    """The analysis of a table that stands for itself."""

    formula: Formula
    margins: Margins | None

    @property
    def required(self) -> list[int]:
        """The columns that must have no gaps."""
        return self.formula.variables

    def analyse(self, study: Study, tables: CompletedTables, method: list[str]) -> Regression:
        """Pool the tables' fits. `study` has the gaps, and `method` says how they were filled."""
        fits = self.fit(tables)
        errors = methods_paragraph.describe_standard_errors(
            study,
            is_poisson=self.formula.family == "poisson",
            is_corrected=bool(fits[0].terms.contrast_df),
        )
        return self._with_complete_cases(self._pool(study, fits, method + errors), study)

    def term(self, tables: CompletedTables, name: str) -> Coefficient:
        """Pool one coefficient, or one difference of marginal means."""
        fits = self.fit(tables)
        if self.margins is None or name in self.formula.names:
            return pool([fit.terms for fit in fits])[name]
        return self.margins.pool([fit.margins for fit in fits if fit.margins]).differences[name]

    def fit(self, tables: CompletedTables) -> list[TableFit]:
        fits = []
        for study, values in map(tables.get, range(tables.count)):
            terms = fit_model(self.formula, study, values)
            fits.append(self._with_margins(terms, values, study.weights))
        return fits

    def _with_margins(
        self, terms: ModelFit, values: np.ndarray, weights: np.ndarray | None
    ) -> TableFit:
        if self.margins is None:
            return TableFit(terms, None)
        return TableFit(terms, self.margins.of_table(values, weights, terms))

    def _pool(self, study: Study, table_fits: Sequence[TableFit], method: list[str]) -> Regression:
        formula = self.formula
        fits = [fit.terms for fit in table_fits]
        warnings = []
        is_empty = np.isnan(study.values[formula.variables])
        n_not_applicable = int(np.sum((is_empty & study.is_skipped[formula.variables]).any(0)))
        if n_not_applicable:
            warnings.append(
                f"{n_not_applicable:,} rows are left out, since a skipped question in the formula "
                "does not apply to them. To keep them, give their answer, as in "
                "--skip 'a=0 if b=0'."
            )

        effects = None
        if self.margins is not None:
            effects = self.margins.pool([fit.margins for fit in table_fits if fit.margins])
            sentence = (
                f"Each mean by {effects.column} is the average prediction with every row set to "
                "that level. Its interval, by the delta method, takes the other columns as fixed."
            )
            method = [*method, sentence]
        return Regression(
            formula=formula.text,
            family=formula.family,
            outcome=formula.outcome.name,
            rows=len(study) - n_not_applicable,
            complete_rows=int(np.sum(~is_empty.any(0))),
            draws=len(fits) if len(fits) > 1 else 0,
            terms=pool(fits),
            covariance_rows=pooled_covariance(fits).tolist(),
            tests=joint_tests(formula, fits),
            references=reference_levels(formula, study),
            effects=effects,
            complete_cases={},
            method=method,
            warnings=warnings,
        )

    def _with_complete_cases(self, regression: Regression, study: Study) -> Regression:
        try:
            complete_cases = pool([fit_model(self.formula, study, study.values)])
        except DataError as error:
            warning = f"There is no complete-case result. {error.message}"
            return replace(regression, warnings=[warning, *regression.warnings])
        return replace(regression, complete_cases=complete_cases)
