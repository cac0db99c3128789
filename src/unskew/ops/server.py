"""A model behind HTTP, in the protocol of `mlflow models serve`."""

import ipaddress
import json
import logging
import socket
from collections.abc import Callable
from typing import Any

import pandas as pd
import uvicorn
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from unskew.core.model import Model
from unskew.errors import ConfigError, DataError, UnskewError
from unskew.io import read_whole

log = logging.getLogger(__name__)

MOST_BYTES = 32 << 20
_FORMS = (
    'Send {"dataframe_records": [{column: value, ...}, ...]} or '
    '{"dataframe_split": {"columns": [...], "data": [[...], ...]}}.'
)


def application(current: Callable[[], Model]) -> Starlette:
    """`current` is asked at each request, so that a new champion serves at once."""

    async def invocations(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in ("application/json", "text/csv"):
            return _refusal(415, "Set the Content-Type to application/json or text/csv.")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                return _refusal(413, f"The request is over {MOST_BYTES:,} bytes. Send it in parts.")
        # Scoring holds the interpreter, so threads would only add their cost.
        try:
            rows = _of_csv(bytes(body)) if kind == "text/csv" else _of_json(bytes(body))
            return JSONResponse({"predictions": current()._answer(rows).to_dict("records")})
        except UnskewError as error:
            return _refusal(400, error.message.replace("The frame", "The request"))

    async def health(request: Request) -> Response:
        return JSONResponse({"task": current().task, "method": current().method})

    routes = [Route("/invocations", invocations, methods=["POST"])]
    return Starlette(routes=[*routes, Route("/health", health), Route("/ping", health)])


def serve(current: Callable[[], Model], host: str, port: int, ready: Callable[[str], None]) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app: Any = application(current)
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who reaches %s can query the model: it asks for no password.", host)
    elif family == socket.AF_INET:  # or a web page could reach it under a name of its own
        app = TrustedHostMiddleware(app, [address, "localhost"])
    ready(f"http://{address if family == socket.AF_INET else f'[{address}]'}:{port}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off")).run([listener])


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _of_csv(body: bytes) -> pd.DataFrame:
    table = read_whole(body, {}, header=True)
    return table.frame.set_axis(list(table.columns.values()), axis=1)


def _of_json(body: bytes) -> pd.DataFrame:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise DataError(f"The request is not JSON: {error}. {_FORMS}") from None
    match request:
        case {"params": params} if params:
            raise DataError("The model takes no params. For the top k, add a column named k.")
        case {"dataframe_records": [*records]} if all(isinstance(r, dict) for r in records):
            columns = list(dict.fromkeys(name for record in records for name in record))
            rows = [[record.get(name) for name in columns] for record in records]
        case {"dataframe_split": {"columns": [*columns], "data": [*rows]}} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            pass
        case _:
            raise DataError(f"The request holds no table with whole rows. {_FORMS}")
    if not (rows and columns):
        raise DataError(f"The request has no rows. {_FORMS}")
    if any(isinstance(cell, list | dict) for row in (columns, *rows) for cell in row):
        raise DataError("A cell holds a list or an object. Give a number, a text or null.")
    # As text, a long id beside a null keeps its digits.
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=list(map(str, columns)), dtype=object)
