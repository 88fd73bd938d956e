"""The admin's routes for cameras, and for where sensors' events are sent."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from covey_server.api import schemas
from covey_server.api.gateway import coordinator_of, json_response
from covey_server.sensors.site import Site

router = APIRouter(tags=["cameras"], responses=schemas.errors(404, 409))


class CameraSettings(schemas.Strict):
    """In a change, what is left out stays as it is."""

    source: str | None = Field(None, max_length=2000, description="A URL, a full path, or `mic`.")
    interval: float | None = Field(None, ge=0.05, le=86_400, description="Seconds between looks.")


class Camera(BaseModel):
    name: str
    source: str = Field(description="Without its login or query.")
    interval: float
    online: bool
    problem: str | None
    width: int | None
    height: int | None
    sensors: list[str]


class OutputSettings(schemas.Strict):
    url: str = Field(max_length=2000)


class Output(BaseModel):
    kind: str
    url: str = Field(description="Without its secrets.")
    problem: str | None
    fixed: bool = Field(description="It is given by a flag of `covey serve`.")


def site_of(request: Request) -> Site:
    return coordinator_of(request).active.site


@router.get("/v1/admin/cameras", response_model=list[Camera])
async def cameras(request: Request) -> Response:
    """Every camera that the coordinator watches."""
    return json_response([camera.view() for camera in site_of(request).cameras.values()])


@router.put("/v1/admin/cameras/{name:path}", response_model=Camera)
async def put_camera(request: Request, name: str, body: CameraSettings) -> Response:
    """Add or change a camera. One that is offline is stored too, and its `problem` says why."""
    work = site_of(request).put_camera(name, body.source, body.interval)
    return json_response(await asyncio.shield(work))


@router.delete("/v1/admin/cameras/{name}", response_model=Camera)
async def remove_camera(request: Request, name: str) -> Response:
    """Remove a camera that has no sensors."""
    return json_response(await asyncio.shield(site_of(request).remove_camera(name)))


@router.get(
    "/v1/admin/cameras/{name}/snapshot",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def snapshot(request: Request, name: str) -> Response:
    """The frame of its latest look, upright and whole."""
    frame = await site_of(request).camera(name).snapshot()
    return Response(frame, 200, {"cache-control": "no-store"}, "image/jpeg")


@router.get("/v1/admin/outputs", response_model=list[Output])
async def outputs(request: Request) -> Response:
    """Where sensors' states and events are sent."""
    found = site_of(request).outputs
    return json_response([found.view(kind) for kind in found.open])


@router.put("/v1/admin/outputs/{kind}", response_model=Output)
async def put_output(request: Request, kind: str, body: OutputSettings) -> Response:
    """Set the `mqtt` broker or the `webhook`."""
    return json_response(await asyncio.shield(site_of(request).outputs.put(kind, body.url)))


@router.delete("/v1/admin/outputs/{kind}", response_model=Output)
async def remove_output(request: Request, kind: str) -> Response:
    """Stop sending there. A broker's sensors leave Home Assistant."""
    return json_response(await asyncio.shield(site_of(request).outputs.remove(kind)))
