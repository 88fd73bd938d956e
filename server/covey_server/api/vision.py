"""DeepStack's and CodeProject.AI's routes, as Frigate, Home Assistant and Blue Iris call them."""

import math
import time
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from covey_core import __version__
from covey_core.errors import BadInput, NotFound, Unauthorized
from covey_core.text import some
from covey_server.api import schemas
from covey_server.api.forms import is_form, parts_of
from covey_server.api.gateway import (
    FORM_KEY,
    Handler,
    body_of,
    coordinator_of,
    json_response,
    served_of,
)
from covey_server.api.vision_pools import DETECTION, LIST, detectors, pool_for
from covey_tasks.answers import Box

router = APIRouter(tags=["vision"])

_USUAL_CONFIDENCE = 0.4
_FRIGATES_ROOM = 20  # it raises on one more, and it alone sends no min_confidence
_FIELDS = {
    "image": {"type": "string", "format": "binary"},
    "min_confidence": {"type": "number", "minimum": 0, "maximum": 1},
    "api_key": {"type": "string"},
}
_FORM = {"schema": {"type": "object", "properties": _FIELDS, "required": ["image"]}}


class Detected(BaseModel):
    label: str
    confidence: float
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class Detection(BaseModel):
    success: bool
    predictions: list[Detected]
    count: int
    inferenceMs: int
    processMs: int


class Models(BaseModel):
    success: bool
    models: list[str]


class Update(BaseModel):
    success: bool
    message: str
    updateAvailable: bool
    version: dict[str, int | bool]
    current: dict[str, int | bool]
    latest: dict[str, int | bool]


_DOCUMENTED: dict[str, Any] = {
    "response_model": Detection,
    "responses": schemas.errors(404, 415, 429, 504),
    "openapi_extra": {"requestBody": {"required": True, "content": {"multipart/form-data": _FORM}}},
}


@router.post(DETECTION, **_DOCUMENTED)
async def detection(request: Request) -> Response:
    """The boxes in a form's `image`, from the first pool that finds boxes."""
    started = time.monotonic()
    fields, active = await _admitted(request), coordinator_of(request).active
    if pool_for(active, request.scope["path"]) is not (served := served_of(request)):
        raise NotFound(
            "No such pool of detectors is served. "
            f"These are: {some(list(detectors(active))) or 'none'}.",
            "unknown_pool",
        )
    if not fields.get("image"):
        raise BadInput("Send the picture as the file `image` of a form.", "bad_form")
    given = _confidence(fields.get("min_confidence", b""))
    options = schemas.options_of(request.scope["query_string"])
    wanted = [least for least in (given, options.min_confidence) if least is not None]
    options = replace(options, min_confidence=max(wanted, default=_USUAL_CONFIDENCE))
    answer = await served.service.predict(fields["image"], options)
    finder = served.deployment.ranking.task.finder
    assert finder
    found = _predictions(finder.objects(answer))[: _FRIGATES_ROOM if given is None else None]
    spent = round(1000 * (time.monotonic() - started))
    counts = {"count": len(found), "inferenceMs": spent, "processMs": spent}
    return json_response({"success": True, "predictions": found, **counts})


@router.post(LIST, response_model=Models, responses=schemas.errors(429))
async def models(request: Request) -> Response:
    """The names of the pools that find boxes."""
    await _admitted(request)
    names = list(detectors(coordinator_of(request).active))
    return json_response({"success": True, "models": names})


@router.post("/v1/vision/custom/{name}", **_DOCUMENTED)
async def custom(request: Request, name: str) -> Response:
    """The boxes in a form's `image`, from the pool of this name."""
    return await detection(request)


@router.get("/v1/status/updateavailable", response_model=Update)
async def update_available() -> Response:
    """How Blue Iris tells that a server is there. It needs no key."""
    major, minor, patch = map(int, __version__.split(".")[:3])
    version = {"major": major, "minor": minor, "patch": patch, "build": 0, "securityUpdate": False}
    versions = dict.fromkeys(("version", "current", "latest"), version)
    said = {"success": True, "message": "covey does not update itself.", "updateAvailable": False}
    return json_response(said | versions)


async def _admitted(request: Request) -> dict[str, bytes]:
    """The form's fields, once its key has been checked."""
    body, content_type = body_of(request), request.headers.get("content-type", "")
    if is_form(content_type):
        fields = {part.name.lower(): part.data for part in await parts_of(body, content_type, 1)}
    else:
        fields = {k: v.encode() for k, v in parse_qsl(body[:4096].decode(errors="replace"))}
    try:
        request.scope[FORM_KEY](fields.get("api_key", b""))
    except Unauthorized as error:
        raise Unauthorized(
            "This needs the coordinator's API key, in the form's field `api_key`.", error.code
        ) from None
    return fields


def _confidence(text: bytes) -> float | None:
    """A Windows program may write 0,4."""
    if not text.strip():
        return None
    try:
        value = float(text.replace(b",", b"."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        shown = text[:20].decode(errors="replace")
        raise BadInput(f"min_confidence is {shown!r}. Give a number from 0 to 1.", "bad_form")
    return value


def _predictions(boxes: list[Box]) -> list[dict[str, Any]]:
    return [
        {"label": box["label"], "confidence": box["confidence"]}
        | dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, box["box"]), strict=True))
        for box in boxes
    ]


DIRECT: dict[str, Handler] = {DETECTION: detection}
