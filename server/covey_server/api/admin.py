"""`/v1/admin/...`. The gateway has checked the admin token before any of this runs."""

import asyncio
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool, ValidationError

from covey_core.errors import BadInput, Unsupported
from covey_server.api import schemas
from covey_server.api.forms import files_of, is_form
from covey_server.api.gateway import UPLOAD_PATH, coordinator_of, json_response, served_of
from covey_server.deployments.policies import Expected
from covey_server.deployments.rescoring import MOST_UPLOADS
from covey_server.devices import tokens

Body = TypeVar("Body", bound=BaseModel)

router = APIRouter(tags=["admin"], responses=schemas.errors(404, 409))

_FORM = {"type": "object", "additionalProperties": {"type": "string", "format": "binary"}}


class Drain(schemas.Expectation):
    dry_run: StrictBool = Field(False, description="Only give the warnings.")


class Drained(schemas.Device):
    warnings: list[str] = Field(description="The pools that stop, or lose voters, and why.")


def _takes(model: type[BaseModel]) -> dict[str, Any]:
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}


async def _optional(request: Request, model: type[Body]) -> Body:
    """These routes need no body, so one that names none of their fields is passed over."""
    body = await request.body()
    if not any(field.encode() in body for field in model.model_fields):
        return model.model_validate({})
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise BadInput(schemas.explain_invalid(error.errors())) from error


@router.post("/v1/admin/reselect", response_model=schemas.Ensemble, responses=schemas.errors(504))
async def reselect(request: Request, body: schemas.Reselection | None = None) -> Response:
    """Choose again, taking up a changed pool folder. Returns the new ensemble once it serves."""
    asked = body or schemas.Reselection.model_validate({})
    work = served_of(request).policies.reselect(asked.change(), asked.expected(), asked.take_up)
    return json_response(await asyncio.shield(work))


@router.post("/v1/admin/preview", response_model=schemas.Preview)
async def preview(request: Request, body: schemas.Reselection | None = None) -> Response:
    """What a reselection would choose. Nothing changes."""
    asked = body or schemas.Reselection.model_validate({})
    return json_response(await served_of(request).policies.preview(asked.change(), asked.take_up))


@router.post(
    "/v1/admin/rollback",
    openapi_extra=_takes(schemas.Expectation),
    response_model=schemas.Ensemble,
    responses=schemas.errors(504),
)
async def rollback(request: Request) -> Response:
    """Restore the previous policy. Returns its ensemble once it serves."""
    expected = (await _optional(request, schemas.Expectation)).expected()
    return json_response(await asyncio.shield(served_of(request).policies.rollback(expected)))


@router.post(
    UPLOAD_PATH,
    status_code=202,
    response_model=schemas.Scoring,
    responses=schemas.errors(415),
    openapi_extra={
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
    },
)
async def upload_samples(
    request: Request, query: Annotated[schemas.UploadQuery, Query()]
) -> Response:
    """Score the pool on labelled pictures, then reselect. A file's field names its class."""
    rescoring, content_type = served_of(request).rescoring, request.headers.get("content-type", "")
    if not is_form(content_type):
        raise Unsupported("Send a multipart form: curl -F cat=@a.jpg -F dog=@b.jpg")
    parts = await files_of(await request.body(), content_type, MOST_UPLOADS)
    uploads = [(part.name, part.filename or "", part.data) for part in parts]
    return json_response(rescoring.start(uploads, query.change()), 202)


@router.get(UPLOAD_PATH, response_model=schemas.Scoring)
async def scoring_progress(request: Request) -> Response:
    """How far the last upload has come."""
    return json_response(served_of(request).rescoring.status())


@router.get("/v1/admin/devices", response_model=list[schemas.Device])
async def devices(request: Request) -> Response:
    """Every device that has joined."""
    return json_response(coordinator_of(request).active.registry.views())


@router.post(
    "/v1/admin/devices/{device:path}/drain", openapi_extra=_takes(Drain), response_model=Drained
)
async def drain(request: Request, device: str) -> Response:
    """Move a device's work to others. `device` is its id or its name."""
    active = coordinator_of(request).active
    asked = await _optional(request, Drain)
    if asked.expected() != Expected():
        served_of(request).policies.require(asked.expected())
    found = active.enrolment.find(device)
    warnings = [effect.text for effect in await active.scheduler.effects_of_losing(found)]
    if asked.dry_run:
        return json_response({**active.registry.view_of(found), "warnings": warnings})
    view = await active.enrolment.drain(device, True)
    for warning in warnings:
        active.registry.record(f"{warning.removesuffix('.')}, since {found.name} was drained")
    return json_response({**view, "warnings": warnings})


@router.post("/v1/admin/devices/{device:path}/resume", response_model=schemas.Device)
async def resume(request: Request, device: str) -> Response:
    """Put a drained device back to work."""
    return json_response(await coordinator_of(request).enrolment.drain(device, False))


@router.delete("/v1/admin/devices/{device:path}", response_model=schemas.Device)
async def remove(request: Request, device: str) -> Response:
    """Revoke a device's credential, end its stream and forget it."""
    return json_response(await coordinator_of(request).enrolment.remove(device))


@router.post("/v1/admin/tokens", response_model=schemas.Token)
async def new_token(request: Request, body: schemas.TokenRequest | None = None) -> Response:
    """Make a join token."""
    ttl = body.ttl_seconds if body else tokens.DEFAULT_TTL
    database = coordinator_of(request).database
    return json_response(await database.run(lambda store: tokens.issue(store, ttl), active=False))


@router.get("/v1/admin/tokens", response_model=list[schemas.TokenState])
async def list_tokens(request: Request) -> Response:
    """The join tokens made so far, without their secrets."""
    return json_response(await coordinator_of(request).database.run(tokens.listing, active=False))


@router.delete("/v1/admin/tokens/{token_id}", response_model=schemas.TokenState)
async def revoke_token(request: Request, token_id: str) -> Response:
    """Let no further device join with this token. Those that have joined stay."""
    database = coordinator_of(request).database
    return json_response(
        await database.run(lambda store: tokens.revoke(store, token_id), active=False)
    )
