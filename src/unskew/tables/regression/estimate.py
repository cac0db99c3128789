"""Estimate a regression on an incomplete table: impute, fit to each completed table, and pool."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.progress import Progress
from unskew.results.analysis import Analysis
from unskew.results.regression import Coefficient, Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation import methods_paragraph, read_study, skips
from unskew.tables.imputation.chains.convergence import convergence_warnings, diagnose_columns
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.design import Design, declare_design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.readers.roles import TableRoles
from unskew.tables.regression.analysis_models import fit_imputations, fit_model
from unskew.tables.regression.effects import Margins
from unskew.tables.regression.heckman import fit_heckman
from unskew.tables.regression.identifiability import require_overlap
from unskew.tables.regression.pooling import ModelFit, pool, pooled_covariance
from unskew.tables.regression.reporting import joint_tests, reference_levels
from unskew.tables.regression.tipping import find_tipping_point, resolve_term

logger = logging.getLogger(__name__)


def estimate_file(
    source: Source, roles: TableRoles, analysis: Analysis, progress: Progress
) -> Regression:
    """Read a user's table, run the analysis on it, and log any warnings."""
    table = read_study.read_file(source, roles.model_copy(update={"weight": analysis.weight}))
    if analysis.weight is not None:
        table = table.complete_in("weight")
        weights = table.numbers("weight")
        table.refuse("weight", weights < 0, "a weight of 0 or more")
        table = table.without(weights == 0, "a weight of 0", "weight")
    time = read_study.time_option(table, roles)
    named = " ".join([analysis.formula, analysis.selection or "", time or "", *analysis.derive])
    variables = read_study.variables_of(table, roles, named, draws=True)
    study = read_study.study_of_table(variables, draws=True)

    regression = estimate(study, analysis.updated({"time": time}), progress)
    for warning in regression.warnings:
        logger.warning("%s", warning)
    return regression


def estimate(study: Study, analysis: Analysis, progress: Progress) -> Regression:
    """Run the analysis. It imputes unless the table is complete, or a selection model is asked."""
    design = declare_design(study, analysis)
    study, formula, schedule = design
    assert formula is not None
    margins = None
    if analysis.effect is not None:
        margins = Margins.plan(analysis.effect, study, formula, schedule)

    if STACKED in study.names:
        return _pool_stacked_tables(study, formula, analysis, margins)
    if analysis.selection:
        return fit_heckman(study, formula, analysis.selection)
    departs = analysis.shift or analysis.tipping or analysis.reference
    if study.gaps[formula.variables].any() or departs:
        return _impute_and_pool(design, formula, analysis, margins, progress)

    fits = [fit_model(formula, study, study.values)]
    regression = _build_result(study, formula, fits, ["No column of the formula has a gap."])
    return _with_effects(regression, margins, [(study, study.values)], fits)


def _impute_and_pool(
    design: Design,
    formula: Formula,
    analysis: Analysis,
    margins: Margins | None,
    progress: Progress,
) -> Regression:
    require_overlap(formula, design.study)
    imputer = Imputer.for_analysis(design, analysis)
    study = imputer.study
    skips.require_declared(study, imputer.analysis_variables, analysis.skip)
    tipping_term = None
    if analysis.tipping:  # before imputing, so that a wrong --term fails at once
        tipping_term = _tipping_term(formula, margins, analysis.term)

    imputations = imputer.impute(imputer.shifts, progress)
    fits = fit_imputations(formula, imputations)
    method = methods_paragraph.describe_imputation(imputer, imputations)
    regression = _build_result(study, formula, fits, method)
    regression = _with_effects(regression, margins, _completed_tables(imputations), fits)

    # Auxiliary variables are left out of the diagnostics.
    names = {study.names[column] for column in imputer.analysis_variables}
    diagnostics = [column for column in diagnose_columns(imputations) if column.name in names]
    warnings = convergence_warnings(diagnostics) + regression.warnings

    tipping = None
    if tipping_term:
        estimate_term = partial(_estimate_term, formula, margins, tipping_term)
        tipping = find_tipping_point(imputer, tipping_term, estimate_term, imputations, progress)
        warnings += tipping.warnings
    return replace(regression, drawn=diagnostics, warnings=warnings, tipping=tipping)


