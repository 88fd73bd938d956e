"""`/v1/pools`, and sending, replacing and removing a pool."""

import asyncio
import hashlib
import secrets
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field, StrictBool

from covey_core.errors import BadInput, TooLarge
from covey_core.files import replace_durably
from covey_core.pool import Pool
from covey_core.pool_routes import check_pool_name
from covey_server.api import schemas
from covey_server.api.gateway import FILES_PATH, coordinator_of, json_response
from covey_server.deployments.deployment import Deployment
from covey_server.feedback.rollout import RolloutOptions

router = APIRouter(tags=["pools"], responses=schemas.errors(404, 409))

_LARGEST_FILE = 4 << 30
_CHUNK_SECONDS = 60.0


class ServedPool(BaseModel):
    name: str
    input: dict[str, Any]
    task: dict[str, Any]
    ready: bool
    untaught: bool = Field(description="It has classes, and no labels yet.")
    reviewed: bool = Field(description="It has learnt from labels that were given to its answers.")
    version: str
    problem: str | None


class RolloutBody(schemas.Strict):
    dry_run: StrictBool = Field(False, description="Only compare.")
    force: StrictBool = Field(False, description="Serve it even if it is clearly worse.")


class Sent(RolloutBody):
    manifest: str = Field(description="The text of the pool's pool.json.")
    keep_labels: StrictBool = Field(False, description="Teach it the history's labels first.")
    resume: int | None = Field(None, description="From the reply that named the missing files.")


class Creation(schemas.Strict):
    name: str
    classes: list[Annotated[str, Field(max_length=300)]]
    input: Literal["picture", "sound"] = "picture"


class Deployed(BaseModel):
    state: str = Field(description="`incomplete`, `compared` (a dry run), `stored` or `done`.")
    missing: list[str] | None = Field(None, description="The files to send before calling again.")
    resume: int | None = Field(None, description="For that call, so that an undeploy cancels it.")
    members: list[str] | None = None
    notes: list[str] = []
    comparison: dict[str, Any] | None = None
    ensemble: schemas.Ensemble | None = None


@router.get("/v1/pools", response_model=list[ServedPool])
async def pools(request: Request) -> Response:
    """The pools that are served, the default one first."""
    deployments = (each.deployment for each in coordinator_of(request).active.served.values())
    return json_response([_view(d.title, d.serving.pool, d) for d in deployments])


@router.post("/v1/admin/pools", response_model=ServedPool)
async def create(request: Request, body: Creation) -> Response:
    """Make an untaught pool. It keeps what it is shown, and teaches itself from the labels."""
    active = coordinator_of(request).active
    served = await asyncio.shield(active.create(body.name, body.classes, body.input))
    return json_response(_view(body.name, served.deployment.ranking.pool, served.deployment))


@router.put("/v1/admin/pools/{name}", response_model=Deployed, responses=schemas.errors(504))
async def deploy(request: Request, name: str, body: Sent) -> Response:
    """Add a pool, or replace one if the new one is not clearly worse. Returns once it serves."""
    active = coordinator_of(request).active
    if name not in active.served:
        check_pool_name(name)
    manifest = body.manifest.encode(errors="replace")
    options = RolloutOptions(body.dry_run, body.force)
    work = active.deploy(name, manifest, options, body.keep_labels, body.resume)
    return json_response(await asyncio.shield(work))


@router.delete("/v1/admin/pools/{name}", response_model=ServedPool)
async def undeploy(request: Request, name: str) -> Response:
    """Stop serving a pool, once the requests in hand are answered, and cancel its deploys."""
    pool = await asyncio.shield(coordinator_of(request).active.undeploy(name))
    return json_response(_view(name, pool))


@router.put(
    FILES_PATH + "{folder}/{file}",
    status_code=204,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}},
)
async def receive_file(
    request: Request, folder: Annotated[str, Path(max_length=20)], file: str
) -> Response:
    """One of the files that deploying a pool named as missing."""
    active = coordinator_of(request).active
    copies, name = active.copies, f"{folder}/{file}"
    copies.require_expected(name)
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
            copies.require_expected(name)
            active.pending.note_arrival(name)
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


def _view(name: str, pool: Pool, deployment: Deployment | None = None) -> dict[str, Any]:
    short = deployment and deployment.plan and deployment.plan.no_room
    return {
        "name": name,
        "input": msgspec.to_builtins(pool.input),
        "task": pool.task,
        "ready": deployment is not None and deployment.is_ready(),
        "untaught": pool.is_untaught,
        "reviewed": deployment is not None and pool.has_history_labels,
        "version": pool.version,
        "problem": deployment.failure() if deployment and short else None,
    }
