"""Serve the MLflow UI on this machine only."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import psutil
from mlflow import MlflowClient

from unskew.errors import ConfigError

_HOST = "127.0.0.1"


@contextmanager
def run_ui_server(store: str, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the address once the server answers there, and stop the server afterwards."""
    _check_free(port)
    address = f"http://{_HOST}:{port}"
    options = "--backend-store-uri", store, "--host", _HOST, "--port", str(port), "--workers", "1"
    # The job runner would add a dozen processes and two gigabytes.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "ui", *options, "--uvicorn-opts", "--log-level warning"],
        env=environment,
        stdout=sys.stderr,
    )
    try:
        while not _is_healthy(address):
            if server.poll() is not None:
                raise ConfigError("MLflow could not serve the store. Its reason is printed above.")
            time.sleep(0.3)
        yield address, server
    finally:
        with suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(server.pid).children(recursive=True):
                worker.terminate()
        server.terminate()
        server.wait()


def page_of_runs(client: MlflowClient) -> str:
    """Return the path of the latest experiment's runs. MLflow's first page shows none."""
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    latest = client.search_runs(experiments, max_results=1)
    if not latest:
        return "/#/experiments"
    return f"/#/experiments/{latest[0].info.experiment_id}/runs?workflowType=machine_learning"


def _check_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise ConfigError(f"Port {port} is not free. Choose another with --port.") from error


def _is_healthy(address: str) -> bool:
    try:
        with build_opener(ProxyHandler({})).open(f"{address}/health", timeout=2):
            return True
    except OSError:
        return False
