"""Select the methods that a verdict compares, without looking at the test rows."""

from collections.abc import Callable, Sequence

import pandas as pd

from unskew.core.comparison import score_column
from unskew.stats.bootstrap import Resampled, simultaneous_intervals
from unskew.stats.metrics import Metric
from unskew.stats.verdict import can_judge, merit

_MAX_SELECTION_SPLITS = 3
_MIN_TEST_SHARE = 2 / 3
"""The share of the test rows that must remain once the selection rows are taken out."""


def selection_rows(
    rows: pd.DataFrame, seeds: Sequence[int], labels: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that select the methods, and the test rows that are not among them.

    Selection uses the validation rows of the first few splits, and their random training rows
    where every method has a cross-fitted score. One split's validation rows are other splits' test
    rows, and a row must not test a choice that it helped to make.
    """
    scored_by_all = rows[[score_column(label) for label in labels]].notna().all(axis=1)
    is_cross_fitted = (rows["part"] == "random_train") & scored_by_all
    held_out = rows[(rows["part"] == "validation") | is_cross_fitted]
    test = rows[rows["part"] == "test"]

    for n_splits in range(_MAX_SELECTION_SPLITS, 0, -1):
        selection = held_out[held_out["seed"].isin(seeds[:n_splits])]
        remaining_test = test[~test["key"].isin(selection["key"])]
        if len(remaining_test) >= _MIN_TEST_SHARE * len(test):
            break
    return selection, remaining_test


def select_best(
    labels: Sequence[str],
    figure_of: Callable[[str], Resampled],
    metric: Metric,
    default: str | None,
) -> str | None:
    """Return the best method. If the default is among them, another must beat it significantly.

    The best of many methods on a few rows is mostly the luckiest, so the intervals are
    simultaneous.
    """

    def merit_of(label: str) -> float:
        return merit(figure_of(label).value, metric)

    if default is None or default not in labels:
        return max(labels, key=merit_of, default=None)

    leads = {}
    for label in labels:
        lead = figure_of(label).gain_over(figure_of(default), metric.higher_is_better)
        if label != default and can_judge(lead):
            leads[label] = lead
    intervals = zip(leads, simultaneous_intervals(list(leads.values())), strict=True)
    winners = [label for label, interval in intervals if interval.low > 0]
    return max(winners, key=merit_of, default=default)
