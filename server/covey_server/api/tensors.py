"""The tensors of the Open Inference Protocol, as JSON or binary, read into items to predict."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, StrictBool, ValidationError

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.base import Item
from covey_core.inputs.json_body import json_of
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_server.api.schemas import explain_invalid
from covey_server.predict.service import too_many_items

_NUMBERS = {"UINT8": "u1", "FP32": "<f4", "FP64": "<f8"}

Count = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class InputParameters(BaseModel):
    binary_data_size: Count | None = None


class InputTensor(BaseModel):
    name: str = Field(description="As the model's metadata names it.")
    shape: list[Count] = Field(min_length=1, max_length=4)
    datatype: Literal["BYTES", "UINT8", "FP32", "FP64"]
    parameters: InputParameters | None = None
    data: list[Any] | None = Field(None, description="In JSON, an encoded picture is base64.")


class OutputParameters(BaseModel):
    binary_data: StrictBool | None = None
    classification: Count = 0


class WantedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferParameters(BaseModel):
    binary_data_output: StrictBool = False
    mode: Literal["all", "early", "cascade"] | None = None
    timeout_ms: float | None = Field(default=None, ge=1, le=600_000)
    coverage: float | None = Field(default=None, gt=0, lt=1)
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    min_voters: int = Field(default=1, ge=1)


class InferRequest(BaseModel):
    id: Annotated[str, Field(max_length=200)] | None = None
    parameters: InferParameters | None = None
    inputs: list[InputTensor] = Field(min_length=1, max_length=1)
    outputs: Annotated[list[WantedOutput], Field(max_length=1)] | None = None


def read_request(
    body: bytes, json_length: str | None, spec: InputSpec, most: int
) -> tuple[InferRequest, list[Item]]:
    """`json_length` is the header that says where the JSON ends and binary data begins."""
    length = len(body)
    if json_length is not None:
        if not (json_length.isdecimal() and len(json_length) < 12 and int(json_length) <= length):
            raise BadInput(f"Inference-Header-Content-Length must be from 0 to {length}.")
        length = int(json_length)
    request = _parse(body[:length])
    tensor, tail = request.inputs[0], memoryview(body)[length:]
    kind = kind_of(spec)
    if tensor.name != kind.requests.tensor_name:
        raise BadInput(
            f"The input is named {kind.requests.tensor_name!r}, not {tensor.name[:40]!r}."
        )
    if tensor.shape[0] > most:
        raise too_many_items(most)
    if 0 in tensor.shape:
        raise BadInput(f"The input is empty: its shape is {tensor.shape}.", "empty_body")
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    if (size is None) == (tensor.data is None):
        raise BadInput("The input needs either `data` or the parameter `binary_data_size`.")
    if len(tail) != (size or 0):
        raise BadInput(f"{len(tail)} bytes follow the JSON, but binary_data_size is {size}.")
    if tensor.datatype != "BYTES":
        return request, kind.requests.from_array(_numbers(tensor, tail), spec)
    read = kind.requests.from_bytes if tensor.data is None else kind.requests.from_text
    return request, list(map(read, _strings(tensor, tail)))


def _parse(text: bytes) -> InferRequest:
    try:
        return InferRequest.model_validate(json_of(text, "an inference request"))
    except ValidationError as error:
        raise BadInput(explain_invalid(error.errors())) from error


def _strings(tensor: InputTensor, tail: memoryview) -> list[bytes]:
    """In binary, each string follows its length as four bytes, little end first."""
    count = tensor.shape[0]
    wrong = BadInput(f"BYTES must have shape [N] and hold N strings; the shape is {tensor.shape}.")
    if math.prod(tensor.shape) != count:
        raise wrong
    if tensor.data is not None:
        flat = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in tensor.data]
        if len(flat) != count or not all(isinstance(value, str) for value in flat):
            raise wrong
        return [value.encode() for value in flat]
    found, end = [], 0
    for _ in range(count):
        start = end + 4
        end = start + int.from_bytes(tail[end:start], "little")
        found.append(bytes(tail[start:end]))
    if end != len(tail):
        raise wrong
    return found


def _numbers(tensor: InputTensor, tail: memoryview) -> Array:
    dtype = np.dtype(_NUMBERS[tensor.datatype])
    whole = dtype.kind == "u"
    wrong = BadInput(
        f"{tensor.datatype} of shape {tensor.shape} must hold {math.prod(tensor.shape):,} "
        f"{'whole numbers from 0 to 255' if whole else 'numbers'}."
    )
    try:
        if tensor.data is None:
            return np.frombuffer(tail, dtype).reshape(tensor.shape)
        # With no dtype given, one long string among the values would widen them all.
        values = np.array(tensor.data, np.float64).reshape(tensor.shape)
    except (ValueError, TypeError, OverflowError) as error:
        raise wrong from error
    if whole and not (values == np.clip(np.rint(values), 0, 255)).all():
        raise wrong
    return values.astype(dtype) if whole else values
