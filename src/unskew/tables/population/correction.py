"""Estimate one quantity four ways: as the table has it, weighted, from random rows, and corrected.

The corrected estimate regresses the random rows' outcomes on what the table predicts for them, and
averages that over the population. It is a regression estimator (Särndal, Swensson and Wretman,
1992), so it is valid whatever is hidden, and precise if the prediction is good.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unskew.errors import DataError
from unskew.progress import Progress, silent
from unskew.results.analysis import ImputationOptions, PopulationOptions
from unskew.results.population import PopulationKind
from unskew.tables.data.study import ColumnValues, Study
from unskew.tables.formulas.expressions import Expression
from unskew.tables.formulas.formula import Family, Formula
from unskew.tables.imputation.design import Design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.population import agreement, basis, standing
from unskew.tables.population.basis import INTERCEPT, Rows
from unskew.tables.population.estimators import (
    Linearised,
    Noise,
    OutcomeModel,
    doubly_robust,
    weighted,
)
from unskew.tables.population.samples import Sample, Samples
from unskew.tables.population.weighting import Raked, Weighting
from unskew.tables.regression.analyser import CompletedTables


def mean_of(outcome: Expression) -> Formula:
    """Return the model whose one coefficient is the outcome's mean, on its own scale."""
    return Formula(
        text=f"{outcome.name} ~ 1",
        family="linear",
        outcome=outcome,
        columns=[INTERCEPT],
        terms=[],
        term_columns={},
        outcome_factor=None,
        time=None,
        offset=None,
        strata=None,
    )


def rows_of(study: Study, values: np.ndarray) -> Rows:
    weights = np.ones(len(study))
    if study.weights is not None:
        weights = study.weights
    return Rows(values, weights / weights.sum())


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The population and the random sample, with their own gaps imputed."""

    samples: Samples
    options: PopulationOptions
    kind: PopulationKind
    populations: CompletedTables
    randoms: CompletedTables | None

    @classmethod
    def complete(
        cls,
        samples: Samples,
        options: PopulationOptions,
        imputation: ImputationOptions,
        formula: Formula | None,
        progress: Progress = silent,
    ) -> Self:
        agreement.require_same_measures(samples)
        agreement.require_no_subtotals(samples)
        kind = standing.kind_of_population(samples, options)
        # Each file has its own random numbers, and none of the table's shifts.
        lengths = ImputationOptions(draws=imputation.draws, iterations=imputation.iterations)
        randoms = None
        if samples.random is not None:
            settings = lengths.updated({"seed": imputation.seed + 1})
            randoms = _completed(samples.random, formula, settings, progress)
        if kind == "random sample" and randoms is not None:
            populations = randoms
        elif kind == "margins":
            populations = CompletedTables.given([samples.population.study])
        else:
            settings = lengths.updated({"seed": imputation.seed + 2})
            populations = _completed(samples.population, None, settings, progress)
        return cls(
            samples=samples, options=options, kind=kind, populations=populations, randoms=randoms
        )

    @property
    def count(self) -> int:
        """How many completed versions there are."""
        return max(tables.count for tables in (self.populations, self.randoms) if tables)

    def population(self, index: int) -> Rows:
        return rows_of(*self.populations.get(index % self.populations.count))

    def random(self, index: int) -> Rows | None:
        if self.randoms is None:
            return None
        return rows_of(*self.randoms.get(index % self.randoms.count))

    def plan(
        self, table: Rows, categories: Collection[int], max_weight: float | None = None
    ) -> "Plan":
        """Settle, on the first completed table, what must be the same for all."""
        population = self.population(0)
        weighting = Weighting.choose(
            self.samples, self.kind, table, population, categories, max_weight
        )
        random = self.random(0)
        if self.kind == "cells" and random is None:
            agreement.require_every_cell(self.samples)
        rate = None
        if random is not None:
            tilt = weighting.rake(table, population).tilt
            tilts = np.exp(basis.matrix(weighting.terms, random.values) @ tilt)
            if standing.is_follow_up(self.samples, self.options, tilts):
                rate = standing.response_rate(self.samples)
            elif self.options.random_of is None:
                is_exact = self.kind != "sample"
                agreement.require_random_of(self.samples, population, random, is_exact)
        return Plan(self, weighting, rate)


def _completed(
    sample: Sample, formula: Formula | None, options: ImputationOptions, progress: Progress
) -> CompletedTables:
    study = sample.study
    present = [column for column in range(len(study.names)) if sample.has([column])]
    if not study.gaps[present].any():
        return CompletedTables.given([study])
    imputer = Imputer.for_all_columns(Design(study, formula), options)
    return CompletedTables.of(imputer.impute([], progress))


@dataclass(frozen=True)
class Plan:
    reference: Reference
    weighting: Weighting
    response_rate: float | None
    """Set if the random sample is a follow-up of non-respondents."""

    def draw(self, index: int, table: Rows) -> "Draw":
        population = self.reference.population(index)
        raked = self.weighting.rake(table, population)
        return Draw(self, table, raked, population, self.reference.random(index))


@dataclass(frozen=True, kw_only=True)
class Estimates:
    plain: Linearised
    weighted: Linearised
    random: Linearised | None = None
    corrected: Linearised | None = None


@dataclass(frozen=True, eq=False)
class Draw:
    """One completed version of every file. Influences are keyed by "table", "random" and so on."""

    plan: Plan
    table: Rows
    raked: Raked
    population: Rows
    random: Rows | None

    @cached_property
    def noise(self) -> dict[str, Noise]:
        """The files that are samples."""
        reference = self.plan.reference
        samples = reference.samples
        drawn = {"table": (samples.table, self.raked.rows)}
        if reference.kind == "sample":
            drawn["population"] = samples.population, self.population
        if samples.random is not None and self.random is not None:
            drawn["random"] = samples.random, self.random
        noise = {}
        for file, (sample, rows) in drawn.items():
            design = sample.study.survey_design
            noise[file] = Noise(design, design.weighted_df(rows.weights))
        return noise

    def is_modelled(self, formula: Formula) -> bool:
        """Whether an outcome model can be averaged over the population, for this formula."""
        reference = self.plan.reference
        if formula.family == "cox" or reference.kind == "margins":
            return False
        inputs = set(formula.variables) - formula.outcome_variables
        is_asked_of_all = not np.isnan(self.table.values[formula.variables]).any()
        return is_asked_of_all and reference.samples.population.has(inputs)

    def estimate(self, formulas: Sequence[Formula]) -> list[Estimates]:
        """Estimate models of one outcome. They share an outcome model, with the first's terms."""
        modelled = [formula for formula in formulas if self.is_modelled(formula)]
        model = None
        if modelled:
            model = _TableModel(modelled[0], self)

        estimates = []
        for formula in formulas:
            usable = model if formula in modelled else None
            found = Estimates(
                plain=self._of_table(weighted(formula, self.table, self.population)),
                weighted=self._of_table(self._adjusted(formula, usable)),
            )
            if self.random is not None:
                found = self._with_random(found, formula, usable)
            estimates.append(found)
        return estimates

    def _adjusted(self, formula: Formula, model: "_TableModel | None") -> Linearised:
        rows = self.raked.rows
        calibration = self.raked.calibration
        if model is None:
            return weighted(formula, rows, self.population, calibration)
        return doubly_robust(
            formula, rows, self.population, model.fitted, model.x_population, calibration
        )

    def _with_random(
        self, found: Estimates, formula: Formula, model: "_TableModel | None"
    ) -> Estimates:
        rows = self.representative
        try:
            alone = self._of_random(weighted(formula, rows, self.population))
            if model is None or self.plan.reference.kind == "random sample":
                return replace(found, random=alone, corrected=alone)
            recalibrated, x_population = model.recalibrated(formula)
            corrected = doubly_robust(formula, rows, self.population, recalibrated, x_population)
        except DataError as error:
            raise DataError(f"In the random sample: {error.message}") from None
        return replace(found, random=alone, corrected=self._of_random(corrected))

    @cached_property
    def representative(self) -> Rows:
        """The rows that stand for the population by design: a follow-up does with the table."""
        assert self.random is not None
        rate = self.plan.response_rate
        if rate is None:
            return self.random
        return Rows(
            np.c_[self.table.values, self.random.values],
            np.r_[rate * self.table.weights, (1 - rate) * self.random.weights],
        )

    def _of_table(self, estimate: Linearised) -> Linearised:
        influence = dict(estimate.influence)
        influence["table"] = influence.pop("sample")
        if self.plan.reference.kind == "random sample" and "population" in influence:
            influence["random"] = influence.pop("population")
        return replace(estimate, influence=influence)

    def _of_random(self, estimate: Linearised) -> Linearised:
        influence = dict(estimate.influence)
        influence["random"] = influence.pop("sample")
        if self.plan.response_rate is not None:
            influence["table"], influence["random"] = np.split(
                influence["random"], [len(self.table.weights)]
            )
        return replace(estimate, influence=influence)


