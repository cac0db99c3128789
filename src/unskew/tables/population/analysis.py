"""`estimate` for a population: from the files to the analyser, and what it refuses."""

from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.progress import Progress
from unskew.results.analysis import Analysis, PopulationOptions
from unskew.results.regression import Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula, build_formula
from unskew.tables.imputation import read_study
from unskew.tables.imputation.design import Design, declare_design
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.population.adjustment import choose_columns
from unskew.tables.population.analyser import PopulationAnalyser
from unskew.tables.population.correction import Reference
from unskew.tables.population.samples import (
    Files,
    PopulationRequest,
    Sample,
    Samples,
    read_files,
    read_samples,
)
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.wide import Wide
from unskew.tables.regression.estimate import plan_margins, run_analyser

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
    _require_support(design, analysis, files.random is not None)
    if files.random is not None:
        files, design = _respondents(files, variables, design, analysis)

    formula = design.formula
    assert formula is not None
    outcome = formula.outcome_variables
    covariates = set(formula.variables) - outcome
    samples = read_samples(
        files, design.study, variables.layout, outcome, covariates, request.options
    )
    return _estimate(samples, design, analysis, request.options, progress)


def estimate_beside_random_rows(
    study: Study, is_random: np.ndarray, analysis: Analysis, progress: Progress
) -> Regression:
    """Run an experiment's analysis. Its random rows stand for the population too."""
    design = declare_design(study, analysis)
    _require_support(design, analysis, has_random=True)
    table = design.study[~is_random]
    random = Sample(design.study[is_random], "the random sample")
    formula = build_formula(analysis.formula, table, analysis.family)

    outcome = formula.outcome_variables
    shared = dict(enumerate(random.study.gaps.mean(1)))
    columns, notes = choose_columns(table, shared, False, outcome, formula.variables)
    samples = Samples(
        table=Sample(table, "the table"),
        population=random,
        random=random,
        columns=columns,
        notes=notes,
    )
    return _estimate(samples, Design(table, formula), analysis, PopulationOptions(), progress)


def _estimate(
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


def _require_support(design: Design, analysis: Analysis, has_random: bool) -> None:
    if analysis.selection:
        raise ConfigError("--selection takes no --population and no random sample. Give one.")
    if STACKED in design.study.names:
        raise DataError(
            "This table is imputed already. For a population, give the one that has the gaps."
        )
    if not has_random:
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
        columns = formula.categories | _two_valued_outcome(formula)
        for column in sorted(columns):
            if new := set(sample.study.support[column]) - set(study.support[column]):
                raise DataError(
                    f"{sample.name.capitalize()} has {study.names[column]} = "
                    f"{sample.study.format_value(column, min(new))}, which the table lacks, so the "
                    "formula has no term for it. Spell the values alike, or merge them."
                )


def _two_valued_outcome(formula: Formula) -> set[int]:
    factor = formula.outcome_factor
    if formula.family != "logistic" or factor is None or factor.column is None:
        return set()
    return {factor.column}
