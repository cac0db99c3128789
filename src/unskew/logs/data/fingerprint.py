"""Tell whether a log holds rows that a model trained on, in any order and with any other columns.

Two independent logs share some rows by chance. But by the Cauchy-Schwarz inequality, rows match
no more often between them than within each. What exceeds that is rows that they have in common.

A fingerprint is a bottom-k sketch: the smallest hashes of a log's rows, with their counts.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.logs.data.context_columns import Levels, anyone, roles_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogTraining

_SKETCH_SIZE = 8192
_SIGNIFICANT_Z = 4
_LEAST_SHARE = 0.05
_AGREEMENT = 0.8
"""A pair that is only shown again is clicked again less often than this. A copied row always is."""
_FEWEST_IDENTICAL = 5


class _Overlap(NamedTuple):
    share: float
    """The share of the smaller log that is in the other."""
    is_significant: bool


def request_columns(anonymous: bool, levels: Levels) -> list[str]:
    """Name the context columns that tell requests apart, in a log that has no user ids."""
    if anonymous:
        return list(roles_of(levels))
    return []


def fingerprint(data: Observations | LogTraining) -> dict[str, np.ndarray]:
    """Sketch the rows and the clicks of the log and of the random sample."""
    if isinstance(data, LogTraining):
        data = data.with_validation_rows()
    anonymous = data.context.anonymous
    columns = request_columns(anonymous, data.context.levels)
    sketches = {}
    for part, rows in ("log", data.log), ("random", data.random):
        if not rows:
            continue
        if anonymous:
            rows = replace(rows, users=anyone(len(rows)))
        for name, keys in _keys(rows, columns).items():
            sketches[f"fingerprint.{part}.{name}"] = _counts(keys)[:, :_SKETCH_SIZE].copy()
    return sketches


def merge_fingerprints(fingerprints: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the fingerprints of logs that share no user."""
    fingerprints = [sketches for sketches in fingerprints if sketches]
    merged = {}
    for name in fingerprints[0]:
        sketch = np.hstack([sketches[name] for sketches in fingerprints])
        merged[name] = sketch[:, np.argsort(sketch[0])[:_SKETCH_SIZE]]
    return merged


def shares_rows(
    sketches: Mapping[str, np.ndarray], rows: Interactions, columns: list[str]
) -> bool | None:
    """Return whether `rows` overlap those of a fingerprint, or None if there is no fingerprint."""
    if "fingerprint.log.rows" not in sketches:
        return None
    keys = _keys(rows, columns)
    for part in "fingerprint.log", "fingerprint.random":
        if f"{part}.rows" not in sketches:
            continue
        shown = _overlap(sketches[f"{part}.rows"], keys["rows"])
        clicked = _overlap(sketches[f"{part}.clicks"], keys["clicks"])
        if clicked.is_significant and clicked.share >= max(_LEAST_SHARE, _AGREEMENT * shown.share):
            return True
    return False


def _keys(rows: Interactions, columns: list[str]) -> dict[str, np.ndarray]:
    keys = rows.pair_keys()
    for role in columns:  # rounded, since a file keeps fewer digits than a frame
        keys = pd.util.hash_array(keys) + pd.util.hash_array(rows.extras[role].astype(np.float16))
    keys = keys.view(np.int64)
    return {"rows": keys, "clicks": keys[rows.targets != 0]}


def _counts(keys: np.ndarray) -> np.ndarray:
    """Return two rows: the distinct keys in order, and how often each occurs."""
    return np.stack(np.unique(keys, return_counts=True))


def _overlap(sketch: np.ndarray, keys: np.ndarray) -> _Overlap:
    if sketch.shape[1] == _SKETCH_SIZE:
        keys = keys[keys <= sketch[0, -1]]
    new_sketch = _counts(keys)
    if sketch.shape[1] >= _FEWEST_IDENTICAL and np.array_equal(sketch, new_sketch):
        return _Overlap(1.0, True)

    by_key = [pd.Series(counts, index=distinct) for distinct, counts in (sketch, new_sketch)]
    old, new = pd.concat(by_key, axis=1).fillna(0).to_numpy(float).T
    if old @ new == 0:
        return _Overlap(0.0, False)

    # Pairs of equal rows between the logs, less the most that chance can explain.
    excess = old * new
    within_old = old * (old - 1)
    within_new = new * (new - 1)
    if within_old.any() and within_new.any():
        ratio = np.sqrt(within_new.sum() / within_old.sum())
        excess -= (ratio * within_old + within_new / ratio) / 2
    share = excess.sum() / min(old.sum(), new.sum())
    is_significant = excess.sum() > _SIGNIFICANT_Z * np.linalg.norm(excess)
    return _Overlap(float(min(share, 1)), bool(is_significant))
