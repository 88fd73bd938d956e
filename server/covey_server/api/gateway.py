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
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from fastapi import FastAPI
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from covey_core.errors import BadInput, CoveyError, NotFound, Overloaded
from covey_core.pool_routes import is_per_pool, unnamed
from covey_server import metrics
from covey_server.api import ignored
from covey_server.api.access import Access
from covey_server.api.bodies import read_body
from covey_server.api.schemas import Reselection, TokenRequest, options_of
from covey_server.api.vision_pools import VISION, failure_mark, pool_for
from covey_server.coordinator.assembly import Active
from covey_server.coordinator.leadership import Coordinator
from covey_server.coordinator.served import Served

log = logging.getLogger("covey.http")

Handler = Callable[[Request], Awaitable[Response]]

WAITING = "covey.waiting"
"""Holds a prediction's task. If the caller hangs up, the connection removes and cancels it."""
POOL, _SERVED = "covey.pool", "covey.served"
IS_ADMIN = "covey.is_admin"
"""Whether a prediction that has a query comes from the admin."""
FORM_KEY = "covey.form_key"
"""For routes whose callers put their key in a form: the check that the handler must make."""

UPLOAD_PATH = "/v1/admin/samples"
FILES_PATH = "/v1/admin/files/"
DEFAULT_MODEL = "ensemble"
_LIMITS = ((UPLOAD_PATH, 512 << 20), ("/v1/admin/pools/", 16 << 20), ("/v1/admin/labels", 1 << 20))
_OTHER_BYTES = 64 << 10
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_IN_THE_BODY = {*Reselection.model_fields, *TokenRequest.model_fields, "ttl", "dry_run", "force"}
_OPEN = ("/v2/health/live", "/v2/health/ready", "/v1/status/updateavailable")


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def error_body(error: CoveyError) -> dict[str, str]:
    # Users' text may hold lone surrogates, which JSON cannot carry.
    return {"error": str(error).encode(errors="replace").decode(), "code": error.code}


def error_response(error: CoveyError, path: str = "") -> Response:
    headers = {}
    if error.status in (429, 503):
        headers["Retry-After"] = "1"
    elif error.status == 401:
        basic = error.code == "api_key_required"
        headers["WWW-Authenticate"] = 'Basic realm="covey"' if basic else "Bearer"
    return json_response({**failure_mark(path), **error_body(error)}, error.status, headers)


