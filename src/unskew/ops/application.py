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
from unskew.ops.batching import RequestBatcher
from unskew.ops.champion import ServedModel
from unskew.ops.monitoring import Monitor

_JSON = "application/json"
_HANDLERS = {_JSON: protocol.answer_json, "text/csv": protocol.answer_csv}
_SCORING_THREADS = 2
"""So that a long request holds up neither /health nor the short ones. More would only contend."""
_LONGEST_MESSAGE = 1000


def application(current: Callable[[], ServedModel], hosts: list[str] | None = None) -> ASGIApp:
    """Build the application. It calls `current` at each request, and serves only `hosts`."""
    monitor = Monitor()
    scoring = ThreadPoolExecutor(_SCORING_THREADS)
    batches = RequestBatcher(current)

    def respond(answer: protocol.Answer) -> Response:
        monitor.count_answer(answer)
        return Response(protocol.as_json(answer), media_type=_JSON)

    def score(kind: str, body: bytes) -> Response:
        try:
            model, version = current()
            records = protocol.as_records(_HANDLERS[kind](model, body))
            return respond(protocol.Answer(records, version))
        except UnskewError as error:
            return _error_response(400, error.message.replace("The frame", "The request"))

    async def reply(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in _HANDLERS:
            return _error_response(415, "Set the Content-Type to application/json or text/csv.")

        limit = protocol.MOST_BYTES
        received = bytearray()
        async for chunk in request.stream():
            received += chunk
            if len(received) > limit:
                message = f"The request is over {limit:,} bytes. Send it in parts."
                return _error_response(413, message)
        body = bytes(received)

        if kind == _JSON and (single_user := protocol.parse_single_user(body)):
            answer = await batches.list_for(*single_user)
            if answer:
                return respond(answer)
        return await asyncio.get_running_loop().run_in_executor(scoring, score, kind, body)

    async def invocations(request: Request) -> Response:
        started = time.perf_counter()
        response = Response(status_code=500)  # what is counted if an error escapes
        try:
            response = await reply(request)
        except ClientDisconnect:
            response = _error_response(400, "The request was cut short.")
        except asyncio.CancelledError:  # uvicorn's wait at shutdown is over
            response = _error_response(503, "The server is stopping. Send the request again.")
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
    if hosts:
        return TrustedHostMiddleware(app, hosts, www_redirect=False)
    return app


def _error_response(status: int, message: str) -> Response:
    # A message may quote the request, at any length. Its two ends hold the cause and the fix.
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]} ... {message[-half:]}"
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)
