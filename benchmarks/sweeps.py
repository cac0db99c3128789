"""The speed of a sweep: `bayes` against a core's limits, ALS against implicit, and on a GPU."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import unskew
from benchmarks import autorec
from benchmarks.large import ROLES, write_parts
from benchmarks.measure import Row, now, seconds
from benchmarks.peers import needs
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.ops.workspace import find_workspace

_SHAPES = {14: (1_000_000, 100_000), 30: (70_000, 10_000)}
"""Users and items by the rank that ten million rows then get."""
_TIMING = """
import sys, time, unskew
ticks = []
def progress(label, done, total):
    ticks.append(time.process_time())
    if done == 13:
        sys.exit(print((ticks[-1] - ticks[-7]) / 6))
settings = {"sweeps": 36, "draws": 4, "rank": int(sys.argv[2]), "components": 32}
roles = {"user": "user", "item": "item", "label": "label"}
unskew.fit(sys.argv[1], **roles, method="bayes", settings=settings, device="cpu", progress=progress)
"""
"""Six sweeps after the burn-in, so that their summing up counts."""
_IDS, _RANK, _SWEEPS = {"user": "user", "item": "item"}, 64, (2, 3, 4, 6, 8, 11, 15)


def of_bayes(device: torch.device) -> Iterator[Row]:
    rows = int(os.environ.get("UNSKEW_BENCH_ROWS", 10_000_000))
    with tempfile.TemporaryDirectory() as scratch:
        for rank, shape in _SHAPES.items():
            users, items = (count * rows // 10_000_000 for count in shape)
            write_parts(folder := Path(scratch, str(rank)), rows, users, items)
            printed = subprocess.check_output(
                [sys.executable, "-c", _TIMING, folder / "log", str(rank)],
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
            sweep = float(printed)
            arithmetic, memory = _least_seconds(rows, users + items, rank + 1)
            yield (
                f"`bayes`, rank {rank}, {rows:,} rows of {users:,} users and {items:,} items",
                f"{sweep:.2f} CPU s a sweep",
                f"At peak rates, arithmetic is {arithmetic / sweep:.0%} of that, and reading its "
                f"operands {memory / sweep:.0%}",
            )


def _least_seconds(rows: int, ids: int, size: int) -> tuple[float, float]:
    """By one core's rate of dense products, and its rate of reading memory in order."""
    square, long = np.ones((1500, 1500), np.float32), np.ones(100_000_000, np.float32)
    multiply, read = (
        min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))
        for work in (lambda: square @ square, long.max)
    )
    operations = 2 * rows * size * (size + 5) + ids * size * (size**2 / 3 + 6 * size + 4 * 34)
    floats = 2 * rows * (size + 2) + ids * (2 * size + 34)
    return operations * multiply / (2 * len(square) ** 3), floats * read / len(long)


@needs("implicit")
def of_als(device: torch.device) -> Iterator[Row]:
    """Each is tuned on validation rows, and then timed from a frame to a model."""
    source = published("ml-1m")
    log = source.read(fetch(source, find_workspace() / "data" / "01_raw")).log.to_frame()
    log = log.loc[log["label"] >= 4, ["user", "item"]].astype(int)
    lots = np.random.default_rng(0).random(len(log))
    train, test = log[lots < 0.8], log[lots >= 0.8]
    grid = [{"regularization": r, "alpha": a} for r, a in product((10, 30, 100), (1, 3, 8))]
    theirs = max(
        grid,
        key=lambda own: _recall(
            _implicit(log[lots < 0.7], 8, own), log[(lots >= 0.7) & (lots < 0.8)]
        ),
    )
    ours = unskew.fit(train, **_IDS, method="als", settings={"rank": _RANK}).settings | {
        "emphasis": 1
    }
    fits = {
        "implicit": lambda sweeps: _implicit(train, sweeps, theirs),
        "unskew": lambda sweeps: _unskew(train, ours | {"sweeps": sweeps}),
    }
    curves = {name: [_timed(fit, sweeps, test) for sweeps in _SWEEPS] for name, fit in fits.items()}
    target = 0.99 * max(recall for recall, _ in curves["implicit"])
    peer, own = (
        next((spent for recall, spent in curve if recall >= target), np.inf)
        for curve in curves.values()
    )
    yield (
        f"ALS of rank {_RANK} on MovieLens 1M, to 99% of implicit's best Recall@20 ({target:.4f})",
        f"{own / peer:.2f}× implicit's CPU time",
        "; ".join(
            f"{name} " + ", ".join(f"{recall:.4f} in {spent:.2f} s" for recall, spent in curve)
            for name, curve in curves.items()
        ),
    )


