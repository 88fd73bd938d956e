"""What every HTTP request passes first: its ID, access, limits and the one form of errors.

It also hands predictions straight to their handlers, since FastAPI's routing would cost as much
as the rest of a small request. The same handlers are FastAPI routes, which documents them.
"""

import asyncio
import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from covey_core.errors import BadInput, CoveyError, Overloaded, TooLarge
from covey_server import metrics
from covey_server.api.access import Access
from covey_server.api.schemas import options_of
from covey_server.coordinator.assembly import Served
from covey_server.coordinator.leadership import Coordinator

log = logging.getLogger("covey.http")

Handler = Callable[[Request], Awaitable[Response]]

WAITING = "covey.waiting"
"""Holds a prediction's task. If the caller hangs up, the connection removes and cancels it."""

UPLOAD_PATH = "/v1/admin/samples"
UPLOAD_BYTES = 512 << 20
_OTHER_BYTES = 64 << 10
_BODY_SECONDS = 60.0
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_OPEN = ("/v2/health/live", "/v2/health/ready")


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def error_body(error: CoveyError) -> dict[str, str]:
    # Users' text may hold lone surrogates, which JSON cannot carry.
    return {"error": str(error).encode(errors="replace").decode(), "code": error.code}


def error_response(error: CoveyError) -> Response:
    headers = {}
    if error.status in (429, 503):
        headers["Retry-After"] = "1"
    elif error.status == 401:
        basic = error.code == "api_key_required"
        headers["WWW-Authenticate"] = 'Basic realm="covey"' if basic else "Bearer"
    return json_response(error_body(error), error.status, headers)


class Gateway:
    def __init__(
        self, app: ASGIApp, coordinator: Coordinator, access: Access, direct: Mapping[str, Handler]
    ) -> None:
        self._app = app
        self._coordinator = coordinator
        self._limits = coordinator.settings.limits
        self._access = access
        self._direct = direct
        self._prefix, self._count = secrets.token_hex(4).encode(), itertools.count(1)
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, headers = time.monotonic(), scope["path"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._prefix, next(self._count))
        status, problem = 0, None
        route = _prediction_route(path) if scope["method"] == "POST" else None

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        scope["app"] = self._app
        try:
            self._authorise(path, headers.get(b"authorization", b""))
            if route:
                await self._predict(scope, receive, send_with_id, headers)
            else:
                limit = UPLOAD_BYTES if path == UPLOAD_PATH else _OTHER_BYTES
                body = await self._read(receive, headers, limit, queued=False)
                await self._app(scope, _replay(body, receive), send_with_id)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            problem = error if isinstance(error, CoveyError) else _bug(request_id.decode())
            if not status:
                await error_response(problem)(scope, receive, send_with_id)
        seconds = time.monotonic() - started
        if route:
            _counter(route, status).inc()
            if status == 200:
                metrics.REQUEST_SECONDS.observe(seconds)
        level = logging.INFO if self._coordinator.settings.access_log else logging.DEBUG
        if log.isEnabledFor(level):
            fields = {
                "request_id": request_id.decode(),
                "status": status,
                "ms": round(1000 * seconds, 2),
            }
            fields |= {"code": problem.code} if problem else {}
            log.log(level, "%s %s", scope["method"], path[:200], extra={"fields": fields})

    def _authorise(self, path: str, authorization: bytes) -> None:
        if path.startswith("/v1/admin"):
            self._access.require_admin(authorization)
        elif path.startswith(("/v1/", "/v2")) and path not in _OPEN:
            self._access.require_caller(authorization)

    async def _predict(
        self, scope: Scope, receive: Receive, send: Send, headers: Mapping[bytes, bytes]
    ) -> None:
        self._require_place()
        service = self._coordinator.active.default.service
        if scope["path"] == "/v1/predict":  # the items of a batch wait for their turn instead
            service.admit(options_of(scope["query_string"]))
        # A request takes its place only once it has arrived, so a stalled one keeps nobody out.
        body = scope["covey.body"] = await self._read(
            receive, headers, self._limits.body_bytes, queued=True
        )
        self._requests += 1
        try:
            self._require_place(beside=1)
            scope[WAITING] = asyncio.current_task()
            if handler := self._direct.get(scope["path"]):
                await (await handler(Request(scope)))(scope, receive, send)
            else:
                await self._app(scope, _replay(body, receive), send)
        except asyncio.CancelledError:
            if WAITING not in scope:
                raise ClientDisconnect from None
            raise
        finally:
            scope.pop(WAITING, None)
            scope.pop("covey.body", None)
            self._requests -= 1
            self._bytes -= len(body)

    def _require_place(self, beside: int = 0) -> None:
        if (waiting := self._requests - beside) >= self._limits.queued_requests:
            raise Overloaded(
                f"{waiting} requests are waiting already, which is the limit. Retry shortly."
            )

    async def _read(
        self, receive: Receive, headers: Mapping[bytes, bytes], limit: int, queued: bool
    ) -> bytes:
        """The whole body. With `queued`, it counts as queued bytes until the caller releases it."""
        declared = int(headers.get(b"content-length", 0))
        self._require_room(declared, declared, limit, queued)
        parts, size = [], 0
        # A sender that stalls would otherwise hold its bytes for ever.
        task = asyncio.current_task()
        assert task is not None
        timer = task.get_loop().call_later(
            _BODY_SECONDS * max(1, limit >> 25), task.cancel, "stalled"
        )
        try:
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                part = message.get("body", b"")
                self._require_room(size + len(part), len(part), limit, queued)
                parts.append(part)
                size += len(part)
                self._bytes += queued * len(part)
                if not message.get("more_body"):
                    return b"".join(parts)
        except BaseException as error:
            self._bytes -= queued * size
            if isinstance(error, asyncio.CancelledError) and error.args == ("stalled",):
                raise BadInput("The body did not arrive in time.", "body_timeout") from None
            raise
        finally:
            timer.cancel()

    def _require_room(self, total: int, more: int, limit: int, queued: bool) -> None:
        if total > limit:
            raise TooLarge(f"The body is over the limit of {limit:,} bytes. Send less at a time.")
        if queued and self._bytes + more > self._limits.queued_bytes:
            raise Overloaded(
                f"Waiting requests hold the limit of {self._limits.queued_bytes:,} bytes. "
                "Retry shortly."
            )


def body_of(request: Request) -> bytes:
    """A prediction's body, which the gateway has read within the limits."""
    body: bytes = request.scope["covey.body"]
    return body


def coordinator_of(request: Request) -> Coordinator:
    coordinator: Coordinator = request.app.state.coordinator
    return coordinator


def served_of(request: Request) -> Served:
    """The deployment that the request means."""
    return coordinator_of(request).active.default


def _prediction_route(path: str) -> str | None:
    if path in ("/v1/predict", "/v1/predict/batch"):
        return path
    return "/v2/infer" if path.startswith("/v2/") else None


@cache
def _counter(route: str, status: int) -> Any:
    return metrics.REQUESTS.labels(route, str(status))


def _replay(body: bytes, receive: Receive) -> Receive:
    pending = [body]

    async def replayed() -> Message:
        return {"type": "http.request", "body": pending.pop()} if pending else await receive()

    return replayed


def _bug(request_id: str) -> CoveyError:
    log.exception("A request failed.", extra={"fields": {"request_id": request_id}})
    error = CoveyError(f"covey has a fault; its log has more under {request_id}.", "internal")
    error.status = 500
    return error
