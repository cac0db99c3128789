"""Reading a large log and a wide table, against pandas."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from pyarrow import csv

from benchmarks.measure import Row, alone, long_tailed, seconds
from unskew.kinds.readers import read_given

_ROLES = {"user": "user", "item": "item", "label": "label", "positive": ">=4"}
_ROUNDS = 3


def ten_million_rows(device: torch.device) -> Iterator[Row]:
    log = long_tailed(1_000_000, 100_000, 10_000_000).to_frame()
    for prefix, ids in ("", "numbers"), ("id-", "text"):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "log.csv")
            _write(log, prefix, path)
            (theirs, ours), peak = alone(_medians, path, _ROLES)
        clock, cpu = ours / theirs
        yield (
            f"Read and index 10 million CSV rows: 1 million users, 100,000 items, ids as {ids}",
            f"{clock:.2f}× the time of `pandas.read_csv`, and {cpu:.2f}× its CPU time",
            f"{ours[0]:.1f} s against {theirs[0]:.1f} s, and {ours[1]:.1f} against {theirs[1]:.1f} "
            f"CPU-s; {pa.cpu_count()} threads; the process peaks at {peak:.1f} GB",
        )

    yield _wide_table()


def _wide_table() -> Row:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100_000, 100)).round(4)
    values[rng.random(values.shape) < 0.1] = np.nan
    table = pd.DataFrame(values).add_prefix("x").assign(y=rng.integers(2, size=len(values)))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        table.to_csv(path, index=False)
        (theirs, ours), _ = alone(_medians, path, {"label": "y"})
    clock, cpu = ours / theirs
    return (
        "Read and type a CSV table of 100,000 rows and 100 numeric columns, a tenth of it gaps",
        f"{clock:.2f}× the time of `pandas.read_csv`, and {cpu:.2f}× its CPU time",
        f"{ours[0]:.1f} s against {theirs[0]:.1f} s",
    )


def _write(log: pd.DataFrame, prefix: str, path: Path) -> None:
    ids = {side: log[side].cat.rename_categories(prefix.__add__) for side in ("user", "item")}
    table = pa.Table.from_pandas(log.assign(**ids))
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def _medians(path: Path, roles: dict[str, str]) -> np.ndarray:
    """pandas' row and ours, of clock and CPU seconds. The two take turns."""
    readers = lambda: pd.read_csv(path), lambda: read_given(path, roles)
    return np.median([list(map(_timed, readers)) for _ in range(_ROUNDS)], axis=0)


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    started = time.process_time()
    return seconds(work), time.process_time() - started
