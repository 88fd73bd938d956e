"""`/healthz`, `/readyz`, `/metrics` and the agent's wheel. They need no key."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import choose_encoder

from covey_core.errors import Unavailable
from covey_server import metrics
from covey_server.api import schemas
from covey_server.api.gateway import coordinator_of, json_response, served_of
from covey_server.api.live_metrics import LiveMetrics
from covey_server.devices import agent_wheel
from covey_server.devices.tokens import WHEEL_PATH

router = APIRouter(tags=["operations"])

_ZIP = "application/zip"


@router.get("/healthz", response_model=schemas.Health)
async def alive() -> Response:
    """The process is alive."""
    return json_response({"status": "alive"})


@router.get("/readyz", response_model=schemas.Health, responses={503: {"model": schemas.Error}})
async def ready(request: Request) -> Response:
    """Enough members can answer. With `?active`, only that this is the active coordinator."""
    coordinator = coordinator_of(request)
    active = coordinator.active
    if coordinator.stopping:
        raise Unavailable("The coordinator is stopping.", "stopping")
    if "active" not in request.query_params:
        deployment = served_of(request).deployment
        if not deployment.is_ready():
            raise deployment.not_ready()
    elif active.served:
        served_of(request)  # a pool that is named must be there
    return json_response({"status": "ready"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus(request: Request) -> Response:
    """Prometheus metrics."""
    active = None
    with suppress(Unavailable):  # it stands by
        active = coordinator_of(request).active
    encode, content_type = choose_encoder("text/plain")
    text = encode(metrics.REGISTRY) + encode(LiveMetrics(active))
    return Response(text, headers={"content-type": content_type})


@router.get(WHEEL_PATH, response_class=Response, responses={200: {"content": {_ZIP: {}}}})
async def wheel() -> Response:
    """The agent's code and installer. It holds no secret; `covey token` gives its hash."""
    return Response(agent_wheel.content(), headers={"cache-control": "no-cache"}, media_type=_ZIP)
