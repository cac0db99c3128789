"""Rake each completed table to its population, and refuse weights that cannot be trusted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unskew.errors import DataError
from unskew.results.population import Balance, PopulationKind
from unskew.stats.ips_risk import effective_sample_size
from unskew.stats.raking import raked_exactly
from unskew.stats.sparse_design import gram, inverse
from unskew.tables.formulas.expressions import Expression
from unskew.tables.population import basis
from unskew.tables.population.basis import INTERCEPT, Basis, Rows
from unskew.tables.population.estimators import Calibration
from unskew.tables.population.reach import OutOfReach, Part, require_reach
from unskew.tables.population.samples import Samples

_FEWEST_EFFECTIVE_ROWS = 20
_LARGEST_SHARE = 0.15
"""Of all the weight, on one row."""


@dataclass(frozen=True)
class Raked:
    rows: Rows
    calibration: Calibration
    tilt: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Weighting:
    """The terms to balance. They are chosen on the first completed table, and serve for all."""

    basis: Basis
    shown: list[Expression]
    """Each column in its own units, or each of its levels, for the table of balance."""
    is_margins: bool
    max_weight: float | None
    """A multiple of the average."""
    unreached: Sequence[Part] = ()
    """Rare parts of the population that the table happens to lack."""
    failure: str | None = None
    """Why there are no weights, if a random sample allows the analysis to go on without."""

    @classmethod
    def choose(
        cls,
        samples: Samples,
        kind: PopulationKind,
        table: Rows,
        population: Rows,
        categories: Collection[int],
        max_weight: float | None = None,
    ) -> Self:
        """`categories` has the columns whose numbers the formula takes as codes."""
        study = samples.table.study
        if kind in ("cells", "margins"):
            categories = samples.columns
        levels = []
        numbers = []
        for column in samples.columns:
            if basis.is_categorical(study, column, categories):
                levels += basis.levels_of(study, column, study.support[column])
            else:
                numbers.append(basis.column_of(study, column))
        main = basis.main_effects(study, samples.population.study, samples.columns, categories)
        weighting = cls(
            basis=Basis(main),
            shown=numbers + levels,
            is_margins=kind == "margins",
            max_weight=max_weight,
        )
        try:
            weighting = replace(weighting, unreached=require_reach(samples, categories))
            if not weighting.is_margins:
                basis.require_joint_reach(levels, table, population)
                grown = basis.grown(main, study, table, population, kind in ("frame", "cells"))
                weighting = replace(weighting, basis=grown)
            if samples.random is not None:
                weighting.rake(table, population)
        except OutOfReach as error:
            if samples.random is None:
                raise
            return replace(weighting, basis=Basis(main), failure=error.message)
        return weighting

    @property
    def terms(self) -> list[Expression]:
        if self.failure:
            return [INTERCEPT]
        return self.basis.terms

    def rake(
        self, table: Rows, population: Rows, further: Sequence[tuple[Expression, float]] = ()
    ) -> Raked:
        """Balance the terms, and bring each `further` one to its given mean."""
        terms = [*self.terms, *(term for term, _ in further)]
        x = basis.matrix(terms, table.values)
        x_population = None
        if self.is_margins:
            targets = np.array([population.mean(term) for term in self.terms])
        else:
            x_population = basis.matrix(self.terms, population.values)
            targets = population.weights @ x_population
        targets = np.r_[targets, [mean for _, mean in further]]

        cap = 1.0
        if self.max_weight is not None:
            cap = self.max_weight / len(table.weights)
        raking = raked_exactly(table.weights, x, targets, cap)
        effective = effective_sample_size(raking.weights)
        is_thin = effective < _FEWEST_EFFECTIVE_ROWS or raking.weights.max() > _LARGEST_SHARE
        if not raking.is_balanced or (is_thin and not self.failure):
            raise self._refusal(terms, table, targets, effective, raking.is_balanced)

        free_weights = raking.weights * raking.is_free
        calibration = Calibration(
            x=x,
            x_population=x_population,
            free_weights=free_weights,
            inverse_gram=inverse(gram(x, free_weights)),
        )
        return Raked(Rows(table.values, raking.weights), calibration, raking.tilt)

    def _refusal(
        self,
        terms: list[Expression],
        table: Rows,
        targets: np.ndarray,
        effective: float,
        is_balanced: bool,
    ) -> DataError:
        n_rows = len(table.weights)
        if n_rows < _FEWEST_EFFECTIVE_ROWS or len(terms) == 1:
            return OutOfReach(f"The table's {n_rows:,} rows are too few to stand for a population.")
        distances = [
            abs(table.mean(term) - target) / max(_sd(term, table), 1e-9)
            for term, target in zip(terms[1:], targets[1:], strict=True)
        ]
        cause = (
            f"The table is furthest from the population in {terms[1 + np.argmax(distances)].name}"
        )
        fix = "Name fewer columns in --adjust, merge rare categories, or narrow the population."
        if is_balanced:
            return OutOfReach(
                f"The weights would rest on a few rows: the {n_rows:,} are worth {effective:.0f}. "
                f"{cause}. {fix}"
            )
        if self.max_weight is not None:
            fix = f"Raise --max-weight. {fix}"
        return OutOfReach(
            f"No weights on {n_rows:,} rows match the population in all {len(terms) - 1} terms. "
            f"{cause}. {fix}"
        )

    def balance(self, table: Rows, raked: Rows, population: Rows) -> list[Balance]:
        fitted = [*self.shown, *self.basis.further]
        return [
            Balance(
                term=term.name,
                population=population.mean(term),
                before=table.mean(term),
                after=raked.mean(term),
                sd=_sd(term, population) or _sd(term, table) or 1.0,
                is_fitted=term in fitted and not self.failure,
            )
            for term in [*fitted, *self.basis.unfitted]
        ]


def _sd(term: Expression, rows: Rows) -> float:
    mean = rows.mean(term)
    return float(np.sqrt(rows.mean(term.apply(lambda x: (x - mean) ** 2))))
