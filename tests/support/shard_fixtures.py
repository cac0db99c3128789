"""Logs for the tests of shards, devices, checkpoints and clusters."""

import numpy as np
import pytest

from benchmarks.measure import long_tailed
from unskew.logs.data import shards


@pytest.fixture
def small_shards(monkeypatch):
    """So that a small log has several."""
    monkeypatch.setattr(shards, "_LEAST_WORK", 1500)


@pytest.fixture(scope="module")
def repeating_log():
    """With repeated pairs, equal times, and ids that sort otherwise as text than as numbers."""
    rows, rng = (
        long_tailed(200, 80, 3500).to_frame().astype({"user": int, "item": str}),
        np.random.default_rng(0),
    )
    rows = rows.iloc[rng.permutation(np.r_[: len(rows), :300])].reset_index(drop=True)
    noisy = np.where(rng.random(len(rows)) < 0.1, 3, rows["label"])
    return rows.assign(
        label=noisy, day=rng.integers(50, size=len(rows)), plays=rng.integers(9, size=len(rows))
    )


@pytest.fixture(scope="module")
def log_parts(repeating_log, tmp_path_factory):
    """As Spark leaves them: one has no rows."""
    folder = tmp_path_factory.mktemp("parts")
    for at, (start, end) in enumerate(
        [(0, 900), (900, 900), (900, 2500), (2500, len(repeating_log))]
    ):
        repeating_log[start:end].to_parquet(folder / f"part-{at}.parquet")
    return folder
