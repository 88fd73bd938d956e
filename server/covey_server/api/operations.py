"""`/healthz`, `/readyz` and `/metrics`. They need no key."""

from collections import Counter
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import choose_encoder

from covey_core.errors import Unavailable
from covey_server import metrics
from covey_server.api import schemas
from covey_server.api.gateway import coordinator_of, json_response, served_of
from covey_server.api.pool_metrics import PoolMetrics
from covey_server.api.site_metrics import SiteMetrics
from covey_server.coordinator.served import Served
from covey_server.devices.device import STATES

router = APIRouter(tags=["operations"])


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
    states: Counter[str] = Counter()
    served: list[Served] = []
    of_site = b""
    encode, content_type = choose_encoder("text/plain")
    for gauge in (metrics.VOTERS, metrics.WANTED_VOTERS, metrics.GENERATION):
        gauge.set(0)
    with suppress(Unavailable):  # it stands by, or has no pool
        active = coordinator_of(request).active
        served += active.served.values()
        of_site = encode(SiteMetrics(active.site))
        states.update(device.state for device in active.registry.devices.values())
        deployment = active.default.deployment
        metrics.WANTED_VOTERS.set(deployment.ranking.k)
        if deployment.generation:
            metrics.GENERATION.set(deployment.generation.record.number)
            metrics.VOTERS.set(deployment.generation.voters_ready())
    for state in STATES:
        metrics.DEVICES.labels(state).set(states[state])
    return Response(
        encode(metrics.REGISTRY) + encode(PoolMetrics(served)) + of_site,
        headers={"content-type": content_type},
    )
