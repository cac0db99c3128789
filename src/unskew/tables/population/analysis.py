"""`estimate` for a population: the analyser of a table that does not stand for itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit, stdtrit

from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.progress import Progress
from unskew.results.analysis import Analysis, PopulationOptions
from unskew.results.coefficient import Coefficient
from unskew.results.population import Comparison, Population
from unskew.results.regression import Regression
from unskew.stats.off_policy import effective_sample_size
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula, build_formula
from unskew.tables.imputation import read_study
from unskew.tables.imputation.design import Design, declare_design
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.population import methods_paragraph
from unskew.tables.population.correction import Draw, Estimates, Plan, Reference, mean_of, rows_of
from unskew.tables.population.samples import (
    Files,
    PopulationRequest,
    Samples,
    read_files,
    read_samples,
)
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.wide import Wide
from unskew.tables.regression.analyser import Analyser, CompletedTables, TableFit
from unskew.tables.regression.estimate import plan_margins, run_analyser
from unskew.tables.regression.pooling import ModelFit, joint_test, pool

_MOST_UNANSWERED = 0.05


def estimate_for_population(
    source: Source,
    roles: TableRoles,
    analysis: Analysis,
    request: PopulationRequest,
    progress: Progress,
) -> Regression:
    """Read a biased table and its further files, and run the analysis for the population."""
    files = read_files(source, roles, analysis.strata, request)
    analysis = analysis.updated({"time": read_study.time_option(files.table, roles)})
    variables = read_study.read_for_analysis(files.table, files.roles, analysis)
    study = read_study.study_of_table(variables, draws=True)
    design = declare_design(study, analysis)
    _require_support(design, analysis, files)
    if files.random is not None:
        files, design = _respondents(files, variables, design, analysis)

    formula = design.formula
    assert formula is not None
    outcome = formula.outcome_variables
    covariates = set(formula.variables) - outcome
    samples = read_samples(
        files, design.study, variables.layout, outcome, covariates, request.options
    )
    return estimate_from_samples(samples, design, analysis, request.options, progress)


def estimate_from_samples(
    samples: Samples,
    design: Design,
    analysis: Analysis,
    options: PopulationOptions,
    progress: Progress,
) -> Regression:
    formula = design.formula
    assert formula is not None
    if samples.random is not None:
        _require_known_levels(formula, samples)
    reference = Reference.complete(samples, options, analysis, formula, progress)
    analyser = PopulationAnalyser(formula, plan_margins(design, analysis), reference)
    return run_analyser(analyser, design, analysis, progress)


def _require_support(design: Design, analysis: Analysis, files: Files) -> None:
    if analysis.selection:
        raise ConfigError("--selection takes no --population and no random sample. Give one.")
    if STACKED in design.study.names:
        raise DataError(
            f"{files.table.origin} is imputed already. For a population, give the table that has "
            "the gaps."
        )
    if files.random is None:
        return
    if analysis.shift or analysis.tipping or analysis.reference:
        raise ConfigError(
            "A random sample measures what --shift, --tipping and --reference assume. "
            "Leave them out."
        )
    if design.schedule is not None:
        raise ConfigError("With a random sample, give one visit's rows, or --time 'none'.")


def _respondents(
    files: Files, variables: Wide, design: Design, analysis: Analysis
) -> tuple[Files, Design]:
    """A row without the outcome is one of those whom the random sample speaks for."""
    study = design.study
    assert design.formula is not None
    outcome = sorted(design.formula.outcome_variables)
    is_unanswered = np.asarray(study.gaps[outcome].any(0))
    for column in outcome:
        is_unanswered &= ~study.is_censored(column)
    if not is_unanswered.any():
        return files, design
    if files.population is None and is_unanswered.mean() > _MOST_UNANSWERED:
        raise ConfigError(
            f"{is_unanswered.sum():,} rows of {files.table.origin} have no outcome. If that file "
            "lists the whole population, give it as --population too. If not, remove those rows."
        )
    table = replace(variables.table, frame=variables.table.frame[~is_unanswered])
    study = study[~is_unanswered]
    formula = build_formula(analysis.formula, study, analysis.family)
    return replace(files, table=table), Design(study, formula)


def _require_known_levels(formula: Formula, samples: Samples) -> None:
    """A level that the formula has no term for would pass as its reference."""
    study = samples.table.study
    for sample in samples.random, samples.population:
        assert sample is not None
        columns = _categories(formula) | _two_valued_outcome(formula)
        for column in sorted(columns):
            if new := set(sample.study.support[column]) - set(study.support[column]):
                raise DataError(
                    f"{sample.name.capitalize()} has {study.names[column]} = "
                    f"{sample.study.format_value(column, min(new))}, which the table lacks, so the "
                    "formula has no term for it. Spell the values alike, or merge them."
                )


def _categories(formula: Formula) -> set[int]:
    factors = [factor for factor in formula.factors if factor.scale == "categorical"]
    return {factor.column for factor in factors if factor.column is not None}


def _two_valued_outcome(formula: Formula) -> set[int]:
    factor = formula.outcome_factor
    if formula.family != "logistic" or factor is None or factor.column is None:
        return set()
    return {factor.column}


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
                self._plan = self.reference.plan(first, _categories(self.formula))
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
    return {way: estimate.fit(names, draw.noise) for way, estimate in linearised.items()}


def _comparisons(draws: Sequence[dict[str, ModelFit]]) -> dict[str, Comparison]:
    pooled = {way: pool([fits[way] for fits in draws]) for way in draws[0]}
    return {
        name: Comparison(**{way: terms[name] for way, terms in pooled.items()})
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

    return replace(mean, **{way: remade(share) for way, share in mean.estimates.items()})
