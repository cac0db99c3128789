"""`unskew serve` against `mlflow models serve`, on the same model and loopback."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import requests
import torch

import unskew
from benchmarks.measure import Row, long_tailed, now
from unskew.ops.registry import Entry, Registry

_REQUESTS, _CLIENTS = 400, 4
_QUESTIONS = {
    "one pair": [{"user": "1", "item": "2"}],
    "one user's top 10": [{"user": "1"}],
}


def under_load(device: torch.device) -> Iterator[Row]:
    log = long_tailed(20_000, 5000, 400_000).to_frame()
    settings = {"penalty": 3, "offset_penalty": 1, "epochs": 10}
    roles = {"user": "user", "item": "item", "label": "label", "positive": ">=4"}
    model = unskew.fit(log, **roles, method="naive", settings=settings)
    with tempfile.TemporaryDirectory() as scratch:
        registry, entry = Registry(Path(scratch), "shop"), Entry(number=1, division="", request="")
        registry.add(model, entry)
        folder = registry.path(entry)
        with _server(f"unskew serve {folder}/data/model") as url:
            ours = {name: _load(url, rows) for name, rows in _QUESTIONS.items()}
        with _server(f"mlflow models serve -m {folder} --env-manager local") as url:
            theirs = {name: _load(url, rows) for name, rows in _QUESTIONS.items()}
    for name, (latency, rate, failed) in ours.items():
        yield (
            f"Serving {name}: {_REQUESTS} requests from {_CLIENTS} clients",
            f"{rate / theirs[name][1]:.1f}× MLflow's throughput; {failed + theirs[name][2]} failed",
            f"{rate:.0f} a second; alone, {latency:.4f} s against {theirs[name][0]:.4f} s",
        )


def _session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session


def _load(url: str, rows: list[dict[str, str]]) -> tuple[float, float, int]:
    """The median latency of one client alone, and the rate and failures of several."""

    def ask(times: int) -> list[tuple[float, bool]]:
        session, answers = _session(), []
        for _ in range(times):
            started = now()
            reply = session.post(f"{url}/invocations", json={"dataframe_records": rows})
            answers.append((now() - started, reply.ok))
        return answers

    alone, started = ask(50), now()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        loaded = [a for part in pool.map(ask, [_REQUESTS // _CLIENTS] * _CLIENTS) for a in part]
    rate, failed = len(loaded) / (now() - started), sum(not ok for _, ok in alone + loaded)
    return float(np.median([latency for latency, _ in alone])), rate, failed


@contextmanager
def _server(command: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", *command.split(), "--host", "127.0.0.1", "--port", str(port)]
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"  # MLflow starts uvicorn by name
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(["env", f"PATH={path}", *line], **quiet)
    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                _session().get(f"http://127.0.0.1:{port}/ping")
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        for child in psutil.Process(server.pid).children(recursive=True):
            child.kill()
        server.kill()
        server.wait()
