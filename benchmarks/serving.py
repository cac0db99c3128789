"""One user's top 10 of 10,000 items, over loopback, from one process of `unskew serve`."""

import asyncio
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch

import unskew
from benchmarks.measure import Row, long_tailed, now
from benchmarks.servers import HOST, started
from unskew.ops.registry import Entry, Registry, State

_USERS, _ITEMS, _ROWS = 8000, 10_000, 200_000
_SECONDS, _CLIENTS = 3, (1, 16)
_FITS = {
    "als": {},
    "bayes": {"label": "label", "goal": "liked", "settings": {"sweeps": 30}},
    "auto": {},
}


@dataclass(frozen=True)
class Load:
    rate: float
    per_cpu_second: float
    """Of the server. A busy machine lowers the rate, but not this."""
    p99: float

    def __str__(self) -> str:
        return (
            f"{self.rate:,.0f} a second ({self.per_cpu_second:,.0f} a CPU second), "
            f"p99 {1000 * self.p99:.1f} ms"
        )


def under_load(device: torch.device) -> Iterator[Row]:
    for method in _FITS:
        with tempfile.TemporaryDirectory() as scratch:
            yield from served(method, promoted(method, Path(scratch)))


def promoted(method: str, workspace: Path) -> Path:
    log = long_tailed(_USERS, _ITEMS, _ROWS).to_frame()
    model = unskew.fit(log, user="user", item="item", method=method, **_FITS[method])
    registry, entry = Registry(workspace, "shop"), Entry(number=1, request="")
    registry.add(entry, model)
    registry.write(State(champions=[entry], numbers_used=1))
    return workspace


def served(method: str, workspace: Path) -> Iterator[Row]:
    with started([sys.executable, "-m", "unskew", "serve", "shop"], workspace) as server:
        alone, loaded = (asyncio.run(_load(*server, clients)) for clients in _CLIENTS)
    yield f"Serving `{method}` to {_CLIENTS[1]} clients", str(loaded), f"To one: {alone}"
    if method == "als":
        model = workspace / "data/registry/shop/version-1"
        line = f"-m mlflow models serve -m {model} --env-manager local".split()
        with started([sys.executable, *line], workspace) as server:
            theirs = asyncio.run(_load(*server, _CLIENTS[1]))
        ratio = loaded.per_cpu_second / theirs.per_cpu_second
        yield "The same model in `mlflow models serve`", f"{ratio:.0f}× the CPU time", str(theirs)


async def _load(address: str, server: psutil.Process, clients: int) -> Load:
    """Each client keeps one connection, and asks for a random user as soon as it has an answer."""
    users, waits = np.random.default_rng(0), []

    async def ask(seconds: float) -> None:
        reader, writer = await asyncio.open_connection(HOST, int(address.rpartition(":")[2]))
        end = now() + seconds
        while (sent := now()) < end:
            body = json.dumps({"dataframe_records": [{"user": str(users.integers(_USERS))}]})
            writer.write(
                f"POST /invocations HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert answer.count(b'"rank"') == 10, answer
            waits.append(now() - sent)
        writer.close()

    def cpu_seconds() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in [server, *server.children(recursive=True)])

    await ask(0.3)
    waits.clear()
    began, used = now(), cpu_seconds()
    await asyncio.gather(*(ask(_SECONDS) for _ in range(clients)))
    seconds, used = now() - began, cpu_seconds() - used
    return Load(len(waits) / seconds, len(waits) / used, float(np.quantile(waits, 0.99)))
