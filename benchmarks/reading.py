"""Reading a large log, against pandas."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import torch
from pyarrow import csv

from benchmarks.measure import Row, alone, long_tailed, seconds
from unskew.kinds.readers import read_given

_ROLES = {"user": "user", "item": "item", "label": "label", "positive": ">=4"}


def ten_million_rows(device: torch.device) -> Iterator[Row]:
    for prefix, ids in ("", "numbers"), ("id-", "text"):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "log.csv")
            alone(_write, path, prefix)
            rounds = [(alone(_by_pandas, path)[0], *alone(_by_unskew, path)) for _ in range(3)]
        theirs, ours, peak = map(statistics.median, zip(*rounds, strict=True))
        yield (
            f"Read and index 10 million CSV rows: 1 million users, 100,000 items, ids as {ids}",
            f"{ours / theirs:.1f}× the time of `pandas.read_csv`, {peak:.1f} GB",
            f"{ours:.1f} s against {theirs:.1f} s; medians of three",
        )


def _write(path: Path, prefix: str) -> None:
    log = long_tailed(1_000_000, 100_000, 10_000_000).to_frame()
    for side in "user", "item":
        log[side] = log[side].cat.rename_categories(lambda name: prefix + name)
    csv.write_csv(pa.Table.from_pandas(log), path, csv.WriteOptions(quoting_style="none"))


def _by_pandas(path: Path) -> float:
    return seconds(lambda: pd.read_csv(path))


def _by_unskew(path: Path) -> float:
    return seconds(lambda: read_given(path, _ROLES))
