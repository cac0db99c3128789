"""The server's socket and processes."""

import gc
import ipaddress
import json
import logging
import multiprocessing
import os
import re
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from unskew.errors import ConfigError
from unskew.ops.application import application
from unskew.ops.catalogue import following
from unskew.ops.champion import ServedModel, model_source
from unskew.ops.monitoring import SHARED_FOLDER

logger = logging.getLogger(__name__)

_SECONDS_TO_DRAIN = 5
"""How long open requests may take after SIGTERM. Docker kills a process after ten."""
_HOST = re.compile(r"(?P<name>\*|(\*\.)?[\w.-]+|\[[\da-f:.]+\])(:\d+)?", re.ASCII)
_WORKER_ARGUMENTS = "UNSKEW_WORKER_ORDERS"
"""The variable by which workers learn what to serve."""
_WORKER_CATALOGUE = "UNSKEW_WORKER_CATALOGUE"
_UVICORN_OPTIONS: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,
    "lifespan": "off",
    "proxy_headers": False,
    "ws": "none",
    "timeout_graceful_shutdown": _SECONDS_TO_DRAIN,
}


def serve(
    name: str,
    workspace: Path,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    workers: int,
    say: Callable[[str], None],
    explore: float | None = None,
    item_features: Path | None = None,
) -> None:
    """Serve a model's folder or an experiment's champion, until the process is stopped."""
    extra_hosts = [_host_name(allowed) for allowed in allowed_hosts]
    current = following(model_source(name, workspace, explore), item_features)
    method = current().model.method

    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    shown = address
    if listener.family == socket.AF_INET6:
        shown = f"[{address}]"
    is_loopback = ipaddress.ip_address(address).is_loopback
    if not is_loopback:
        logger.warning("Anyone who reaches %s can query the model: it asks for no password.", host)
    hosts = None
    # With no check of the Host header, a web page could reach loopback under a name of its own.
    if extra_hosts or (is_loopback and listener.family == socket.AF_INET):
        hosts = [shown, "localhost", "127.0.0.1", *extra_hosts]

    app = None
    if workers == 1:
        app = _warm_application(current, hosts)
    say(f"{method} answers at http://{shown}:{port}/invocations")
    if app:
        # uvicorn raises the signal again once it has drained. An orderly exit would then wait
        # for a thread that is still scoring.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        uvicorn.Server(uvicorn.Config(app, **_UVICORN_OPTIONS)).run([listener])
        return

    del current  # each worker loads its own
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or each would take every core
    with tempfile.TemporaryDirectory() as counts:
        os.environ[SHARED_FOLDER] = counts
        os.environ[_WORKER_ARGUMENTS] = json.dumps([name, str(workspace), hosts, explore])
        os.environ[_WORKER_CATALOGUE] = str(item_features or "")
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            fd=listener.fileno(),
            workers=workers,
            timeout_worker_healthcheck=120,  # loading a large model is no sign of a hang
            **_UVICORN_OPTIONS,
        )


def worker() -> ASGIApp:
    """Return the application of one of several processes."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    name, workspace, hosts, explore = json.loads(os.environ[_WORKER_ARGUMENTS])
    current = model_source(name, Path(workspace), explore)
    if table := os.environ.get(_WORKER_CATALOGUE):
        current = following(current, Path(table))
    return _warm_application(current, hosts)


def _end_with_parent() -> None:
    """Stop when the parent ends. One that is killed cannot stop its workers itself."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _host_name(host: str) -> str:
    """Return the name as Starlette compares it, with no port."""
    parts = _HOST.fullmatch(host.lower())
    if not parts:
        raise ConfigError(
            f"Cannot use --allow-host {host!r}. Give one name, such as api.example.com or "
            "'*.example.com', with no scheme or path."
        )
    return parts["name"]


def _warm_application(current: Callable[[], ServedModel], hosts: list[str] | None) -> ASGIApp:
    """Build the application, so that no request waits for an import, a compilation or the GC."""
    current().model._recommend_columns("user", ["anyone"], None)
    gc.freeze()
    # A request's products are too small to share, and BLAS's idle threads would spin between them.
    threadpool_limits(1, user_api="blas")
    return application(current, hosts)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
