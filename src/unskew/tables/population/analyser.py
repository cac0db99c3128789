"""The analyser of a table that does not stand for itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit, stdtrit

from unskew.results.coefficient import RATIOS, Coefficient
from unskew.results.population import Comparison, Population
from unskew.results.regression import Regression
from unskew.stats.ips_risk import effective_sample_size
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.population import methods_paragraph
from unskew.tables.population.correction import Draw, Estimates, Plan, Reference, mean_of, rows_of
from unskew.tables.regression.analyser import Analyser, CompletedTables, TableFit
from unskew.tables.regression.pooling import ModelFit, joint_test, pool


@dataclass(eq=False)
class PopulationAnalyser(Analyser):
    """Its terms are the corrected ones if there is a random sample, and else the weighted ones."""

    reference: Reference
    _plan: Plan | None = field(default=None, init=False)

    @property
    def required(self) -> list[int]:
        return sorted({*self.formula.variables, *self.reference.samples.columns})

    def fit(self, tables: CompletedTables) -> list[TableFit]:
        return [fits.of_table for fits in self._fit_draws(tables, [self.formula])[0]]

    def analyse(self, study: Study, tables: CompletedTables, method: list[str]) -> Regression:
        formula = self.formula
        formulas = [formula]
        if formula.family != "cox":
            formulas.append(mean_of(formula.outcome))
        draws, first = self._fit_draws(tables, formulas)

        if tables.count == 1:
            method = []
        method = methods_paragraph.describe(first, formula) + method
        regression = self._pool(study, [draw.of_table for draw in draws], method)
        return replace(regression, population=self._population(first, draws))

    def _fit_draws(
        self, tables: CompletedTables, formulas: list[Formula]
    ) -> tuple[list["_DrawFits"], Draw]:
        """Return each draw's fits, and the first draw itself. The others' rows are let go."""
        fits = []
        for index in reversed(range(max(tables.count, self.reference.count))):
            table = rows_of(*tables.get(index % tables.count))
            if self._plan is None:
                first = rows_of(*tables.get(0))
                self._plan = self.reference.plan(first, self.formula.categories)
            draw = self._plan.draw(index, table)
            by_formula = [
                _fits_of(estimates, formula.names, draw)
                for formula, estimates in zip(formulas, draw.estimate(formulas), strict=True)
            ]
            terms = by_formula[0].get("corrected", by_formula[0]["weighted"])
            fits.append(_DrawFits(self._with_margins(terms, *self._standard(draw)), by_formula))
        return fits[::-1], draw

    def _standard(self, draw: Draw) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that marginal means are averaged over, and their weights."""
        if self.margins is not None and draw.is_modelled(self.formula):
            # Only their inputs are read, and a row that lacks the outcome would be left out.
            return np.nan_to_num(draw.population.values), draw.population.weights
        if draw.random is not None:
            return draw.representative
        return draw.raked.rows

    def _population(self, first: Draw, draws: Sequence["_DrawFits"]) -> Population:
        formula = self.formula
        samples = self.reference.samples
        weighting = first.plan.weighting
        terms = [draw.by_formula[0] for draw in draws]
        means = [draw.by_formula[-1] for draw in draws]
        y = formula.outcome(first.table.values)
        y = y[~np.isnan(y)]
        is_share = bool(np.isin(y, (0, 1)).all())

        mean = None
        if formula.family != "cox":
            (mean,) = _comparisons(means).values()
            if is_share:
                mean = _on_the_logit_scale(mean)
        has_terms = formula.names != ["Intercept"] or formula.offset is not None
        hidden_p = None
        if samples.random is not None:
            hidden = [fits["hidden"] for fits in (terms if has_terms else means)]
            if test := joint_test(hidden, list(range(len(hidden[0].names)))):
                hidden_p = test.p

        weights = first.raked.rows.weights
        return Population(
            kind=self.reference.kind,
            outcome=formula.outcome.name,
            is_share=is_share,
            columns=[samples.table.study.names[column] for column in samples.columns],
            effective_rows=effective_sample_size(weights),
            largest_weight=float(weights.max() * len(weights)),
            balance=weighting.balance(first.table, first.raked.rows, first.population),
            mean=mean,
            terms=_comparisons(terms) if has_terms else {},
            hidden_p=hidden_p,
            response_rate=first.plan.response_rate,
            cautions=methods_paragraph.cautions(weighting, float(np.ptp(y))),
            ratio=RATIOS.get(formula.family),
        )


@dataclass(frozen=True)
class _DrawFits:
    of_table: TableFit
    by_formula: list[dict[str, ModelFit]]
    """For each formula, the fits that a `Comparison` has, by their names there."""


def _fits_of(estimates: Estimates, names: list[str], draw: Draw) -> dict[str, ModelFit]:
    linearised = {
        "plain": estimates.plain,
        "weighted": estimates.weighted,
        "explained": estimates.plain - estimates.weighted,
    }
    if estimates.random is not None and estimates.corrected is not None:
        linearised["random"] = estimates.random
        linearised["corrected"] = estimates.corrected
        linearised["hidden"] = estimates.weighted - estimates.corrected
    return {
        estimator: estimate.fit(names, draw.noise) for estimator, estimate in linearised.items()
    }


def _comparisons(draws: Sequence[dict[str, ModelFit]]) -> dict[str, Comparison]:
    pooled = {estimator: pool([fits[estimator] for fits in draws]) for estimator in draws[0]}
    return {
        name: Comparison(**{estimator: terms[name] for estimator, terms in pooled.items()})
        for name in pooled["plain"]
    }


def _on_the_logit_scale(mean: Comparison) -> Comparison:
    """Remake a share's intervals from its logit, since its sampling distribution is skewed."""

    def remade(share: Coefficient) -> Coefficient:
        if not 0 < share.value < 1:
            return share
        error = share.standard_error / (share.value * (1 - share.value))
        half_width = stdtrit(share.df or np.inf, 0.975) * error
        low, high = expit(logit(share.value) + np.array([-half_width, half_width]))
        return replace(share, low=float(low), high=float(high))

    return replace(
        mean, **{estimator: remade(share) for estimator, share in mean.estimates.items()}
    )
