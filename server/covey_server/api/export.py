"""Handing the admin the served pool: its manifest and policy, and then each of its files."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from covey_core.errors import Conflict, NotFound
from covey_server.api import schemas
from covey_server.api.gateway import json_response, served_of

router = APIRouter(tags=["pools"], responses=schemas.errors(404, 409))


class Exported(BaseModel):
    manifest: str = Field(description="The text of the pool's pool.json.")
    policy: dict[str, str | float | None] = Field(description="How its members are chosen.")
    voters: list[str] = Field(description="The members that vote now, or that wait for a device.")


@router.get("/v1/admin/export", response_model=Exported)
async def export(request: Request) -> Response:
    """The pool as it is served, with its retrained heads and the labels that they learnt."""
    deployment = served_of(request).deployment
    ranking, generation = deployment.serving, deployment.generation
    if ranking.pool.is_untaught:
        raise Conflict("The pool has no labels yet, so there is nothing to export.", "no_labels")
    voters = generation.record.members if generation else ranking.wanted
    fields = ("method", "k", "seed", "tolerance", "precision")
    return json_response(
        {
            "manifest": ranking.pool.manifest_json.decode(),
            "policy": {name: getattr(ranking.policy, name) for name in fields},
            "voters": [ranking.members[member].name for member in voters],
        }
    )


@router.get("/v1/admin/export/{folder}/{file}", response_class=FileResponse)
async def export_file(request: Request, folder: str, file: str) -> Response:
    """One of the files that its manifest names."""
    served, name = served_of(request), f"{folder}/{file}"
    pool = served.deployment.serving.pool
    if name not in pool.manifest.files():
        raise NotFound(
            "The served pool has no such file. If it changed meanwhile, export it again."
        )
    await asyncio.to_thread(served.policies.copies.mend, [name])
    return FileResponse(pool.folder / name, media_type="application/octet-stream")
