"""The missingness summary of a table, and what experiments track of it and of a regression."""

import re

from unskew.io import Table
from unskew.io.published import quietly
from unskew.results.regression import Regression
from unskew.tables.data.panel import Panel
from unskew.tables.imputation import missingness, read_study
from unskew.tables.imputation.read_study import study_of_panel
from unskew.tables.readers.roles import TableRoles


def describe_panel_missingness(panel: Panel) -> missingness.MissingnessSummary | None:
    """Describe a panel's missing values. Return None for time series, which have no fixed cells."""
    if panel.layout.grid:
        return None
    return missingness.describe(study_of_panel(panel))


def describe_table_missingness(
    table: Table, roles: TableRoles
) -> missingness.MissingnessSummary | None:
    """Describe a table's missing values, including the unlabelled rows that a panel drops."""
    with quietly():  # the first reading has already given its warnings
        variables = read_study.variables_of(table, roles)
        return missingness.describe(read_study.study_of_table(variables))


def tracked_metrics(regression: Regression | None) -> dict[str, float]:
    """Return the coefficients and any tipping point, under names that MLflow accepts."""
    if regression is None:
        return {}
    metrics = {}
    for name, term in regression.terms.items():
        key = _metric_key(name)
        metrics[f"term/{key}"] = term.value
        metrics[f"term_low/{key}"] = term.low
        metrics[f"term_high/{key}"] = term.high
        metrics[f"missing_information/{key}"] = term.missing_information

    population = regression.population
    if population and population.mean:
        for way, figure in population.mean.figures.items():
            metrics[f"population_mean/{way}"] = figure.value

    tipping = regression.tipping
    if tipping and tipping.shifts:
        for name, delta in zip(tipping.columns, tipping.shifts, strict=True):
            metrics[f"tipping_point/{_metric_key(name)}"] = delta
    return metrics


def _metric_key(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")
