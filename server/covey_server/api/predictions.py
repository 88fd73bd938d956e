"""`/v1/predict`, `/v1/predict/batch` and `/v1/ensemble`."""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from covey_core.errors import BadInput, CoveyError, TooLarge, Unsupported
from covey_server.api import schemas
from covey_server.api.bodies import files_of, is_form, json_of
from covey_server.api.gateway import Handler, body_of, coordinator_of, error_body, json_response
from covey_server.predict.service import Options

router = APIRouter(tags=["predict"])

_FILE = {"type": "string", "format": "binary"}
_ROW = {"type": "object", "description": "For a table pool: values keyed by column name."}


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


@lru_cache(maxsize=256)
def options_of(query: bytes) -> Options:
    try:
        given = schemas.PredictQuery.model_validate(dict(parse_qsl(query.decode("latin-1"))))
    except ValidationError as error:
        raise BadInput(schemas.explain_invalid(error.errors()), "bad_query") from error
    timeout = given.timeout_ms and given.timeout_ms / 1000
    return Options(given.mode, timeout, given.top, given.explain, given.coverage)


@router.post(
    "/v1/predict",
    response_model=schemas.Classification | schemas.Interval,
    responses=schemas.errors(409, 415, 429, 504),
    openapi_extra=_documented(_FILE, octet_stream=_FILE, json=_ROW),
)
async def predict(request: Request) -> Response:
    """One picture, as the raw body or a form's only file; or one row, as a JSON object."""
    service, options = (
        coordinator_of(request).active.service,
        options_of(request.scope["query_string"]),
    )
    item: Any = _require_body(request)
    content_type = request.headers.get("content-type", "")
    if is_form(content_type):
        try:
            (part,) = await files_of(item, content_type, 1)
        except (TooLarge, ValueError) as error:
            raise BadInput(
                "The form must hold exactly one file. For several, use /v1/predict/batch.",
                "bad_form",
            ) from error
        item = part.data
    if service.takes_rows:
        item = json_of(item, "one JSON object keyed by column name")
    return json_response(await service.predict(item, options))


@router.post(
    "/v1/predict/batch",
    response_model=schemas.Batch,
    responses=schemas.errors(415, 429),
    openapi_extra=_documented(
        {"type": "array", "items": _FILE}, json={"type": "array", "items": _ROW}
    ),
)
async def predict_batch(request: Request) -> Response:
    """Several files of a form, or a JSON list of rows. Results are in order; each fails alone."""
    coordinator, options = coordinator_of(request), options_of(request.scope["query_string"])
    service, body = coordinator.active.service, _require_body(request)
    content_type = request.headers.get("content-type", "")
    if service.takes_rows:
        items = json_of(body, "a JSON list of objects keyed by column name")
    elif is_form(content_type):
        items = [
            p.data
            for p in await files_of(body, content_type, coordinator.settings.limits.batch_items)
        ]
    else:
        raise Unsupported(
            "Send the pictures as a multipart form: curl -F file=@a.jpg -F file=@b.jpg"
        )
    if not isinstance(items, list) or not items:
        raise BadInput("A batch must be a form of files or a JSON list of rows, and not empty.")
    results = await service.predict_many(items, options)
    return json_response(
        {"results": [error_body(r) if isinstance(r, CoveyError) else r for r in results]}
    )


@router.get("/v1/ensemble", response_model=schemas.Ensemble, responses=schemas.errors())
async def ensemble(request: Request) -> Response:
    """The members that vote now, and the devices that hold them."""
    return json_response(coordinator_of(request).active.fleet.ensemble())


def _require_body(request: Request) -> bytes:
    if body := body_of(request):
        return body
    raise BadInput(
        "The body is empty. With curl, send a file as --data-binary @FILE.", "empty_body"
    )


DIRECT: dict[str, Handler] = {"/v1/predict": predict, "/v1/predict/batch": predict_batch}
