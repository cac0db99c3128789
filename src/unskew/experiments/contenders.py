"""Which methods a verdict is about. No test row has a say in that."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from unskew.core.comparison import score_column
from unskew.stats.bootstrap import Resampled, simultaneous
from unskew.stats.estimate import FEWEST_USERS
from unskew.stats.metrics import Metric

_MOST_SPLITS = 3
_TEST_ROWS_KEPT = 2 / 3
"""One split's choosing rows are other splits' test rows, and must not judge their own choice."""


def choosing_rows(
    rows: pd.DataFrame, seeds: Sequence[int], labels: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that choose, from the first few splits, and the test rows that are none of those.

    Random training rows choose too, where every method has a cross-fitted score for them.
    """
    scored = rows[[score_column(label) for label in labels]].notna().all(axis=1)
    held_out = rows[(rows["part"] == "validation") | (rows["part"] == "random_train") & scored]
    test = rows[rows["part"] == "test"]
    for splits in range(_MOST_SPLITS, 0, -1):
        choosing = held_out[held_out["seed"].isin(seeds[:splits])]
        untouched = test[~test["key"].isin(choosing["key"])]
        if len(untouched) >= _TEST_ROWS_KEPT * len(test):
            break
    return choosing, untouched


def favourite(
    labels: Sequence[str], figure: Callable[[str], Resampled], by: Metric, default: str | None
) -> str | None:
    """The best of them, but the default unless that is beaten beyond chance.

    The best of many on a few rows is mostly the luckiest, so the intervals are simultaneous.
    """

    def merit(label: str) -> float:
        value = figure(label).value
        return -np.inf if np.isnan(value) else value if by.higher_is_better else -value

    if default is None or default not in labels:
        return max(labels, key=merit, default=None)
    leads = {
        label: lead
        for label in labels
        for lead in [figure(label).gain_over(figure(default), by.higher_is_better)]
        if label != default and np.isfinite(lead.value) and lead.users.sum() >= FEWEST_USERS
    }
    intervals = zip(leads, simultaneous(list(leads.values())), strict=True)
    return max((label for label, lead in intervals if lead.low > 0), key=merit, default=default)