class _TableModel:
    """The outcome model that the biased table gives."""

    def __init__(self, formula: Formula, draw: Draw) -> None:
        self._draw = draw
        table = draw.table
        self._terms = [*draw.plan.weighting.basis.terms, *self._own_terms(formula)]
        y = formula.outcome(table.values)
        family: Family = formula.family
        if np.isin(y, (0, 1)).all():
            family = "logistic"
        x = basis.matrix(self._terms, table.values)
        self.fitted = OutcomeModel.fit(family, x, y, table.weights)
        self.x_population = basis.matrix(self._terms, draw.population.values)

    def _own_terms(self, formula: Formula) -> list[Expression]:
        values = self._draw.table.values
        terms = [term for term in [*formula.columns, formula.offset] if term and term.variables]
        return [_conditioned(term, term(values)) for term in terms]

    def recalibrated(self, formula: Formula) -> tuple[OutcomeModel, sparse.csr_array]:
        """Refit it to the random rows, on its own prediction and the formula's terms."""
        draw = self._draw
        assert draw.random is not None
        rows = draw.representative
        beta = self.fitted.coefficients

        def predict(values: ColumnValues) -> np.ndarray:
            return np.asarray(basis.matrix(self._terms, np.asarray(values)) @ beta)

        prediction = Expression("prediction", frozenset(), predict)
        prediction = basis.standardised(prediction, self.x_population @ beta)
        terms = [INTERCEPT, prediction, *self._own_terms(formula)]
        # In a follow-up, the table's rows come first and have no say here.
        weights = np.zeros(len(rows.weights))
        weights[-len(draw.random.weights) :] = draw.random.weights
        x = basis.matrix(terms, rows.values)
        model = OutcomeModel.fit(self.fitted.family, x, formula.outcome(rows.values), weights)
        return model, basis.matrix(terms, draw.population.values)


def _conditioned(term: Expression, values: np.ndarray) -> Expression:
    """Standardise a number, and leave a dummy variable sparse."""
    if np.isin(values, (0, 1)).all():
        return term
    return basis.standardised(term, values)
