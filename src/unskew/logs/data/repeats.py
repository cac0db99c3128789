"""Merge the rows of a pair that occurs more than once."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions

Repeats: TypeAlias = Literal["last", "first", "mean"]


def merge_repeats(rows: Interactions, rule: Repeats) -> Interactions:
    """Return one row per pair, with its first, last or mean label. A pair's weights add up."""
    keys = pd.Series(rows.users.codes.astype(np.int64) << 32 | rows.items.codes)
    if np.diff(np.sort(keys)).all():  # no pair repeats
        return rows

    if rule == "mean":
        means = pd.Series(rows.labels).groupby(keys).transform("mean").to_numpy()
        rows = replace(rows, labels=means)
    if "weight" in rows.extras:
        totals = pd.Series(rows.extras["weight"]).groupby(keys).transform("sum").to_numpy()
        rows = replace(rows, extras={**rows.extras, "weight": totals})
    keep = "first" if rule == "first" else "last"
    return rows[~keys.duplicated(keep=keep).to_numpy()]
