"""Measure a comparison's chosen model within subgroups, such as each sex or site."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.stats.bootstrap import resample
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.metrics import MEAN_ERROR, measure
from unskew.tables.data.panel import SUBGROUP, Panel
from unskew.tables.metrics import metrics_for, to_scored

_MAX_LEVELS = 12


@dataclass(frozen=True)
class Subgroup:
    """The metrics in the rows where a column has one level."""

    column: str
    level: str
    rows: int
    metrics: dict[str, Estimate]


def evaluate_subgroups(test: Panel, scores: np.ndarray) -> list[Subgroup]:
    """Measure the `scores` in each subgroup that has enough cases."""
    subgroups = []
    for column, level, mask in _subgroup_masks(test):
        rows = test[mask]
        if rows.rows["group"].nunique() < FEWEST_USERS:
            continue
        metrics = _evaluate(rows, scores[mask])
        subgroups.append(Subgroup(column=column, level=level, rows=len(rows), metrics=metrics))
    return subgroups


def _subgroup_masks(test: Panel) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each subgroup's column, level and rows. Only a column's commonest levels count."""
    for column in test.subgroups:
        values = test.rows[column]
        for level in sorted(values.value_counts().index[:_MAX_LEVELS], key=_level_order):
            yield column.removeprefix(SUBGROUP), level, (values == level).to_numpy()


def _level_order(level: str) -> tuple[float, str]:
    """Sort levels by any number that they start with, and then by their text."""
    number = pd.to_numeric(level.partition(" ")[0], errors="coerce")
    return np.nan_to_num(number, nan=np.inf), level


def _evaluate(rows: Panel, scores: np.ndarray) -> dict[str, Estimate]:
    metrics = metrics_for(rows)
    # Over all classes, probabilities and outcomes both sum to 1, so the mean error is always 0.
    if not rows.layout.classes:
        metrics.append(MEAN_ERROR)
    scored = to_scored(rows, scores)
    results = measure(scored, metrics, resample(scored.n_users), probabilities=True)
    return {
        name: result.estimate("cases")
        for name, result in results.items()
        if np.isfinite(result.value)
    }
