"""A comparison's metrics within subgroups, such as each sex or site."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.stats.bootstrap import resample
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.metrics import MEAN_ERROR, measure
from unskew.tables.data.panel import SUBGROUP, Panel
from unskew.tables.metrics import metrics_for, scored

_MOST_LEVELS = 12


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    rows: int
    by_method: dict[str, dict[str, Estimate]]


def by_subgroup(test: Panel, scores: Mapping[str, np.ndarray]) -> list[Subgroup]:
    """The first is everyone. `scores` are by method."""
    parts = [("", "all", np.ones(len(test), bool))]
    for column in test.subgroups:
        own = test.rows[column]
        levels = sorted(own.value_counts().index[:_MOST_LEVELS], key=_in_order)
        parts += [(column.removeprefix(SUBGROUP), at, (own == at).to_numpy()) for at in levels]
    return [
        Subgroup(column, level, len(part), {m: _measured(part, s[at]) for m, s in scores.items()})
        for column, level, at in parts
        if (part := test[at]).rows["group"].nunique() >= FEWEST_USERS
    ]


def _in_order(level: str) -> tuple[float, str]:
    """By any number that it starts with."""
    number = pd.to_numeric(level.partition(" ")[0], errors="coerce")
    return np.nan_to_num(number, nan=np.inf), level


def _measured(part: Panel, scores: np.ndarray) -> dict[str, Estimate]:
    rows, metrics = scored(part, scores), metrics_for(part)
    # Over all classes, chances and outcomes both add up to 1, so their mean error says nothing.
    metrics += [] if part.layout.classes else [MEAN_ERROR]
    figures = measure(rows, metrics, resample(rows.n_users), probabilities=True)
    return {name: f.estimate("cases") for name, f in figures.items() if np.isfinite(f.value)}
