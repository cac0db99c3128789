"""A regression on a table with gaps: impute, fit to each completed table, and pool."""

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
from unskew.tables.formulas.formula import Formula, formula_of
from unskew.tables.imputation import methods_paragraph, read_study, skips
from unskew.tables.imputation.chains.convergence import drawn_columns, unsettled
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.read_study import STACKED
from unskew.tables.readers.roles import TableRoles
from unskew.tables.regression.analysis_models import regress, regress_each, require_overlap
from unskew.tables.regression.heckman import heckman
from unskew.tables.regression.pooling import Solution, pool
from unskew.tables.regression.tipping import tipping_of, watched_term

logger = logging.getLogger(__name__)

_OVERDISPERSED = 1.5


def estimate_file(
    source: Source, roles: TableRoles, asked: Analysis, progress: Progress
) -> Regression:
    table = read_study.read_file(source, roles, asked.weight)
    if asked.weight is not None:
        table = table.complete_in("weight")
        weights = table.numbers("weight")
        table.refuse("weight", weights < 0, "a weight of 0 or more")
        table = table.without(weights == 0, "a weight of 0", "weight")
    read = read_study.variables_of(source, table, roles, f"{asked.formula} {asked.selection or ''}")
    found = estimate(read_study.study_of_table(read), asked, progress)
    for warning in found.warnings:
        logger.warning("%s", warning)
    return found


def estimate(study: Study, asked: Analysis, progress: Progress) -> Regression:
    study = skips.declared(study, asked.skip)
    formula = formula_of(asked.formula, study, asked.family)
    if STACKED in study.names:
        return _over_given_tables(study, formula, asked)
    if asked.selection:
        return heckman(study, formula, asked.selection)
    if not study.gaps[formula.needs].any() and not (asked.shift or asked.tipping):
        whole = [regress(formula, study, study.values)]
        return _regression(study, formula, whole, ["No column of the formula has a gap."])

    require_overlap(formula, study)
    imputer = Imputer.for_analysis(study, formula, asked)
    term = watched_term(formula.names, asked.term) if asked.tipping else None
    draws = imputer.draw(imputer.shifts, progress)
    fits = regress_each(imputer, draws)
    drawn, named = drawn_columns(draws), {study.names[column] for column in imputer.essential}
    found = _regression(study, formula, fits, methods_paragraph.of_imputation(imputer, draws))
    undeclared = [skipped.sentence for skipped in skips.found(study) if skipped.column in named]
    drawn = [column for column in drawn if column.name in named]
    warnings = [*undeclared, *unsettled(drawn), *found.warnings]
    tipping = tipping_of(imputer, term, draws, found.terms[term], progress) if term else None
    warnings += tipping.warnings if tipping else []
    return replace(found, drawn=drawn, warnings=warnings, tipping=tipping)


def _over_given_tables(study: Study, formula: Formula, asked: Analysis) -> Regression:
    """For the output of `impute --draws`, or of R's `complete(imp, "long")`."""
    if asked.shift or asked.tipping or asked.selection:
        raise ConfigError(
            f"This table has the column {STACKED}, so it is imputed already. For --shift, "
            "--tipping or --selection, give the table that has the gaps."
        )
    numbers = study.values[study.names.index(STACKED)]
    tables = [study[numbers == number] for number in np.unique(numbers[numbers > 0])]
    if len(tables) < 2 or len({len(table) for table in tables}) > 1:
        raise DataError(f"{STACKED} must number two or more completed tables of the same size.")
    if gappy := [c for c in formula.needs if any(table.gaps[c].any() for table in tables)]:
        raise DataError(
            f"The completed tables still have gaps in {study.listed(gappy)}. Impute those too, "
            "or name a skipped question with --skip."
        )
    fits = [regress(formula, table, table.values) for table in tables]
    method = [f"The {len(fits)} completed tables were given, and are pooled by Rubin's rules."]
    if not np.any(numbers == 0):  # the original rows, which R stacks on top
        return replace(_regression(tables[0], formula, fits, method), complete_cases={})
    return _regression(study[numbers == 0], formula, fits, method)


def _regression(
    study: Study, formula: Formula, fits: Sequence[Solution], method: list[str]
) -> Regression:
    warnings, complete = [], dict[str, Coefficient]()
    try:
        complete = pool([regress(formula, study, study.values)])
    except DataError as error:
        warnings.append(f"There is no complete-case result. {error.message}")
    empty = np.isnan(study.values[formula.needs])
    if left_out := np.sum((empty & study.unasked[formula.needs]).any(0)):
        warnings.append(
            f"{left_out:,} rows are left out, since a skipped question in the formula does not "
            "apply to them. To keep them, give their answer, as in --skip 'a=0 if b=0'."
        )
    dispersion = np.mean([fit.dispersion for fit in fits])
    if formula.family == "poisson" and fits[0].normal and dispersion > _OVERDISPERSED:
        warnings.append(
            f"The counts vary {dispersion:.1f} times as much as Poisson counts do, so the "
            "intervals are too narrow. For robust ones, give each row's id as --group."
        )
    return Regression(
        formula=formula.text,
        family=formula.family,
        outcome=formula.outcome.name,
        rows=len(study) - int(left_out),
        complete_rows=int(np.sum(~empty.any(0))),
        draws=len(fits) if len(fits) > 1 else 0,
        terms=pool(fits),
        complete_cases=complete,
        method=[*method, *methods_paragraph.of_errors(study)],
        warnings=warnings,
    )
