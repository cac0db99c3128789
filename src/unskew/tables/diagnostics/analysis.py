"""The regression that an experiment reports for a table, and what it tracks of that."""

import re
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError
from unskew.progress import silent
from unskew.results.analysis import Analysis
from unskew.results.regression import Regression
from unskew.tables.data.panel import Panel
from unskew.tables.imputation.read_study import study_of_panel


def run_analysis(panel: Panel, analysis: Analysis | None) -> Regression | None:
    """Run an experiment's analysis. It may use the test rows, since no model learns from it."""
    if analysis is None:
        return None
    # statsmodels is slow to import
    from unskew.tables.population.analysis import estimate_beside_random_rows
    from unskew.tables.regression.estimate import estimate

    if panel.layout.grid:
        raise ConfigError("An analysis needs a table with a row for each case, and not events.")
    # Sorting by key undoes the split's order, so that every seed imputes the same values.
    panel = panel[np.argsort(panel.rows["key"].to_numpy())]
    study = study_of_panel(panel)
    is_sampled = np.ones(len(study), np.bool_)
    if analysis.weight is not None:
        weights = study.values[study.column_index(analysis.weight, "analysis.weight")]
        study = replace(study, weights=weights)
        is_sampled = weights > 0
    if analysis.strata is not None:
        strata = study.values[study.column_index(analysis.strata, "analysis.strata")]
        is_sampled &= ~np.isnan(strata)
    study = study[is_sampled]
    if analysis.strata is not None:
        study = study.with_strata(strata[is_sampled], "analysis.strata")

    if panel.is_random.any():
        return estimate_beside_random_rows(study, panel.is_random[is_sampled], analysis, silent)
    return estimate(study, analysis, silent)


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
