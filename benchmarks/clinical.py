"""`auto` against LightGBM on PhysioNet 2012, and the sparsity audit's own validity."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import torch
from torch import nn

import unskew
from benchmarks.measure import Row
from unskew.core.search import Job
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.kinds.tasks import TASKS
from unskew.progress import silent
from unskew.stats.bootstrap import resample
from unskew.stats.metrics import FOR_OUTCOMES
from unskew.stats.scored import Scored
from unskew.tables.data.panel import Panel
from unskew.tables.model import scores_of
from unskew.tables.readers.physionet import lines_of

_SIMULATIONS = 1000


def physionet(device: torch.device) -> Iterator[Row]:
    """Each learns from all of sets A and B, and set C tests."""
    source = published("physionet-2012")
    with tempfile.TemporaryDirectory() as scratch:
        folder = fetch(source, Path(scratch))
        panel, features = source.read(folder), _summaries(lines_of(folder))
    tests = panel.rows["tests"].to_numpy()
    features = features.reindex(panel.rows["id"]).to_numpy()
    started = time.process_time()
    trees = lightgbm.LGBMClassifier(
        n_estimators=700, num_leaves=12, learning_rate=0.02, colsample_bytree=0.15, verbosity=-1
    )
    peer = trees.fit(features[~tests], panel.targets[~tests]).predict_proba(features[tests])[:, 1]
    peer_seconds = time.process_time() - started
    for method in "boosting", "auto":
        started = time.process_time()
        task, job = TASKS[panel.task], Job.final(0, device.type, silent)
        model = task.fit_all(task.method(method).candidate({}), panel[~tests], job)
        taken = f"{time.process_time() - started:.0f} CPU s against {peer_seconds:.0f}"
        result, gains = _against(panel[tests], scores_of(model, panel[tests]), peer)
        yield f"PhysioNet set C: `{method}` against LightGBM", result, f"{gains}; {taken}"


def _summaries(lines: pd.DataFrame) -> pd.DataFrame:
    """From every reading, not from hourly steps."""
    lines = lines[lines["Value"] != -1]
    late = lines[lines["Time"].astype(str) >= "24"]
    usual = ["first", "last", "min", "max", "mean", "std", "count"]
    parts = [
        rows.groupby(["RecordID", "Parameter"], observed=True)["Value"].agg(how).unstack()
        for rows, how in ((lines, usual), (late, ["median", "sum"]))
    ]
    return pd.concat(parts, axis=1)


def _against(test: Panel, ours: np.ndarray, theirs: np.ndarray) -> tuple[str, str]:
    draws, results, gains = resample(len(test)), [], []
    for metric in FOR_OUTCOMES[:2]:
        mine, peer = (
            metric.measure(Scored(np.arange(len(test)), len(test), test.targets, scores), draws)
            for scores in (ours, theirs)
        )
        results.append(f"{metric.title} {mine.value:.4f} against {peer.value:.4f}")
        gains.append(f"{metric.title} gain {mine.gain_over(peer, True).estimate()}")
    return ", ".join(results), ", ".join(gains)


def audit(device: torch.device) -> Iterator[Row]:
    found = [
        unskew.audit_sparsity(lambda rows: np.nanmean(rows, 1), _gappy(seed), seed=seed)
        for seed in range(_SIMULATIONS)
    ]
    flagged = np.mean([audit.outcome == "sparsity bias" for audit in found])
    missed = np.mean([audit.drift.low * audit.drift.high > 0 for audit in found])
    yield (
        f"The audit of a predictor with no drift, in {_SIMULATIONS:,} simulations of 200 rows",
        f"Flagged in {flagged:.1%}",
        f"The interval misses zero in {missed:.1%}",
    )
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(60, 30), nn.ReLU(), nn.Linear(30, 1))
    for layer in network[::2]:
        nn.init.normal_(layer.weight, 0.05, 0.05)
    rows = torch.tensor(_gappy(0, 2000), dtype=torch.float32)
    normalised = nn.Sequential(unskew.SparsityNorm().fit(~rows.isnan()), network)
    plain = unskew.audit_sparsity(lambda x: network(x.nan_to_num()), rows).drift
    cured = unskew.audit_sparsity(normalised, rows).drift
    yield (
        "The audit of an untrained network whose weights have a positive mean",
        f"SN removes {1 - abs(cured.value / plain.value):.1%} of the drift",
        f"{plain} without SN, {cured} with it",
    )


def _gappy(seed: int, rows: int = 200) -> np.ndarray:
    rng = np.random.default_rng(seed)
    values = rng.uniform(1, 5, (rows, 60))
    return np.where(rng.random(values.shape) < rng.uniform(0.2, 0.9, (rows, 1)), values, np.nan)
