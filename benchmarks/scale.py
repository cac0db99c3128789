"""Growth with the data, and memory where users × items would not fit."""

import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from pyarrow import csv

import unskew
from benchmarks.measure import Row, alone, long_tailed, now, seconds
from unskew.kinds.readers import published
from unskew.logs.data.prepare import prepare


def ten_million_rows(device: torch.device) -> Iterator[Row]:
    (small, _), _ = alone(_fit_res_dr, 1_000_000, device.type)
    (large, whole), peak = alone(_fit_res_dr, 10_000_000, device.type)
    yield (
        "`res-dr` on 10 million rows, 1 million users and 100,000 items",
        f"{peak:.1f} GB; an epoch takes {large / small:.1f}× that on a tenth",
        f"{large:.2f} s against {small:.3f} s; {whole:.0f} s for a fit with given settings",
    )


def lone_ids(device: torch.device) -> Iterator[Row]:
    methods = "res-dr", "dr", "autorec-item-sn"
    peaks = {method: alone(_use_lone_ids, method, device.type)[1] for method in methods}
    yield (
        "100,000 rows, each with its own user and item: fit, predict, evaluate, recommend",
        f"{max(peaks.values()):.1f} GB at most",
        ", ".join(f"`{method}` {peak:.1f} GB" for method, peak in peaks.items()),
    )


def top_n(device: torch.device) -> Iterator[Row]:
    log = long_tailed(100_000, 10_000, 2_000_000).to_frame()
    settings = {"penalty": 3, "offset_penalty": 1, "epochs": 10}
    model = unskew.fit(log, **_ROLES, positive=">=4", method="naive", settings=settings)
    users, items = (torch.randn(log[side].nunique(), 32) for side in ("user", "item"))
    bare = min(
        seconds(lambda: [(b @ items.T).topk(10) for b in users.split(400)]) for _ in range(3)
    )
    ours = min(seconds(lambda: model.recommend(k=10)) for _ in range(3))
    yield (
        "Top 10 for 100,000 users over 10,000 items",
        f"{ours / bare:.1f}× the time of a bare product and top-k",
        f"{ours:.1f} s against {bare:.1f} s",
    )


def kuairec_at_full_size(device: torch.device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        alone(_write_kuairec, Path(scratch))
        (ours, bare), peak = alone(_read_kuairec, Path(scratch))
    yield (
        "Read and check generated files in KuaiRec's layout, 17 million rows",
        f"{ours / bare:.1f}× the time of `pandas.read_csv`, in {peak:.1f} GB",
        f"{ours:.0f} s against {bare:.0f} s",
    )


def _write_kuairec(folder: Path) -> None:
    source, rng = published("kuairec"), np.random.default_rng(0)
    for name, rows in zip(source.files, source.counts.values(), strict=True):
        users, videos = np.sort(rng.integers(7176, size=rows)), rng.integers(10_728, size=rows)
        columns = {"user_id": users, "video_id": videos, "play_duration": videos}
        columns |= {"video_duration": videos, "time": pa.repeat("2020-07-05 00:08:23.438", rows)}
        columns |= {"date": users, "timestamp": users, "watch_ratio": rng.exponential(size=rows)}
        csv.write_csv(pa.table(columns), folder / name)


def _read_kuairec(folder: Path) -> tuple[float, float]:
    source, wanted = published("kuairec"), ["user_id", "video_id", "watch_ratio"]
    bare = seconds(lambda: [pd.read_csv(folder / name, usecols=wanted) for name in source.files])
    return seconds(lambda: prepare(source.read(folder), ">=2")), bare


_ROLES = {"user": "user", "item": "item", "label": "label"}


def _fit_res_dr(rows: int, device: str) -> tuple[float, float]:
    log = long_tailed(rows // 10, rows // 100, rows)
    rng = np.random.default_rng(0)
    # Random pairs with lower ratings; only their number matters for time and memory.
    random = log[rng.integers(rows, size=rows // 100)]
    random = replace(
        random, items=random.items[rng.permutation(len(random))], labels=random.labels - 1
    )
    ticks, started = [], now()
    unskew.fit(
        log.to_frame(),
        **_ROLES,
        random=random.to_frame(),
        positive=">=4",
        method="res-dr",
        settings={"penalty": 3, "offset_penalty": 1, "weights": {"uniform": 0.1}},
        device=device,
        progress=lambda *_: ticks.append(now()),
    )
    return statistics.median(b - a for a, b in pairwise(ticks[-40:])), now() - started


def _use_lone_ids(method: str, device: str) -> None:
    ids, rng = np.arange(100_000), np.random.default_rng(0)
    log = pd.DataFrame({"user": ids, "item": ids, "label": rng.integers(1, 6, len(ids))})
    options = {}
    if not method.startswith("autorec"):
        options = {"positive": ">=4", "random": log[:5000].assign(item=rng.permutation(5000))}
    model = unskew.fit(log, **_ROLES, method=method, device=device, **options)
    scored = model.predict(log).assign(label=log["label"])
    unskew.evaluate(scored, **_ROLES, positive=options.get("positive"))
    model.recommend(ids[:2000])
