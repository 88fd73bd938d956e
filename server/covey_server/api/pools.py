"""`/v1/pools`, and sending, replacing and removing a pool."""

import asyncio
import hashlib
import secrets
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from covey_core.errors import BadInput, NotFound, TooLarge
from covey_core.files import replace_durably
from covey_core.pool import Pool
from covey_core.pool_routes import check_pool_name
from covey_server.api import schemas
from covey_server.api.gateway import FILES_PATH, coordinator_of, json_response
from covey_server.coordinator.assembly import Active, Served
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback.rollout import Terms, arrival

router = APIRouter(tags=["pools"], responses=schemas.errors(404, 409))

_LARGEST_FILE = 4 << 30
_CHUNK_SECONDS = 60.0


class ServedPool(BaseModel):
    name: str
    input: dict[str, Any]
    task: dict[str, Any]
    ready: bool
    version: str
    problem: str | None


class RolloutTerms(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dry_run: StrictBool = Field(False, description="Only compare.")
    force: StrictBool = Field(False, description="Serve it even if it is clearly worse.")


class Sent(RolloutTerms):
    manifest: str = Field(description="The text of the pool's pool.json.")


class Deployed(BaseModel):
    state: str = Field(description="`incomplete`, `compared` (a dry run), `stored` or `done`.")
    missing: list[str] | None = Field(None, description="The files to send before calling again.")
    members: list[str] | None = None
    comparison: dict[str, Any] | None = None
    ensemble: schemas.Ensemble | None = None


@router.get("/v1/pools", response_model=list[ServedPool])
async def pools(request: Request) -> Response:
    """The pools that are served, the default one first."""
    return json_response(list(map(_view, coordinator_of(request).active.served.values())))


@router.put("/v1/admin/pools/{name}", response_model=Deployed, responses=schemas.errors(504))
async def deploy(request: Request, name: str, body: Sent) -> Response:
    """Add a pool, or replace one if the new one is not clearly worse. Returns once it serves."""
    active = coordinator_of(request).active
    if name not in active.served:
        check_pool_name(name)
    manifest = body.manifest.encode(errors="replace")
    pool, missing = await asyncio.to_thread(active.copies.lacking, manifest)
    if missing:
        return json_response({"state": "incomplete", "missing": missing})
    terms = Terms(body.dry_run, body.force)
    return json_response(await asyncio.shield(_deploy(active, name, pool, terms)))


async def _deploy(active: Active, name: str, pool: Pool, terms: Terms) -> dict[str, Any]:
    async with active.changing:
        served = active.served.get(name)
        if served is None:
            ranking = await asyncio.to_thread(Ranking, first_policy(pool), pool, name)
            if not terms.dry_run:
                added = await active.add(name, pool)
                ranking = added.deployment.ranking
    if served:
        return await served.rollout.replace(pool, terms, "deployed", lambda **_: None)
    chosen = {"members": [ranking.members[m].name for m in ranking.order[: ranking.k]]}
    if terms.dry_run:
        return {**chosen, "comparison": None, "state": "compared"}
    return {
        **chosen,
        "comparison": None,
        **await arrival(added.deployment, added.policies, ranking),
    }


@router.delete("/v1/admin/pools/{name}", response_model=ServedPool)
async def undeploy(request: Request, name: str) -> Response:
    """Stop serving a pool, once the requests in hand are answered."""
    active = coordinator_of(request).active

    async def work() -> Served:
        async with active.changing:
            return await active.undeploy(name)

    return json_response(_view(await asyncio.shield(work())))


@router.put(
    FILES_PATH + "{folder}/{file}",
    status_code=204,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}},
)
async def receive_file(
    request: Request, folder: Annotated[str, Path(max_length=20)], file: str
) -> Response:
    """One of the files that deploying a pool named as missing."""
    copies = coordinator_of(request).active.copies
    name = f"{folder}/{file}"
    if not copies.is_expected(name):
        raise NotFound("No pool that is being deployed has this file. Send its manifest first.")
    target, digest, size = copies.folder / name, hashlib.sha256(), 0
    partial, chunks = target.with_suffix(f".{secrets.token_hex(4)}.part"), request.stream()
    try:
        with copies.explaining():
            target.parent.mkdir(exist_ok=True)
            with partial.open("wb") as output:
                while chunk := await _next(chunks):
                    if (size := size + len(chunk)) > _LARGEST_FILE:
                        raise TooLarge(f"A pool's file may take {_LARGEST_FILE:,} bytes at most.")
                    digest.update(chunk)
                    await asyncio.to_thread(output.write, chunk)
            if digest.hexdigest() != target.stem:
                raise BadInput(
                    f"{name} does not have its hash. Is the pool damaged?", "broken_pool"
                )
            await asyncio.to_thread(replace_durably, partial, target)
    finally:
        partial.unlink(missing_ok=True)
    return Response(status_code=204)


async def _next(chunks: Any) -> bytes:
    try:
        chunk: bytes = await asyncio.wait_for(anext(chunks, b""), _CHUNK_SECONDS)
    except asyncio.TimeoutError:
        raise BadInput("The body did not arrive in time.", "body_timeout") from None
    return chunk


def _view(served: Served) -> dict[str, Any]:
    deployment, pool = served.deployment, served.deployment.serving.pool
    short = deployment.plan and deployment.plan.no_room
    return {
        "name": deployment.title,
        "input": msgspec.to_builtins(pool.input),
        "task": pool.task,
        "ready": deployment.is_ready(),
        "version": pool.version,
        "problem": deployment.failure() if short else None,
    }
