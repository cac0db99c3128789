"""Estimate a regression on an incomplete table: impute, fit to each completed table, and pool."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.progress import Progress
from unskew.results.analysis import Analysis
from unskew.results.regression import Coefficient, Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula, build_formula
from unskew.tables.imputation import methods_paragraph, read_study, skips
from unskew.tables.imputation.chains.convergence import convergence_warnings, diagnose_columns
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.readers.roles import TableRoles
from unskew.tables.regression.analysis_models import fit_imputations, fit_model
from unskew.tables.regression.heckman import fit_heckman
from unskew.tables.regression.identifiability import require_overlap
from unskew.tables.regression.pooling import ModelFit, pool
from unskew.tables.regression.tipping import find_tipping_point, resolve_term

logger = logging.getLogger(__name__)

_MAX_POISSON_DISPERSION = 1.5


def estimate_file(
    source: Source, roles: TableRoles, analysis: Analysis, progress: Progress
) -> Regression:
    """Read a user's table, run the analysis on it, and log any warnings."""
    table = read_study.read_file(source, roles, analysis.weight)
    if analysis.weight is not None:
        table = table.complete_in("weight")
        weights = table.numbers("weight")
        table.refuse("weight", weights < 0, "a weight of 0 or more")
        table = table.without(weights == 0, "a weight of 0", "weight")
    formulas = f"{analysis.formula} {analysis.selection or ''}"
    variables = read_study.variables_of(table, roles, formulas)

    regression = estimate(read_study.study_of_table(variables), analysis, progress)
    for warning in regression.warnings:
        logger.warning("%s", warning)
    return regression


def estimate(study: Study, analysis: Analysis, progress: Progress) -> Regression:
    """Run the analysis. It imputes unless the table is complete, or a selection model is asked."""
    study = skips.declare_skips(study, analysis.skip)
    formula = build_formula(analysis.formula, study, analysis.family)
    if STACKED in study.names:
        return _pool_stacked_tables(study, formula, analysis)
    if analysis.selection:
        return fit_heckman(study, formula, analysis.selection)
    if study.gaps[formula.variables].any() or analysis.shift or analysis.tipping:
        return _impute_and_pool(study, formula, analysis, progress)

    fit = fit_model(formula, study, study.values)
    return _build_result(study, formula, [fit], ["No column of the formula has a gap."])


def _impute_and_pool(
    study: Study, formula: Formula, analysis: Analysis, progress: Progress
) -> Regression:
    require_overlap(formula, study)
    imputer = Imputer.for_analysis(study, formula, analysis)
    tipping_term = None
    if analysis.tipping:  # before imputing, so that a wrong --term fails at once
        tipping_term = resolve_term(formula.names, analysis.term)

    imputations = imputer.impute(imputer.shifts, progress)
    fits = fit_imputations(formula, imputations)
    method = methods_paragraph.describe_imputation(imputer, imputations)
    regression = _build_result(study, formula, fits, method)

    # Auxiliary variables are left out of the diagnostics.
    names = {study.names[column] for column in imputer.analysis_variables}
    diagnostics = [column for column in diagnose_columns(imputations) if column.name in names]
    warnings = [skip.sentence for skip in skips.detect_skips(study) if skip.column in names]
    warnings += convergence_warnings(diagnostics)
    warnings += regression.warnings

    tipping = None
    if tipping_term:
        baseline = regression.terms[tipping_term]
        tipping = find_tipping_point(imputer, tipping_term, imputations, baseline, progress)
        warnings += tipping.warnings
    return replace(regression, drawn=diagnostics, warnings=warnings, tipping=tipping)


def _pool_stacked_tables(study: Study, formula: Formula, analysis: Analysis) -> Regression:
    """Analyse the output of `impute --draws`, or of R's `complete(imp, "long")`."""
    if analysis.shift or analysis.tipping or analysis.selection:
        raise ConfigError(
            f"This table has the column {STACKED}, so it is imputed already. For --shift, "
            "--tipping or --selection, give the table that has the gaps."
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
        return _build_result(study[is_original], formula, fits, method)
    return replace(_build_result(tables[0], formula, fits, method), complete_cases={})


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

    dispersion = np.mean([fit.dispersion for fit in fits])
    assumes_poisson_variance = formula.family == "poisson" and fits[0].normal_intervals
    if assumes_poisson_variance and dispersion > _MAX_POISSON_DISPERSION:
        warnings.append(
            f"The counts vary {dispersion:.1f} times as much as Poisson counts do, so the "
            "intervals are too narrow. For robust ones, give each row's id as --group."
        )
    return Regression(
        formula=formula.text,
        family=formula.family,
        outcome=formula.outcome.name,
        rows=len(study) - n_not_applicable,
        complete_rows=int(np.sum(~is_empty.any(0))),
        draws=len(fits) if len(fits) > 1 else 0,
        terms=pool(fits),
        complete_cases=complete_cases,
        method=method + methods_paragraph.describe_standard_errors(study),
        warnings=warnings,
    )
