"""A server on loopback, for as long as a benchmark needs it."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

HOST = "127.0.0.1"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextmanager
def started(command: list[str], folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Its address and its process, once it listens. It must take `--host` and `--port`."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for MLflow's uvicorn
    server = psutil.Popen(
        [*command, "--host", HOST, "--port", str(port)],
        cwd=folder,
        env=os.environ | _ONE_THREAD | {"PATH": path, "TQDM_DISABLE": "1"},
        stdout=subprocess.DEVNULL,
    )
    try:
        while not _listens(port):
            if server.poll() is not None:
                raise RuntimeError(f"{command} ended with {server.returncode}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}", server
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
