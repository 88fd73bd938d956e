"""What both ends of the agent link agree on: version, channel settings, calls and tensors."""

from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.link import fleet_pb2 as pb

OLDEST_PROTOCOL, PROTOCOL = 1, 2
"""2 adds backbones and named outputs. Every earlier one is still spoken."""

LARGEST_MESSAGE = 64 << 20
ACCELERATOR_TOLERANCE = 0.02
"""GPUs multiply in reduced precision (TF32), so they get at least this tolerance."""

SERVICE = "covey.Fleet"
SERVER_NAME = "coordinator.covey.internal"
"""The one name in the server's certificate, so that a new address or lease breaks nothing."""

# name: (grpc's word for its kind, request, reply), as in fleet.proto
CALLS: dict[str, tuple[str, Any, Any]] = {
    "Check": ("unary_unary", pb.CheckRequest, pb.CheckReply),
    "Join": ("unary_unary", pb.JoinRequest, pb.JoinReply),
    "Serve": ("stream_stream", pb.FromAgent, pb.ToAgent),
    "Fetch": ("unary_stream", pb.FetchRequest, pb.Chunk),
}

# Both ends ping, and notice a dead link in 7 s at most. gRPC answers pings on its own threads,
# so an agent that is busy loading stays connected. Without the internal `ping_timeout_ms`, a
# silent cut goes unnoticed for a minute.
_KEEPALIVE = (
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 4000),
    ("grpc.http2.ping_timeout_ms", 4000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
)
WORKING = "covey-working"
"""A header on `Check`: the instance of an agent that cannot answer pings, but is at work."""

SERVER_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", LARGEST_MESSAGE),
    ("grpc.server_handshake_timeout_ms", 10_000),  # or silent connections would pile up
    ("grpc.so_reuseport", 0),  # otherwise a port in use is shared in silence
)
CLIENT_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.use_local_subchannel_pool", 1),  # each channel gets its own connection
    ("grpc.max_receive_message_length", LARGEST_MESSAGE),  # two probes of the largest input
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
)

_DTYPES: dict[str, np.dtype[Any]] = {"uint8": np.dtype("u1"), "float32": np.dtype("<f4")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def fill(tensor: pb.Tensor, array: Array) -> pb.Tensor:
    """In place, since a constructor would copy the values again."""
    tensor.dtype, tensor.data = _NAMES[array.dtype], array.tobytes()
    tensor.shape.extend(array.shape)
    return tensor


def to_tensor(array: Array) -> pb.Tensor:
    return fill(pb.Tensor(), array)


def from_tensor(tensor: pb.Tensor) -> Array:
    """Raises ValueError if dtype, shape and bytes do not fit together."""
    if tensor.dtype not in _DTYPES:
        raise ValueError(f"unknown dtype {tensor.dtype[:20]!r}")
    return np.frombuffer(tensor.data, _DTYPES[tensor.dtype]).reshape(tensor.shape[:])


def deviation(output: Array, expected: Array) -> float:
    """The largest difference, relative for values above 1; infinite for NaN or another shape."""
    if output.shape != expected.shape or not np.isfinite(output).all():
        return float("inf")
    return float(np.abs(output - expected).max() / max(1.0, np.abs(expected).max()))


def is_spoken(version: int) -> bool:
    return OLDEST_PROTOCOL <= version <= PROTOCOL


def protocol_mismatch(agent: int, coordinator: int) -> str:
    older = "agent" if agent < coordinator else "coordinator"
    return (
        f"The agent speaks protocol {agent} and the coordinator speaks protocol {coordinator}. "
        f"Upgrade covey on the {older}."
    )
