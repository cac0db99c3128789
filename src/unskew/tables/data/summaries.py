"""A series as a table: each variable's course in a few numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew.tables.data.panel import Panel, Variable
from unskew.tables.data.scale import VariableScale


def summarised(panel: Panel, scales: Sequence[VariableScale]) -> Panel:
    variables = [
        Variable(
            name=f"{variable.name}: {name}", levels=None if name == "count" else variable.levels
        )
        for at, (variable, scale) in enumerate(zip(panel.layout.variables, scales, strict=True))
        for name in _summary(panel.values[:1, :, at], scale)
    ]
    layout = panel.layout.model_copy(update={"variables": variables, "grid": None})
    return replace(panel, values=summaries(panel.values, scales), layout=layout)


def summaries(values: np.ndarray, scales: Sequence[VariableScale]) -> np.ndarray:
    courses = np.ascontiguousarray(np.moveaxis(values, 2, 0))
    columns = [c for pair in zip(courses, scales, strict=True) for c in _summary(*pair).values()]
    return np.stack(columns, axis=1, dtype=np.float32)[:, None]


def _summary(course: np.ndarray, scale: VariableScale) -> dict[str, np.ndarray]:
    rows, steps, observed = np.arange(len(course)), course.shape[1], ~np.isnan(course)
    first, last = observed.argmax(1), steps - 1 - observed[:, ::-1].argmax(1)
    if scale.static or not scale.share or steps == 1:
        return {"value": course[rows, last]}
    if scale.levels is not None:
        return {"last": course[rows, last], "count": observed.sum(1)}
    late = course[:, steps // 2 :]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all gaps give NaN
        return {
            "first": course[rows, first],
            "last": course[rows, last],
            "lowest": np.fmin.reduce(course, 1),
            "highest": np.fmax.reduce(course, 1),
            "mean": np.nanmean(course, 1),
            "deviation": np.nanstd(course, 1),
            "count": observed.sum(1),
            "late mean": np.nanmean(late, 1),
            "late sum": np.nansum(late, 1),
            "change": course[rows, last] - course[rows, first],
        }
