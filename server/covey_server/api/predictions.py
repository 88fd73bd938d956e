"""`/v1/predict`, `/v1/predict/batch` and `/v1/ensemble`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from fastapi import APIRouter, Request, Response

from covey_core.errors import BadInput, CoveyError, TooLarge
from covey_core.inputs.base import InputKind, Item
from covey_core.pool import Pool
from covey_core.pool.parts import fingerprint
from covey_server.api import schemas
from covey_server.api.forms import INLINE_BYTES, files_among, files_of, is_form, parts_of
from covey_server.api.gateway import (
    IS_ADMIN,
    Handler,
    body_of,
    coordinator_of,
    error_body,
    json_response,
    served_of,
)
from covey_server.api.ignored import WARNINGS
from covey_tasks.voting import Options

router = APIRouter(tags=["predict"])

_FILE = {"type": "string", "format": "binary"}
_JSON = {
    "type": ["object", "string"],
    "description": "A row's values by column name; or a file as base64 text or a data: URL.",
}


def _documented(file: dict[str, Any], **content: dict[str, Any]) -> dict[str, Any]:
    """These routes read their own query and body, so FastAPI cannot infer them."""
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    kinds = {"multipart/form-data": form} | {
        f"application/{k.replace('_', '-')}": v for k, v in content.items()
    }
    query = schemas.PredictQuery.model_json_schema()["properties"]
    return {
        "requestBody": {"required": True, "content": {k: {"schema": v} for k, v in kinds.items()}},
        "parameters": [
            {
                "name": name,
                "in": "query",
                "description": s["description"],
                "schema": s.get("anyOf", [s])[0],
            }
            for name, s in query.items()
        ],
    }


@router.post(
    "/v1/predict",
    response_model=schemas.ANSWER,
    responses=schemas.errors(409, 415, 429, 504),
    openapi_extra=_documented(_FILE, octet_stream=_FILE, json=_JSON),
)
async def predict(request: Request) -> Response:
    """One picture, as the raw body, a form's only picture or base64 in JSON; or one row."""
    service, options = served_of(request).service, _options(request)
    data, content_type = _require_body(request), request.headers.get("content-type", "")
    if is_form(content_type):
        data = await _only_file(data, content_type, service.kind)
    if len(data) <= INLINE_BYTES:
        item = service.kind.requests.from_bytes(data)
    else:
        item = await asyncio.to_thread(service.kind.requests.from_bytes, data)
    answer = await service.predict(item, options)
    extras: dict[str, object] = {}
    if options.summary and isinstance(item, bytes):
        spec = served_of(request).deployment.serving.pool.input
        extras |= await coordinator_of(request).active.decoder.preview(service.kind, item, spec)
    if warnings := request.scope.get(WARNINGS):
        extras["warnings"] = warnings
    return json_response({**answer, **extras} if extras else answer)


@router.post(
    "/v1/predict/batch",
    response_model=schemas.BATCH,
    responses=schemas.errors(415, 429),
    openapi_extra=_documented(
        {"type": "array", "items": _FILE}, json={"type": "array", "items": _JSON}
    ),
)
async def predict_batch(request: Request) -> Response:
    """Several files of a form, or a JSON list. Results are in order; each fails alone."""
    served, options = served_of(request), _options(request)
    reader, body = served.service.kind.requests, _require_body(request)
    content_type = request.headers.get("content-type", "")
    most = coordinator_of(request).settings.limits.batch_items
    read: Callable[[Any], Item]
    if is_form(content_type):
        values: object = [part.data for part in await files_of(body, content_type, most)]
        read = reader.from_bytes
    else:
        values = await asyncio.to_thread(reader.from_list, body)
        read = reader.from_json
    if not isinstance(values, list) or not values:
        raise BadInput("A batch must be a form of files or a JSON list, and not empty.")
    results = await served.service.predict_many(values, read, options)
    reply = {"results": [error_body(r) if isinstance(r, CoveyError) else r for r in results]}
    if warnings := request.scope.get(WARNINGS):
        reply["warnings"] = warnings
    return json_response(reply)


@router.get("/v1/ensemble", response_model=schemas.Ensemble, responses=schemas.errors())
async def ensemble(request: Request, times: bool = False) -> Response:
    """The members that vote now, and the devices that hold them."""
    return json_response(served_of(request).deployment.ensemble(times))


@router.get("/v1/ensemble/fingerprints", include_in_schema=False)
async def fingerprints(request: Request) -> Response:
    """Those of the pool's own inputs, by which `covey evaluate` knows data that is not new."""
    pool = served_of(request).deployment.serving.pool
    return json_response(await asyncio.to_thread(fingerprints_of, pool))


@lru_cache(maxsize=1)
def fingerprints_of(pool: Pool) -> dict[str, list[str]]:
    sets = {"training": pool.training(), "samples": pool.samples() if pool.is_scored else None}
    return {
        name: list(map(fingerprint, each.inputs)) if each else [] for name, each in sets.items()
    }


def _options(request: Request) -> Options:
    options = schemas.options_of(request.scope["query_string"])
    if options.explain and request.scope.get(IS_ADMIN):
        return replace(options, similar=True)
    return options


async def _only_file(body: bytes, content_type: str, kind: InputKind[Any]) -> bytes:
    """Cameras send notes beside the picture, as fields or as files."""
    several = BadInput(
        f"The form must hold exactly one file, or one {kind.noun} among its files. For several, "
        "use /v1/predict/batch.",
        "bad_form",
    )
    try:
        parts = await parts_of(body, content_type, 1)
    except TooLarge as error:
        raise several from error
    if len(parts) > 1:
        known = await asyncio.to_thread(
            lambda: [p for p in parts if kind.requests.recognises(p.data)]
        )
        parts = files_among(known or parts)
    if len(parts) != 1:
        raise several
    return parts[0].data


def _require_body(request: Request) -> bytes:
    if body := body_of(request):
        return body
    raise BadInput(
        "The body is empty. With curl, send a file as --data-binary @FILE.", "empty_body"
    )


DIRECT: dict[str, Handler] = {"/v1/predict": predict, "/v1/predict/batch": predict_batch}
