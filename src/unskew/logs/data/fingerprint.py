"""Whether a log holds rows that a model trained on, in any order and with any other columns.

Two independent logs share some rows by chance. But by Cauchy and Schwarz's inequality, rows match
no more often between them than within each. What exceeds that is rows that they have in common.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.logs.data.context_columns import Levels, anyone, roles_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogTraining

_SAMPLED = 8192
_SIGNIFICANT = 4
_LEAST_SHARE = 0.05
_AGREEMENT = 0.8
"""A pair that is only shown again is clicked again less often than this. A copied row always is."""
_FEWEST_IDENTICAL = 5
_PARTS = "fingerprint.log", "fingerprint.random"


def standing_for_users(anonymous: bool, levels: Levels) -> list[str]:
    """The context columns that tell requests apart, in a log that has no user ids."""
    return list(roles_of(levels)) if anonymous else []


def fingerprint(data: Observations | LogTraining) -> dict[str, np.ndarray]:
    """Of the log and of the random sample: counts of a fixed sample of keys."""
    context, kept = data.context, {}
    data = data.with_validation_rows() if isinstance(data, LogTraining) else data
    by = standing_for_users(context.anonymous, context.levels)
    for part, rows in zip(_PARTS, (data.log, data.random), strict=True):
        if rows:
            rows = replace(rows, users=anyone(len(rows))) if context.anonymous else rows
            for name, keys in _keys(rows, by).items():
                kept[f"{part}.{name}"] = _counts(keys)[:, :_SAMPLED].copy()
    return kept


def shares_rows(kept: Mapping[str, np.ndarray], rows: Interactions, by: list[str]) -> bool | None:
    """Whether `rows` overlap those of a fingerprint. None if `kept` holds none."""
    theirs = _keys(rows, by)

    def shared(part: str) -> bool:
        (shown, _), (clicked, sure) = (
            _overlap(kept[f"{part}.{name}"], keys) for name, keys in theirs.items()
        )
        return sure and clicked >= max(_LEAST_SHARE, _AGREEMENT * shown)

    parts = [part for part in _PARTS if f"{part}.rows" in kept]
    return any(map(shared, parts)) if parts else None


def _keys(rows: Interactions, by: list[str]) -> dict[str, np.ndarray]:
    keys = rows.pair_keys()
    for role in by:  # rounded, since a file keeps fewer digits than a frame
        keys = pd.util.hash_array(keys) + pd.util.hash_array(rows.extras[role].astype(np.float16))
    keys = keys.view(np.int64)
    return {"rows": keys, "clicks": keys[rows.targets != 0]}


def _counts(keys: np.ndarray) -> np.ndarray:
    return np.stack(np.unique(keys, return_counts=True))


def _overlap(ours: np.ndarray, keys: np.ndarray) -> tuple[float, bool]:
    """The share of the smaller log that is in the other, and whether chance cannot explain it."""
    theirs = _counts(keys[keys <= ours[0, -1]] if ours.shape[1] == _SAMPLED else keys)
    if ours.shape[1] >= _FEWEST_IDENTICAL and np.array_equal(ours, theirs):
        return 1.0, True
    both = pd.concat([pd.Series(n, index=key) for key, n in (ours, theirs)], axis=1)
    a, b = both.fillna(0).to_numpy(float).T
    if not a @ b:
        return 0.0, False
    within = a * (a - 1), b * (b - 1)
    excess = a * b
    if within[0].any() and within[1].any():
        ratio = np.sqrt(within[1].sum() / within[0].sum())
        excess -= (ratio * within[0] + within[1] / ratio) / 2
    share = excess.sum() / min(a.sum(), b.sum())
    return float(min(share, 1)), bool(excess.sum() > _SIGNIFICANT * np.linalg.norm(excess))
