"""`/v2/...`: the Open Inference Protocol over REST, with a model for each pool."""

import asyncio
from typing import Annotated, Any

import msgspec
import numpy as np
from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, ConfigDict

from covey_core import __version__
from covey_core.errors import BadInput, CoveyError, NotFound, Unavailable, Unsupported
from covey_server.api import operations, schemas, tensors
from covey_server.api.forms import INLINE_BYTES
from covey_server.api.gateway import (
    DEFAULT_MODEL,
    body_of,
    coordinator_of,
    json_response,
    served_of,
)
from covey_tasks import Task
from covey_tasks.answers import Answer
from covey_tasks.voting import Options

VERSION = "1"
_JSON_LENGTH = "inference-header-content-length"


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[float]


class InferResponse(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, bool | int]
    outputs: list[OutputTensor]


async def _known_model(
    request: Request, model: Annotated[str, Path(examples=[DEFAULT_MODEL])]
) -> None:
    if model != DEFAULT_MODEL:
        served_of(request)
    if request.path_params.get("version", VERSION) != VERSION:
        raise NotFound(f"A model's only version is {VERSION}.", "unknown_model")


router = APIRouter(tags=["open inference"], responses=schemas.errors())
_model = APIRouter(dependencies=[Depends(_known_model)], responses=schemas.errors(404))


@router.get("/v2", response_model=ServerMetadata)
@router.get("/v2/", include_in_schema=False)
async def server_metadata() -> Response:
    """The server's name and the extensions that it supports."""
    return json_response(
        {"name": "covey", "version": __version__, "extensions": ["binary_tensor_data"]}
    )


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    """The process is alive."""
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(request: Request) -> dict[str, bool]:
    """Enough members can answer."""
    await operations.ready(request)
    return {"ready": True}


@_model.get("/ready")
async def model_ready(request: Request) -> dict[str, str | bool]:
    """Enough members can answer."""
    return {"name": request.path_params["model"], **await server_ready(request)}


@_model.get("", response_model=ModelMetadata)
async def model_metadata(request: Request) -> Response:
    """The model's input and output."""
    ranking = served_of(request).deployment.ranking
    return json_response(
        {
            "name": request.path_params["model"],
            "versions": [VERSION],
            "platform": "ensemble",
            "inputs": [
                {"name": ranking.kind.requests.tensor_name, "datatype": "BYTES", "shape": [-1]}
            ],
            "outputs": [_output(ranking.task, -1)],
        }
    )


@_model.post(
    "/infer",
    response_model=InferResponse,
    responses={
        **schemas.errors(409, 415, 429, 504),
        200: {"content": {"application/octet-stream": {}}},
    },
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"$ref": "#/components/schemas/InferRequest"}}
            },
        }
    },
)
async def infer(request: Request) -> Response:
    """The vote on each of N inputs. One that fails makes the whole request fail."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise Unsupported("covey does not read compressed requests. Send it uncompressed.")
    coordinator, body = coordinator_of(request), body_of(request)
    served = served_of(request)
    ranking, most = served.deployment.ranking, coordinator.settings.limits.batch_items
    if ranking.pool.is_untaught:
        raise served.deployment.not_ready()
    arguments = (body, request.headers.get(_JSON_LENGTH), ranking.pool.input, most)
    if len(body) <= INLINE_BYTES:
        asked, items = tensors.read_request(*arguments)
    else:
        asked, items = await asyncio.to_thread(tensors.read_request, *arguments)
    given, output = asked.parameters or tensors.InferParameters(), _output(ranking.task, len(items))
    binary = _wants_binary(asked, output["name"], given.binary_data_output)
    timeout = given.timeout_ms and given.timeout_ms / 1000
    options = Options(
        timeout=timeout, **given.model_dump(exclude={"timeout_ms", "binary_data_output"})
    )
    answers = []
    for index, result in enumerate(
        await served.service.predict_many(items, lambda item: item, options)
    ):
        if isinstance(result, CoveyError):
            raise type(result)(f"Item {index}: {result}", result.code)
        answers.append(result)
    return _response(request.path_params["model"], asked.id, answers, ranking.task, output, binary)


def _output(task: Task, count: int) -> dict[str, Any]:
    return {
        "name": task.answers.tensor_name,
        "datatype": task.answers.tensor_type,
        "shape": [count, *task.answers.tensor_shape],
    }


def _wants_binary(asked: tensors.InferRequest, name: str, by_default: bool) -> bool:
    if not asked.outputs:
        return by_default
    wanted = asked.outputs[0]
    given = wanted.parameters or tensors.OutputParameters()
    if wanted.name != name:
        raise BadInput(f"The output is named {name!r}, not {wanted.name[:40]!r}.")
    if given.classification:
        raise BadInput("covey lacks the classification extension. Use /v1/predict?top=N.")
    return by_default if given.binary_data is None else given.binary_data


def _response(
    model: str,
    request_id: str | None,
    answers: list[Answer],
    task: Task,
    output: dict[str, Any],
    binary: bool,
) -> Response:
    rows = list(map(task.answers.as_tensor, answers))
    if len({len(row) for row in rows}) > 1:
        raise Unavailable("The pool's classes changed during the request. Retry.")
    output["shape"][1] = len(rows[0])
    values = np.array(rows, "<f4" if output["datatype"] == "FP32" else "<f8")
    reply = {
        "model_name": model,
        "model_version": VERSION,
        **({} if request_id is None else {"id": request_id}),
        "parameters": {
            "generation": max(answer["generation"] for answer in answers),
            "degraded": any(answer["degraded"] for answer in answers),
        },
        "outputs": [output],
    }
    if not binary:
        output["data"] = values.ravel().tolist()
        return json_response(reply)
    output["parameters"] = {"binary_data_size": values.nbytes}
    head = msgspec.json.encode(reply)
    headers = {_JSON_LENGTH: str(len(head))}
    return Response(head + values.tobytes(), 200, headers, "application/octet-stream")


router.include_router(_model, prefix="/v2/models/{model}")
router.include_router(
    _model, prefix="/v2/models/{model}/versions/{version}", include_in_schema=False
)
