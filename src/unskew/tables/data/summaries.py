"""Turn time series into a table of summary statistics for each variable."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew.tables.data.panel import Panel, Variable
from unskew.tables.data.scale import VariableScale


def summarise_panel(panel: Panel, scales: Sequence[VariableScale]) -> Panel:
    """Return a panel of one step, whose variables are the summary statistics."""
    variables = []
    for index, (variable, scale) in enumerate(zip(panel.layout.variables, scales, strict=True)):
        # One row is enough to learn the statistics' names.
        for statistic in _statistics(panel.values[:1, :, index], scale):
            levels = variable.levels
            if statistic == "count":
                levels = None
            variables.append(Variable(name=f"{variable.name}: {statistic}", levels=levels))
    layout = panel.layout.model_copy(update={"variables": variables, "grid": None})
    return replace(panel, values=summarise_values(panel.values, scales), layout=layout)


def summarise_values(values: np.ndarray, scales: Sequence[VariableScale]) -> np.ndarray:
    """Reduce rows × steps × variables to rows × 1 × statistics."""
    by_variable = np.ascontiguousarray(np.moveaxis(values, 2, 0))
    columns: list[np.ndarray] = []
    for series, scale in zip(by_variable, scales, strict=True):
        columns.extend(_statistics(series, scale).values())
    return np.stack(columns, axis=1, dtype=np.float32)[:, None]


def _statistics(series: np.ndarray, scale: VariableScale) -> dict[str, np.ndarray]:
    """Return the statistics of one variable's rows × steps, by name."""
    n_rows, n_steps = series.shape
    rows = np.arange(n_rows)
    observed = ~np.isnan(series)
    last = series[rows, n_steps - 1 - observed[:, ::-1].argmax(1)]
    if scale.static or not scale.share or n_steps == 1:
        return {"value": last}
    if scale.levels is not None:
        return {"last": last, "count": observed.sum(1)}

    first = series[rows, observed.argmax(1)]
    second_half = series[:, n_steps // 2 :]
    # A row with no value gives NaN, as it should, and a warning.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {
            "first": first,
            "last": last,
            "lowest": np.fmin.reduce(series, 1),
            "highest": np.fmax.reduce(series, 1),
            "mean": np.nanmean(series, 1),
            "deviation": np.nanstd(series, 1),
            "count": observed.sum(1),
            "late mean": np.nanmean(second_half, 1),
            "late sum": np.nansum(second_half, 1),
            "change": last - first,
        }