class Gateway:
    def __init__(
        self, app: FastAPI, coordinator: Coordinator, access: Access, direct: Mapping[str, Handler]
    ) -> None:
        self._app = app
        self._coordinator = coordinator
        self._limits = coordinator.settings.limits
        self._access = access
        self._direct = direct
        self._prefix, self._count = secrets.token_hex(4).encode(), itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, asked, headers = time.monotonic(), scope["path"], dict(scope["headers"])
        path = asked if asked in self._direct else _name_the_pool(scope)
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
                if warnings := scope.get(ignored.WARNINGS):
                    message["headers"].append((b"x-covey-warning", " ".join(warnings).encode()))
            await send(message)

        scope["app"] = self._app
        try:
            authorization = headers.get(b"authorization", b"")
            if route == VISION:
                scope[FORM_KEY] = partial(self._access.require_caller, authorization)
            else:
                self._authorise(path, authorization)
            if b"pool=" in scope["query_string"] and (is_per_pool(path) or path == "/readyz"):
                _take_pool_from_query(scope)
            if scope["query_string"] and path.startswith("/v1/admin") and path != UPLOAD_PATH:
                _refuse_misplaced(scope)
            if scope["query_string"] and not route and path.startswith("/v1/"):
                scope[ignored.WARNINGS] = ignored.in_route(
                    scope["query_string"], scope["method"], path, self._app.openapi()
                )
            if route:
                await self._predict(scope, receive, send_with_id, headers)
            elif path.startswith(FILES_PATH):  # its handler streams it to the disk
                await self._app(scope, receive, send_with_id)
            else:
                limit = next((n for start, n in _LIMITS if path.startswith(start)), _OTHER_BYTES)
                body = await read_body(receive, headers, limit)
                await self._app(scope, _replay(body, receive), send_with_id)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            problem = error if isinstance(error, CoveyError) else _bug(request_id.decode())
            if not status:
                await error_response(problem, asked)(scope, receive, send_with_id)
        seconds = time.monotonic() - started
        if route:
            _counter(route, status).inc()
            if _SERVED in scope:
                scope[_SERVED].service.tally.note_request(status, seconds)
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
            log.log(level, "%s %s", scope["method"], asked[:200], extra={"fields": fields})

    def _authorise(self, path: str, authorization: bytes) -> None:
        if path.startswith("/v1/admin"):
            self._access.require_admin(authorization)
        elif path.startswith(("/v1/", "/v2")) and path not in _OPEN:
            self._access.require_caller(authorization)

    async def _predict(
        self, scope: Scope, receive: Receive, send: Send, headers: Mapping[bytes, bytes]
    ) -> None:
        """Each deployment has an equal share of the limits, so a flooded one keeps no other out."""
        active = self._coordinator.active
        service = (served := _find(active, scope)).service
        scope[_SERVED], tally, pools = served, service.tally, len(active.served)
        places = max(1, self._limits.queued_requests // pools)
        room = max(
            self._limits.queued_bytes // pools,
            min(self._limits.queued_bytes, self._limits.body_bytes),
        )
        _require_place(tally.waiting, places)
        if query := scope["query_string"]:
            scope[IS_ADMIN] = self._access.is_admin(headers.get(b"authorization", b""))
            scope[ignored.WARNINGS] = ignored.in_prediction(
                query, served.deployment.serving.task, scope["path"]
            )
        # The items of a batch wait for their turn instead.
        if scope["path"] == "/v1/predict" or FORM_KEY in scope:
            service.admit(options_of(scope["query_string"]))
        # A request takes its place only once it has arrived, so a stalled one keeps nobody out.
        body = scope["covey.body"] = await read_body(
            receive, headers, self._limits.body_bytes, tally, room
        )
        tally.waiting += 1
        try:
            _require_place(tally.waiting - 1, places)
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
            tally.waiting -= 1
            tally.waiting_bytes -= len(body)


def _find(active: Active, scope: Scope) -> Served:
    if FORM_KEY in scope:  # no pool is said to be absent until the key has been seen
        return pool_for(active, scope["path"]) or active.default
    try:
        return active.find(scope.get(POOL))
    except NotFound as error:
        if scope["path"].startswith("/v2"):
            raise NotFound(f"{error} {DEFAULT_MODEL!r} means the first.", "unknown_model") from None
        raise


def _require_place(waiting: int, places: int) -> None:
    if waiting >= places:
        raise Overloaded(
            f"{waiting} requests are waiting already, which is the limit. Retry shortly."
        )


def _name_the_pool(scope: Scope) -> str:
    """Note which deployment the path means, and give the plain route."""
    path, pool = unnamed(scope["path"])
    if path.startswith("/v2/models/") and (model := path.split("/")[3]) != DEFAULT_MODEL:
        pool = model
    if path.startswith(VISION):  # camera software joins its settings into a path as typed
        path = path.removesuffix("/")
    scope["path"], scope[POOL] = path, pool
    return path


def _take_pool_from_query(scope: Scope) -> None:
    """Ignoring `?pool=` would quietly ask, or change, the default pool."""
    for key, name in parse_qsl(scope["query_string"].decode("latin-1")):
        if key == "pool":
            if scope.get(POOL) not in (None, name):
                raise BadInput("The request names two pools. Name one.", "bad_query")
            scope[POOL] = name


def _refuse_misplaced(scope: Scope) -> None:
    """Ignoring `?dry_run=true` or `?k=1` would quietly do something else."""
    if scope["method"] not in ("POST", "PUT"):
        return
    for key, _ in parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True):
        if key.lower().replace("-", "_") in _IN_THE_BODY:
            raise BadInput(
                f"This route takes no `{key}` in its query, so nothing was done. Send its "
                "settings as a JSON body; /docs lists them.",
                "bad_query",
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
    served: Served | None = request.scope.get(_SERVED)
    return served or _find(coordinator_of(request).active, request.scope)


def _prediction_route(path: str) -> str | None:
    if path in ("/v1/predict", "/v1/predict/batch"):
        return path
    if path.startswith(VISION):
        return VISION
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
