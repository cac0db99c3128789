"""Diagnose imputations: compare them with the observed values, and test the chains for drift."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from unskew.results.imputed import DrawnColumn
from unskew.tables.imputation.associations import levels_by_frequency
from unskew.tables.imputation.chains.imputations import Imputations

_MAX_BARS = 12
_HISTOGRAM_BINS = 20
_SHARE_ON_A_GRID = 0.9
_DRIFT_ALPHA = 0.002
"""The significance level of the test for drift, shared among the columns."""


class _Distributions(NamedTuple):
    """The shares of a column's observed and imputed values in each bin."""

    bins: list[str] | list[float]
    """The labels of a bar chart, or the edges of a histogram."""
    observed: list[float]
    imputed: list[float]


def diagnose_columns(imputations: Imputations) -> list[DrawnColumn]:
    """Return the diagnostics of each imputed column, with the most missing values first."""
    columns = sorted(imputations.imputed, key=lambda column: -imputations.imputed[column].size)
    return [_diagnose_column(imputations, column) for column in columns]


def convergence_warnings(columns: list[DrawnColumn]) -> list[str]:
    """Return a warning that names the columns whose chains have not converged, if there are any."""
    drifting = [column for column in columns if not column.settled]
    if not drifting:
        return []
    names = ", ".join(repr(column.name) for column in drifting)
    n_iterations = len(drifting[0].trace[0])
    return [
        f"The chains have not settled for {names}: the imputed values were still drifting. "
        f"Give --iterations {4 * n_iterations}, or --drop a column that all but repeats another."
    ]


def _diagnose_column(imputations: Imputations, column: int) -> DrawnColumn:
    study = imputations.study
    observed = study.values[column, study.observed_rows(column)]
    imputed = imputations.imputed[column]
    imputed = imputed[:, ~np.isnan(imputed[0])]  # nobody may have had it at some visit
    trace = imputations.traces[column]

    if study.levels[column] or len(np.union1d(observed, imputed[0])) <= _MAX_BARS:
        levels = np.sort(levels_by_frequency(observed)[:_MAX_BARS])
        distributions = _Distributions(
            bins=[study.format_value(column, level) for level in levels],
            observed=[float(np.mean(observed == level)) for level in levels],
            imputed=[float(np.mean(imputed == level)) for level in levels],
        )
    else:
        distributions = _histograms(observed, imputed)

    observed_mean = None
    imputed_mean = None
    if study.levels[column] is None:
        observed_mean = float(observed.mean())
        imputed_mean = float(imputed.mean())
    return DrawnColumn(
        name=study.names[column],
        gaps=imputed.shape[1],
        observed_mean=observed_mean,
        imputed_mean=imputed_mean,
        settled=_has_converged(trace, len(imputations.imputed)),
        trace=trace[..., 0].tolist(),
        bins=distributions.bins,
        observed=distributions.observed,
        imputed=distributions.imputed,
    )


def _histograms(observed: np.ndarray, imputed: np.ndarray) -> _Distributions:
    low, high = np.quantile(np.r_[observed, imputed[0]], [0.005, 0.995])
    edges = np.histogram_bin_edges([low, high], _HISTOGRAM_BINS)
    # Rounded values lie on a grid. Unless every bin holds as many of its points, some bins dip.
    if grid := _grid_of(observed, low, high):
        origin, step = grid
        width = step * max(1, np.ceil((high - low) / step / _HISTOGRAM_BINS))
        start = origin + step * (np.floor((low - origin) / step) - 0.5)
        edges = np.arange(start, high + width, width)
    return _Distributions(
        bins=edges.tolist(),
        observed=(np.histogram(observed, edges)[0] / observed.size).tolist(),
        imputed=(np.histogram(imputed, edges)[0] / imputed.size).tolist(),
    )


def _grid_of(values: np.ndarray, low: float, high: float) -> tuple[float, float] | None:
    """Return a point and the step of the grid that nearly all values are rounded to, if any."""
    distinct, counts = np.unique(values[(low <= values) & (values <= high)], return_counts=True)
    # The commonest values show the grid. A few that were typed with more digits must not hide it.
    order = np.argsort(-counts, kind="stable")
    n_usual = 1 + np.searchsorted(counts[order].cumsum(), _SHARE_ON_A_GRID * counts.sum())
    usual = np.sort(distinct[order[:n_usual]])
    if len(usual) < 2:
        return None
    span = usual[-1] - usual[0]
    step = span / round(span / np.diff(usual).min())  # more exact than any one difference
    points = (usual - usual[0]) / step
    if not np.allclose(points, points.round(), rtol=0, atol=0.05):
        return None
    return float(usual[0]), float(step)


def _has_converged(trace: np.ndarray, n_columns: int) -> bool:
    """Test that the chains' means and standard deviations share no trend in their second half.

    A trend counts if a t-test across the chains finds it, and if it exceeds half of the standard
    deviation between the chains.
    """
    n_chains, n_iterations, _ = trace.shape
    if n_chains < 2:
        return True
    drift = trace[:, -1] - trace[:, (n_iterations - 1) // 2]
    critical_t = stdtrit(n_chains - 1, 1 - _DRIFT_ALPHA / n_columns)
    significant = critical_t * drift.std(0, ddof=1) / n_chains**0.5
    material = trace[:, -1].std(0, ddof=1) / 2
    rounding = 1e-9 * np.abs(trace).max()
    return bool(np.all(np.abs(drift.mean(0)) <= np.maximum(significant, material) + rounding))
