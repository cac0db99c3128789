"""A hundred million rows on one machine, and one fit on a cluster.

UNSKEW_BENCH_ROWS sets a smaller size for either.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch

import unskew
from benchmarks.measure import Heading, Row, alone

ROLES = {"user": "user", "item": "item", "label": "label"}
_ROWS_IN_A_PART = 1_000_000
_FITS = {
    "bayes": {"settings": {"sweeps": 21}},  # the fewest that keep all sixteen draws
    "als": {
        "positive": ">=3",
        "settings": {"sweeps": 2, "penalty": 1.5, "unobserved": 0.2, "emphasis": 1},
    },
    "res-dr": {
        "positive": ">=4",
        "settings": {"epochs": 2, "penalty": 3, "offset_penalty": 1, "weights": {"uniform": 0.1}},
    },
}
_WORKERS, _WORKER_BYTES, _KILLED_AFTER = 3, 1.3e9, 8


def write_parts(folder: Path, rows: int, users: int, items: int) -> None:
    """Ratings in no order, with long tails and some repeats, and a random sample beside them."""
    rng = np.random.default_rng(0)
    tastes = [rng.normal(0, 0.7, (2, count)).astype(np.float32) for count in (users, items)]
    weights = rng.lognormal(0, 0.8, users), rng.lognormal(0, 1.3, items)

    def rated(count: int, weights: Any) -> pd.DataFrame:
        user, item = (
            rng.permutation(np.arange(len(own)).repeat(rng.multinomial(count, own / own.sum())))
            for own in weights
        )
        latent_score = (
            tastes[0][0, user] * tastes[1][0, item] + tastes[0][1, user] + tastes[1][1, item]
        )
        stars = np.rint(3.5 + latent_score + rng.standard_normal(count, np.float32)).clip(1, 5)
        return pd.DataFrame({"user": user, "item": item, "label": stars})

    (folder / "log").mkdir(parents=True)
    for part in range(max(1, rows // _ROWS_IN_A_PART)):
        rated(min(rows, _ROWS_IN_A_PART), weights).to_parquet(folder / "log" / f"{part:04}.parquet")
    rated(rows // 100, map(np.ones, (users, items))).to_parquet(folder / "random.parquet")


def fit_parts(folder: Path, method: str, **more: Any) -> tuple[float, float]:
    """CPU seconds from the files to a saved model, and those of the last sweep or epoch."""
    ticks, started = [], time.process_time()
    random = {"random": folder / "random.parquet"} if method == "res-dr" else {}
    more = {"progress": lambda *_: ticks.append(time.process_time()), "device": "cpu"} | more
    model = unskew.fit(folder / "log", **ROLES, method=method, **_FITS[method], **random, **more)
    model.save(folder / "model")
    return time.process_time() - started, ticks[-1] - ticks[-2] if ticks else 0


def on_one_machine(methods: tuple[str, ...], device: torch.device) -> Iterator[Row]:
    rows = int(os.environ.get("UNSKEW_BENCH_ROWS", 100_000_000))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: Path(scratch, str(count)) for count in (rows // 10, rows)}
        for count, folder in folders.items():
            write_parts(folder, count, count // 100, count // 1000)
        yield Heading("Method", "Peak", "Time", "Last pass", "With a tenth of the rows")
        for method in methods:
            ((tenth, step), small), ((whole, longer), peak) = (
                alone(fit_parts, folder, method) for folder in folders.values()
            )
            yield (
                f"`{method}`",
                f"{peak:.1f} GB",
                f"{whole:.0f} s",
                f"{longer:.1f} s",
                f"{small:.1f} GB, {tenth:.0f} s, {step:.1f} s",
            )


def on_a_cluster(device: torch.device) -> Iterator[Row]:
    from distributed import LocalCluster

    rows = int(os.environ.get("UNSKEW_BENCH_ROWS", 20_000_000))
    options = {"dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(
            n_workers=_WORKERS,
            threads_per_worker=1,
            memory_limit=_WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=options,
            silence_logs=50,
        ) as cluster,
    ):
        write_parts(folder := Path(scratch), rows, rows // 100, rows // 1000)
        pairs = pd.read_parquet(folder / "random.parquet")[:2000]
        yield Heading(
            "Method",
            "One machine",
            "The client",
            "Scores differ by",
            "Moved in a sweep",
            "A sweep",
            "After a worker is killed",
        )
        for method in "bayes", "als":
            _, whole = alone(fit_parts, folder, method)
            expected = unskew.load(folder / "model").predict(pairs)["score"]
            victim = cluster.workers[0].pid if method == "bayes" else None
            (seconds, moved), client = alone(
                _watched, folder, method, cluster.scheduler_address, victim
            )
            gap = (unskew.load(folder / "model").predict(pairs)["score"] - expected).abs().max()
            yield (
                f"`{method}`",
                f"{whole:.1f} GB",
                f"{client:.1f} GB",
                f"{gap:.1g}",
                f"{np.median(moved) / 1e6:,.0f} MB",
                f"{np.median(seconds):.1f} s",
                f"{seconds[_KILLED_AFTER - 1]:.0f} s" if victim else "Not tried",
            )


def _watched(folder: Path, method: str, address: str, victim: int | None) -> tuple[Any, Any]:
    """Seconds and bytes on loopback, from the second sweep on. One of our own workers dies."""
    marks = []

    def progress(label: str, done: int, total: int | None) -> None:
        if label.endswith("sweep"):
            marks.append((time.perf_counter(), psutil.net_io_counters(True)["lo"].bytes_sent))
            if victim and done == _KILLED_AFTER:
                psutil.Process(victim).kill()

    fit_parts(folder, method, cluster=address, progress=progress)
    return tuple(np.diff(marks, axis=0).T)


BENCHMARKS = {
    "large": partial(on_one_machine, ("bayes", "als")),
    "large-res-dr": partial(on_one_machine, ("res-dr",)),
    "cluster": on_a_cluster,
}
