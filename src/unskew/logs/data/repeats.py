"""Merge the rows of a pair that occurs more than once."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions

Repeats: TypeAlias = Literal["last", "first", "mean"]


def merged(rows: Interactions, rule: Repeats) -> Interactions:
    """Under any rule, a pair's weights add up."""
    keys = pd.Series(rows.users.codes.astype(np.int64) << 32 | rows.items.codes)
    if np.diff(np.sort(keys)).all():
        return rows
    if rule == "mean":
        rows = replace(
            rows, labels=pd.Series(rows.labels).groupby(keys).transform("mean").to_numpy()
        )
    if "weight" in rows.extras:
        total = pd.Series(rows.extras["weight"]).groupby(keys).transform("sum").to_numpy()
        rows = replace(rows, extras={**rows.extras, "weight": total})
    return rows[~keys.duplicated(keep="first" if rule == "first" else "last").to_numpy()]
