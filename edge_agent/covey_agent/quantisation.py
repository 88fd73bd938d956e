"""Telling from an ONNX file whether TensorRT would misread its quantisation.

TensorRT takes only int8 with zero points of 0. It reads uint8 as int8, and then gives wrong
answers without an error. The agent has no onnx package, so fields are read by their numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

_Message = defaultdict[int, list[Any]]

# From onnx.proto.
_GRAPH, _FUNCTION = 7, 25  # of a model
_NODE, _INITIALIZER, _FUNCTION_NODE = 1, 5, 7
_INPUT, _OUTPUT, _OPERATOR, _ATTRIBUTE = 1, 2, 4, 5  # of a node
_TENSOR, _SUBGRAPH = 5, 6  # of an attribute
_TYPE, _INTEGERS, _NAME, _RAW = 2, 5, 8, 9  # of a tensor
_UINT8 = 2

_QUANTISED = re.compile(rb"[qQ]uantize|QLinear|ConvInteger|MatMulInteger|QGemm")


def suits_tensorrt(model: bytes) -> bool:
    if not _QUANTISED.search(model):
        return True
    top = _read(model)
    constants: dict[bytes, _Message] = {}
    nodes = [node for graph in top[_GRAPH] for node in _nodes(graph, constants)]
    nodes += [_read(node) for part in top[_FUNCTION] for node in _read(part)[_FUNCTION_NODE]]
    return all(_is_symmetric(n, constants) for n in nodes if _QUANTISED.search(n[_OPERATOR][0]))


def _is_symmetric(node: _Message, constants: dict[bytes, _Message]) -> bool:
    (operator,), (values, _, zero_point, *_) = node[_OPERATOR], [*node[_INPUT], b"", b""]
    if operator == b"DequantizeLinear" and not zero_point:
        return values not in constants or constants[values][_TYPE] != [_UINT8]
    # QuantizeLinear without a zero point gives uint8.
    if operator not in (b"QuantizeLinear", b"DequantizeLinear") or zero_point not in constants:
        return False
    point = constants[zero_point]
    stored = point[_RAW] + point[_INTEGERS]
    return point[_TYPE] != [_UINT8] and not any(
        any(part) if isinstance(part, bytes) else part for part in stored
    )


def _nodes(graph: bytes, constants: dict[bytes, _Message]) -> Iterator[_Message]:
    """Those inside loops and branches too. It notes the constants that it passes."""
    fields = _read(graph)
    constants |= {tensor[_NAME][0]: tensor for tensor in map(_read, fields[_INITIALIZER])}
    for node in map(_read, fields[_NODE]):
        yield node
        for attribute in map(_read, node[_ATTRIBUTE]):
            if node[_OPERATOR] == [b"Constant"] and attribute[_TENSOR]:
                constants[node[_OUTPUT][0]] = _read(attribute[_TENSOR][0])
            for inner in attribute[_SUBGRAPH]:
                yield from _nodes(inner, constants)


def _read(message: bytes) -> _Message:
    fields: _Message = defaultdict(list)
    found: Any = UnknownFieldSet(Empty.FromString(message))  # its stub does not iterate
    for field in found:
        fields[field.field_number].append(field.data)
    return fields
