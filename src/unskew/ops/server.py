"""A model behind HTTP."""

import asyncio
import gc
import ipaddress
import json
import logging
import os
import socket
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from threadpoolctl import threadpool_limits

from unskew.core.model import Model
from unskew.core.storage import MANIFEST
from unskew.errors import ConfigError, UnskewError
from unskew.kinds.stored import load_model
from unskew.ops import protocol
from unskew.ops.batching import Batches
from unskew.ops.monitoring import SHARED_FOLDER, Monitor
from unskew.ops.registry import Registry

log = logging.getLogger(__name__)

_JSON = "application/json"
_ANSWER_TO = {_JSON: protocol.answer_json, "text/csv": protocol.answer_csv}
_SCORING_THREADS = 2
"""So that a long request holds up neither /health nor the short ones. More would only contend."""
_ORDERS = "UNSKEW_WORKER_ORDERS"
"""The variable by which workers learn what to serve."""
_LEAN: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,
    "lifespan": "off",
    "proxy_headers": False,
    "ws": "none",
}


def model_source(name: str, workspace: Path) -> Callable[[], Model]:
    """A folder's model, or whichever is an experiment's champion at each call."""
    registry = Registry(workspace, name)
    if registry.folder.is_dir() and not Path(name, MANIFEST).exists():
        return registry.champion
    model = load_model(Path(name))
    return lambda: model


def application(current: Callable[[], Model], hosts: list[str] | None = None) -> Any:
    """`current` is asked at each request. With `hosts`, a request must be addressed to one."""
    monitor, scoring = Monitor(), ThreadPoolExecutor(_SCORING_THREADS)
    batches = Batches(current)

    def answered(records: protocol.Records) -> Response:
        monitor.count_rows(records)
        return Response(protocol.as_json(records), media_type=_JSON)

    def score(kind: str, body: bytes) -> Response:
        try:
            return answered(protocol.as_records(_ANSWER_TO[kind](current(), body)))
        except UnskewError as error:
            return _refusal(400, error.message.replace("The frame", "The request"))

    async def reply(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in _ANSWER_TO:
            return _refusal(415, "Set the Content-Type to application/json or text/csv.")
        body, most = bytearray(), protocol.MOST_BYTES
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                return _refusal(413, f"The request is over {most:,} bytes. Send it in parts.")
        whole = bytes(body)
        lone = protocol.lone_id(whole) if kind == _JSON else None
        if lone and (records := await batches.list_for(*lone)):
            return answered(records)
        return await asyncio.get_running_loop().run_in_executor(scoring, score, kind, whole)

    async def invocations(request: Request) -> Response:
        started, response = time.perf_counter(), Response(status_code=500)
        try:
            response = await reply(request)
        except ClientDisconnect:
            response = _refusal(400, "The request was cut short.")
        finally:
            monitor.count_request(response.status_code, time.perf_counter() - started)
        return response

    def health(request: Request) -> Response:
        model = current()
        return JSONResponse({"task": model.task, "method": model.method})

    def metrics(request: Request) -> Response:
        return Response(monitor.page(), media_type=CONTENT_TYPE_LATEST)

    routes = [Route("/health", health), Route("/ping", health), Route("/metrics", metrics)]
    app = Starlette(routes=[Route("/invocations", invocations, methods=["POST"]), *routes])
    return TrustedHostMiddleware(app, hosts) if hosts else app


def serve(
    name: str, workspace: Path, host: str, port: int, workers: int, say: Callable[[str], None]
) -> None:
    current = model_source(name, workspace)
    method, listener = current().method, _listen(host, port)
    address, port = listener.getsockname()[:2]
    hosts, shown = None, address if listener.family == socket.AF_INET else f"[{address}]"
    if not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who reaches %s can query the model: it asks for no password.", host)
    elif listener.family == socket.AF_INET:  # or a web page could reach it under a name of its own
        hosts = [address, "localhost"]
    app = _warmed(current, hosts) if workers == 1 else None
    say(f"{method} answers at http://{shown}:{port}/invocations")
    if app:
        uvicorn.Server(uvicorn.Config(app, **_LEAN)).run([listener])
        return
    del current  # each worker loads its own
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or each would take every core
    with tempfile.TemporaryDirectory() as counts:
        os.environ[SHARED_FOLDER] = counts
        os.environ[_ORDERS] = json.dumps([name, str(workspace), hosts])
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            fd=listener.fileno(),
            workers=workers,
            timeout_worker_healthcheck=120,  # loading a large model is no sign of a hang
            **_LEAN,
        )


def worker() -> Any:
    """The application of one of several processes."""
    name, workspace, hosts = json.loads(os.environ[_ORDERS])
    return _warmed(model_source(name, Path(workspace)), hosts)


def _warmed(current: Callable[[], Model], hosts: list[str] | None) -> Any:
    """So that no request waits for an import, a compilation or a full garbage collection."""
    current()._usual_lists("user", ["anyone"], None)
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


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)