def _tipping_term(formula: Formula, margins: Margins | None, requested: str | None) -> str:
    """Return the coefficient or the difference to watch. With --effect, the last is the default."""
    if margins is None:
        return resolve_term(formula.names, requested)
    differences = margins.difference_names
    if requested is None and len(margins.study.support[margins.column]) == 2:
        return differences[-1]
    return resolve_term(formula.names + differences, requested)


def _estimate_term(
    formula: Formula, margins: Margins | None, term: str, imputations: Imputations
) -> Coefficient:
    fits = fit_imputations(formula, imputations)
    if margins is None or term in formula.names:
        return pool(fits)[term]
    return margins.pool(_completed_tables(imputations), fits).differences[term]


def _completed_tables(imputations: Imputations) -> Iterator[tuple[Study, np.ndarray]]:
    for index in range(imputations.n_imputations):
        yield imputations.study, imputations.completed(index)


def _with_effects(
    regression: Regression,
    margins: Margins | None,
    tables: Iterable[tuple[Study, np.ndarray]],
    fits: Sequence[ModelFit],
) -> Regression:
    if margins is None:
        return regression
    effects = margins.pool(tables, fits)
    sentence = (
        f"Each mean by {effects.column} is the average prediction with every row set to that "
        "level. Its interval, by the delta method, takes the other columns as fixed."
    )
    return replace(regression, effects=effects, method=[*regression.method, sentence])


def _pool_stacked_tables(
    study: Study, formula: Formula, analysis: Analysis, margins: Margins | None
) -> Regression:
    """Analyse the output of `impute --draws`, or of R's `complete(imp, "long")`."""
    if analysis.shift or analysis.tipping or analysis.selection or analysis.reference:
        raise ConfigError(
            f"This table has the column {STACKED}, so it is imputed already. For --shift, "
            "--tipping, --reference or --selection, give the table that has the gaps."
        )
    imputation = study.values[study.names.index(STACKED)]
    tables = [study[imputation == number] for number in np.unique(imputation[imputation > 0])]
    if len(tables) < 2 or len({len(table) for table in tables}) > 1:
        raise DataError(f"{STACKED} must number two or more completed tables of the same size.")
    incomplete = [
        column for column in formula.variables if any(table.gaps[column].any() for table in tables)
    ]
    if incomplete:
        raise DataError(
            f"The completed tables still have gaps in {study.format_columns(incomplete)}. "
            "Impute those "
            "too, or name a skipped question with --skip."
        )

    fits = [fit_model(formula, table, table.values) for table in tables]
    method = [f"The {len(fits)} completed tables were given, and are pooled by Rubin's rules."]
    # R can stack the incomplete table on top, as number 0. Only that shows the complete cases.
    is_original = imputation == 0
    if is_original.any():
        regression = _build_result(study[is_original], formula, fits, method)
    else:
        regression = replace(_build_result(tables[0], formula, fits, method), complete_cases={})
    return _with_effects(regression, margins, [(table, table.values) for table in tables], fits)


def _build_result(
    study: Study, formula: Formula, fits: Sequence[ModelFit], method: list[str]
) -> Regression:
    """Pool the fits, and add the complete-case analysis and any warnings."""
    warnings = []
    complete_cases: dict[str, Coefficient] = {}
    try:
        complete_cases = pool([fit_model(formula, study, study.values)])
    except DataError as error:
        warnings.append(f"There is no complete-case result. {error.message}")

    is_empty = np.isnan(study.values[formula.variables])
    n_not_applicable = int(np.sum((is_empty & study.is_skipped[formula.variables]).any(0)))
    if n_not_applicable:
        warnings.append(
            f"{n_not_applicable:,} rows are left out, since a skipped question in the formula does "
            "not apply to them. To keep them, give their answer, as in --skip 'a=0 if b=0'."
        )

    errors = methods_paragraph.describe_standard_errors(
        study, is_poisson=formula.family == "poisson", is_corrected=bool(fits[0].contrast_df)
    )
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
        complete_cases=complete_cases,
        method=method + errors,
        warnings=warnings,
    )