def _matrix(rows: pd.DataFrame) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows["user"], rows["item"])))


def _implicit(rows: pd.DataFrame, sweeps: int, settings: dict[str, Any]) -> Callable[[], Any]:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            _RANK, iterations=sweeps, random_state=0, **{"use_gpu": False} | settings
        )
        model.fit(picks := _matrix(rows), show_progress=False)
    users = rows["user"].unique()
    return lambda: pd.DataFrame(
        {"user": users.repeat(20), "item": model.recommend(users, picks[users], 20)[0].ravel()}
    )


def _unskew(rows: pd.DataFrame, settings: dict[str, Any]) -> Callable[[], Any]:
    model = unskew.fit(rows, **_IDS, method="als", settings=settings, device="cpu")
    return lambda: model.recommend(k=20)[["user", "item"]].astype(int)


def _recall(lists: Callable[[], Any], test: pd.DataFrame) -> float:
    found = test.merge(lists().assign(hit=1.0), how="left").fillna(0)
    return found.groupby("user")["hit"].mean().mean()


def _timed(fit: Any, sweeps: int, test: pd.DataFrame) -> tuple[float, float]:
    started = time.process_time()
    lists = fit(sweeps)
    spent = time.process_time() - started
    return _recall(lists, test), spent


def on_a_gpu(device: torch.device) -> Iterator[Row]:
    if not torch.cuda.is_available():
        yield "On a GPU", "Skipped: PyTorch finds none", ""
        return
    yield from beside_the_cpu("cuda", 10_000_000)
    yield from autorec.on_the_shape_of_movielens_10m(torch.device("cuda"))
    run = ["kedro", "run", "--pipelines", "coat"]
    with_it, without = (
        seconds(lambda more=more: subprocess.run(run, check=True, env=os.environ | more))
        for more in ({}, {"CUDA_VISIBLE_DEVICES": ""})
    )
    yield f"`{' '.join(run)}`", f"{with_it / without:.2f}× the CPU's time", f"{with_it:.0f} s"


def beside_the_cpu(device: str, rows: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        write_parts(Path(scratch), rows, rows // 143, rows // 1000)
        log = pd.read_parquet(Path(scratch, "log"))
    als = {"rank": _RANK, "penalty": 1.5, "unobserved": 0.2, "emphasis": 1}
    fits = {"bayes": (ROLES, {"rank": 30, "sweeps": 20, "draws": 4}), "als": (_IDS, als)}
    for method, (roles, settings) in fits.items():
        (model, there), (_, here) = (
            _sweeping(log, **roles, method=method, settings=settings, device=own)
            for own in (device, "cpu")
        )
        yield (
            f"A sweep of `{method}` on {rows:,} rows",
            f"{there:.3f} s, or {rows / there / 1e6:.0f} million rows a second",
            f"{here:.2f} s on the CPU",
        )
        there, here = (
            seconds(lambda own=own, model=model: model.recommend(device=own))
            for own in (device, "cpu")
        )
        yield f"Every user's top 10 by `{method}`", f"{there:.2f} s", f"{here:.2f} s on the CPU"
    if importlib.util.find_spec("implicit") and importlib.import_module("implicit.gpu").HAS_CUDA:
        short, long = (seconds(lambda n=n: _implicit(log, n, {"use_gpu": True})) for n in (2, 12))
        yield "A sweep of implicit's ALS", f"{(long - short) / 10:.3f} s", ""
    yield (
        "`auto` on the same rows",
        f"{seconds(lambda: unskew.fit(log, **ROLES, device=device)):.0f} s",
        "",
    )


def _sweeping(log: pd.DataFrame, **options: Any) -> tuple[unskew.Model, float]:
    """The model, and the seconds of each of its last six sweeps."""
    ticks = []
    model = unskew.fit(log, **options, progress=lambda *_: ticks.append(now()))
    return model, (ticks[-1] - ticks[-7]) / 6


BENCHMARKS = {"sweep": of_bayes, "als": of_als, "gpu": on_a_gpu}
