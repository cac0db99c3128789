"""Merge the rows of a pair that occurs more than once."""

from dataclasses import replace
from typing import Literal, TypeAlias

import pandas as pd

from unskew.logs.data.interactions import Interactions

Repeats: TypeAlias = Literal["last", "first", "mean"]


def merged(rows: Interactions, rule: Repeats) -> Interactions:
    keys = pd.Series(rows.pair_keys())
    if rule == "mean":
        rows = replace(
            rows, labels=pd.Series(rows.labels).groupby(keys).transform("mean").to_numpy()
        )
    return rows[~keys.duplicated(keep="first" if rule == "first" else "last").to_numpy()]
