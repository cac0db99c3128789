"""The server's routes, as an ASGI application."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from unskew.errors import UnskewError
from unskew.ops import protocol
from unskew.ops.batching import Batches
from unskew.ops.champion import Served
from unskew.ops.monitoring import Monitor

_JSON = "application/json"
_ANSWER_TO = {_JSON: protocol.answer_json, "text/csv": protocol.answer_csv}
_SCORING_THREADS = 2
"""So that a long request holds up neither /health nor the short ones. More would only contend."""
_LONGEST_MESSAGE = 1000


def application(current: Callable[[], Served], hosts: list[str] | None = None) -> ASGIApp:
    """`current` is asked at each request. With `hosts`, a request must be addressed to one."""
    monitor, scoring = Monitor(), ThreadPoolExecutor(_SCORING_THREADS)
    batches = Batches(current)

    def answered(answer: protocol.Answer) -> Response:
        monitor.count_answer(answer)
        return Response(protocol.as_json(answer), media_type=_JSON)

    def score(kind: str, body: bytes) -> Response:
        try:
            model, version = current()
            records = protocol.as_records(_ANSWER_TO[kind](model, body))
            return answered(protocol.Answer(records, version))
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
        if lone and (answer := await batches.list_for(*lone)):
            return answered(answer)
        return await asyncio.get_running_loop().run_in_executor(scoring, score, kind, whole)

    async def invocations(request: Request) -> Response:
        started, response = time.perf_counter(), Response(status_code=500)
        try:
            response = await reply(request)
        except ClientDisconnect:
            response = _refusal(400, "The request was cut short.")
        except asyncio.CancelledError:  # uvicorn's wait at shutdown is over
            response = _refusal(503, "The server is stopping. Send the request again.")
        finally:
            monitor.count_request(response.status_code, time.perf_counter() - started)
        return response

    def health(request: Request) -> Response:
        model, version = current()
        return JSONResponse({"task": model.task, "method": model.method, "version": version})

    def metrics(request: Request) -> Response:
        return Response(monitor.page(current().version), media_type=CONTENT_TYPE_LATEST)

    routes = [Route("/health", health), Route("/ping", health), Route("/metrics", metrics)]
    app = Starlette(routes=[Route("/invocations", invocations, methods=["POST"]), *routes])
    return TrustedHostMiddleware(app, hosts, www_redirect=False) if hosts else app


def _refusal(status: int, message: str) -> Response:
    """A message may quote the request, at any length. Its two ends hold the cause and the fix."""
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]} ... {message[-half:]}"
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)
