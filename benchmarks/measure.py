"""Clocks, peak memory, and generated logs."""

import multiprocessing
import platform
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from scipy.special import expit

from unskew.io.ids import as_ids
from unskew.logs.data.interactions import Interactions

Row: TypeAlias = tuple[str, ...]
COLUMNS: Row = "Work", "Result", "Detail"


class Heading(tuple[str, ...]):
    """The names of a table's columns. A benchmark yields them first, unless they are `COLUMNS`."""

    def __new__(cls, *columns: str) -> Self:
        return super().__new__(cls, columns)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{named[1] if named else platform.machine()}, {torch.get_num_threads()} thread(s)"


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object]) -> float:
    started = now()
    work()
    return now() - started


def alone(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Run `work` in a new process. Returns its result and that whole process's peak GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = work(*arguments)
    if sys.platform != "linux":
        return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # On Linux, ru_maxrss would start from the parent's peak.
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return result, int(kilobytes) * 1024 / 1e9


def long_tailed(users: int, items: int, rows: int, seed: int = 0) -> Interactions:
    """Distinct pairs with log-normal activity and popularity, rated 1 to 5 by a rank-2 taste."""
    rng = np.random.default_rng(seed)

    def draw(size: int, spread: float) -> np.ndarray:
        weights = rng.lognormal(0, spread, size)
        drawn = np.repeat(np.arange(size), rng.multinomial(rows * 5 // 4, weights / weights.sum()))
        return rng.permutation(np.concatenate([np.arange(size), drawn])[: len(drawn)])

    pairs = np.sort(draw(users, 0.8) * items + draw(items, 1.3))
    pairs = rng.permutation(pairs[np.diff(pairs, prepend=-1) > 0])[:rows]
    user, item = np.divmod(pairs, items)
    taste = sum(rng.normal(size=users)[user] * rng.normal(size=items)[item] for _ in range(2))
    latent_score = 0.5 * taste + rng.normal(0, 0.5, users)[user] + rng.normal(0, 0.5, items)[item]
    return Interactions(
        as_ids(user), as_ids(item), 1.0 + rng.binomial(4, expit(latent_score + 0.5))
    )
