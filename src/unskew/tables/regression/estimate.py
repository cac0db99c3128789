"""Estimate a regression on an incomplete table: impute, fit to each completed table, and pool."""

from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.progress import Progress
from unskew.results.analysis import Analysis
from unskew.results.coefficient import Coefficient
from unskew.results.regression import Regression
from unskew.tables.data.study import Study
from unskew.tables.imputation import methods_paragraph, read_study, skips
from unskew.tables.imputation.chains.convergence import convergence_warnings, diagnose_columns
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.design import Design, declare_design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.readers.roles import TableRoles
from unskew.tables.regression.analyser import Analyser, CompletedTables
from unskew.tables.regression.effects import Margins
from unskew.tables.regression.heckman import fit_heckman
from unskew.tables.regression.identifiability import require_overlap
from unskew.tables.regression.tipping import find_tipping_point, resolve_term


def estimate_file(
    source: Source, roles: TableRoles, analysis: Analysis, progress: Progress
) -> Regression:
    """Read a user's table, and run the analysis on it."""
    table = read_study.sampled_rows(read_study.read_file(source, roles, analysis.strata))
    variables = read_study.read_for_analysis(table, roles, analysis)
    study = read_study.study_of_table(variables, draws=True)
    time = read_study.time_option(table, roles)
    return estimate(study, analysis.updated({"time": time}), progress)


def estimate(study: Study, analysis: Analysis, progress: Progress) -> Regression:
    """Run the analysis. It imputes unless the table is complete, or a selection model is asked."""
    design = declare_design(study, analysis)
    assert design.formula is not None
    analyser = Analyser(design.formula, plan_margins(design, analysis))
    if STACKED in study.names:
        return _pool_stacked_tables(design.study, analyser, analysis)
    if analysis.selection:
        return fit_heckman(design.study, design.formula, analysis.selection)
    return run_analyser(analyser, design, analysis, progress)


def plan_margins(design: Design, analysis: Analysis) -> Margins | None:
    if analysis.effect is None or design.formula is None:
        return None
    return Margins.plan(analysis.effect, design.study, design.formula, design.schedule)


def run_analyser(
    analyser: Analyser, design: Design, analysis: Analysis, progress: Progress
) -> Regression:
    """Impute whatever gaps the analyser cannot take, and give it the completed tables."""
    study = design.study
    departs = analysis.shift or analysis.tipping or analysis.reference
    if not departs and not study.gaps[analyser.required].any():
        method = ["No column of the formula has a gap."]
        return analyser.analyse(study, CompletedTables.given([study]), method)

    require_overlap(analyser.formula, study)
    imputer = Imputer.for_analysis(design, analysis, analyser.required)
    study = imputer.study
    skips.require_declared(study, imputer.analysis_variables, analysis.skip)
    tipping_term = None
    if analysis.tipping:  # before imputing, so that a wrong --term fails at once
        tipping_term = _tipping_term(analyser, analysis.term)

    imputations = imputer.impute(imputer.shifts, progress)
    method = methods_paragraph.describe_imputation(imputer, imputations)
    regression = analyser.analyse(study, CompletedTables.of(imputations), method)

    # Auxiliary variables are left out of the diagnostics.
    names = {study.names[column] for column in imputer.analysis_variables}
    diagnostics = [column for column in diagnose_columns(imputations) if column.name in names]
    warnings = convergence_warnings(diagnostics) + regression.warnings

    tipping = None
    if tipping_term:

        def estimate_term(shifted: Imputations) -> Coefficient:
            return analyser.term(CompletedTables.of(shifted), tipping_term)

        # A difference of marginal means is on the outcome's scale already.
        is_a_slope = tipping_term in regression.terms and tipping_term != "Intercept"
        ratio = regression.ratio if is_a_slope else None
        tipping = find_tipping_point(
            imputer, tipping_term, estimate_term, imputations, progress, ratio
        )
        warnings += tipping.warnings
    return replace(regression, drawn=diagnostics, warnings=warnings, tipping=tipping)


def _tipping_term(analyser: Analyser, requested: str | None) -> str:
    """Return the coefficient or the difference to watch. With --effect, the last is the default."""
    margins = analyser.margins
    if margins is None:
        return resolve_term(analyser.formula.names, requested)
    differences = margins.difference_names
    if requested is None and len(margins.study.support[margins.column]) == 2:
        return differences[-1]
    return resolve_term(analyser.formula.names + differences, requested)


def _pool_stacked_tables(study: Study, analyser: Analyser, analysis: Analysis) -> Regression:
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
        column for column in analyser.required if any(table.gaps[column].any() for table in tables)
    ]
    if incomplete:
        raise DataError(
            f"The completed tables still have gaps in {study.format_columns(incomplete)}. "
            "Impute those too, or name a skipped question with --skip."
        )

    completed = CompletedTables.given(tables)
    method = [f"The {len(tables)} completed tables were given, and are pooled by Rubin's rules."]
    # R can stack the incomplete table on top, as number 0. Only that shows the complete cases.
    is_original = imputation == 0
    if is_original.any():
        return analyser.analyse(study[is_original], completed, method)
    return replace(analyser.analyse(tables[0], completed, method), complete_cases={})
