"""A model behind HTTP."""

import asyncio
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

from unskew.core.model import Model
from unskew.core.storage import MANIFEST
from unskew.errors import ConfigError, UnskewError
from unskew.kinds.stored import load_model
from unskew.ops import protocol
from unskew.ops.monitoring import SHARED_FOLDER, Monitor
from unskew.ops.registry import Registry

log = logging.getLogger(__name__)

_ANSWER_TO = {"application/json": protocol.answer_json, "text/csv": protocol.answer_csv}
_SCORING_THREADS = 2
"""So that a long request holds up neither /health nor the short ones. More would only contend."""
_ORDERS = "UNSKEW_WORKER_ORDERS"
"""The variable by which workers learn what to serve."""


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

    def score(kind: str, body: bytes) -> Response:
        try:
            answer = _ANSWER_TO[kind](current(), body)
        except UnskewError as error:
            return _refusal(400, error.message.replace("The frame", "The request"))
        monitor.count_rows(answer)
        return Response(protocol.as_json(answer), media_type="application/json")

    async def reply(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in _ANSWER_TO:
            return _refusal(415, "Set the Content-Type to application/json or text/csv.")
        body, most = bytearray(), protocol.MOST_BYTES
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                return _refusal(413, f"The request is over {most:,} bytes. Send it in parts.")
        return await asyncio.get_running_loop().run_in_executor(scoring, score, kind, bytes(body))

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
    say(f"{method} answers at http://{shown}:{port}/invocations")
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "lifespan": "off"}
    if workers == 1:
        uvicorn.Server(uvicorn.Config(application(current, hosts), **quiet)).run([listener])
        return
    del current  # each worker loads its own
    with tempfile.TemporaryDirectory() as counts:
        os.environ[SHARED_FOLDER] = counts
        os.environ[_ORDERS] = json.dumps([name, str(workspace), hosts])
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            fd=listener.fileno(),
            workers=workers,
            timeout_worker_healthcheck=120,  # loading a large model is no sign of a hang
            **quiet,
        )


def worker() -> Any:
    """The application of one of several processes."""
    name, workspace, hosts = json.loads(os.environ[_ORDERS])
    current = model_source(name, Path(workspace))
    current()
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
