"""The page and its data. These routes serve the page alone, and are no public interface.

The gateway guards them by path: the page's files are open, `/v1/dashboard` is for any caller, and
`/v1/admin/dashboard` adds what is private.
"""

import asyncio
import time
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from covey_core.errors import NotFound
from covey_server.api.gateway import coordinator_of, json_response, served_of
from covey_server.dashboard import pool_views, snapshot, trend
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import look_of
from covey_server.feedback.comparison import inputs_of

router = APIRouter(include_in_schema=False)

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' blob: data:; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}
_DATA_HEADERS = {"cache-control": "no-store"}


class _Latest:
    """Each pool's work, done once for each key, on a thread, however many pages ask at once."""

    def __init__(self, compute: Callable[[Ranking], Any], key: Callable[[Ranking], str]) -> None:
        self._compute, self._key = compute, key
        self._pools: dict[str, tuple[str, asyncio.Future[Any]]] = {}

    async def respond(self, request: Request) -> Response:
        deployment, served = served_of(request).deployment, coordinator_of(request).active.served
        pool, key = deployment.title, self._key(deployment.ranking)
        self._pools = {name: done for name, done in self._pools.items() if name in served}
        known, work = self._pools.get(pool, (None, None))
        if work is None or key != known or (work.done() and work.exception()):
            work = asyncio.ensure_future(asyncio.to_thread(self._compute, deployment.ranking))
            self._pools[pool] = key, work
        return json_response(await asyncio.shield(work), headers=_DATA_HEADERS)


_curves = _Latest(pool_views.curves, pool_views.curves_key)
_members = _Latest(pool_views.qualities, attrgetter("pool.version"))
_samples = _Latest(pool_views.samples, attrgetter("pool.version"))
router.add_api_route("/v1/dashboard/curves", _curves.respond)
router.add_api_route("/v1/dashboard/members", _members.respond)
router.add_api_route("/v1/admin/dashboard/samples", _samples.respond)


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    served = (path for path in folder.rglob("*") if path.suffix[1:] in _TYPES)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in served}


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return await static("index.html")


@router.get("/static/{name:path}")
async def static(name: str) -> Response:
    if name not in _files():
        raise NotFound("The dashboard has no such file.")
    return Response(_files()[name], 200, _PAGE_HEADERS, _TYPES[name.split(".")[-1]])


def _state(request: Request, admin: bool) -> Response:
    active = coordinator_of(request).active
    served = served_of(request) if active.served else None
    return json_response(snapshot.take(active, served, admin), headers=_DATA_HEADERS)


@router.get("/v1/dashboard")
async def caller_state(request: Request) -> Response:
    return _state(request, admin=False)


@router.get("/v1/admin/dashboard")
async def admin_state(request: Request) -> Response:
    return _state(request, admin=True)


@router.get("/v1/admin/dashboard/without")
async def without(request: Request, device: str) -> Response:
    """What draining the device would cost each pool."""
    active = coordinator_of(request).active
    effects = await active.scheduler.effects_of_losing(active.enrolment.find(device))
    return json_response(effects, headers=_DATA_HEADERS)


@router.get("/v1/dashboard/classes")
async def classes(request: Request) -> Response:
    names = served_of(request).deployment.ranking.task.vocabulary()
    return json_response(list(names), headers=_DATA_HEADERS)


@router.get("/v1/admin/dashboard/examples")
async def examples(request: Request) -> Response:
    """The inputs whose answers the last retraining changed, while the pool or history has them."""
    served = served_of(request)
    if served.retraining is None:
        raise NotFound("This coordinator keeps no history.")
    comparison = (await served.retraining.status())["comparison"] or {}
    wanted = {example["input"] for example in comparison.get("examples", ())}
    fair = await served.rollout.fair_labels()
    ranking = served.deployment.ranking

    def looks() -> dict[str, Any]:
        inputs = inputs_of(ranking, fair)
        return {key: look_of(ranking, inputs[key]) for key in wanted & inputs.keys()}

    return json_response(await asyncio.to_thread(looks), headers=_DATA_HEADERS)


@router.get("/v1/admin/dashboard/trend")
async def over_time(request: Request, hours: Annotated[int, Query(ge=1, le=24)] = 1) -> Response:
    minutes = served_of(request).service.tally.periods
    return json_response(trend.binned(minutes, time.time(), hours), headers=_DATA_HEADERS)
