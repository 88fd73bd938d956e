"""What both ends of the agent link agree on: version, channel settings, calls and tensors."""

from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.link import fleet_pb2 as pb

PROTOCOL = 1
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
SERVER_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.so_reuseport", 0),  # otherwise a port in use is shared in silence
)
CLIENT_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.use_local_subchannel_pool", 1),  # each channel gets its own connection
    ("grpc.max_receive_message_length", 64 << 20),  # two probes of the largest input
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
)

_DTYPES: dict[str, np.dtype[Any]] = {"uint8": np.dtype("u1"), "float32": np.dtype("<f4")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def to_tensor(array: Array) -> pb.Tensor:
    return pb.Tensor(dtype=_NAMES[array.dtype], shape=array.shape, data=array.tobytes())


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


def protocol_mismatch(agent: int, coordinator: int) -> str:
    older = "agent" if agent < coordinator else "coordinator"
    return (
        f"The agent speaks protocol {agent} and the coordinator speaks protocol {coordinator}. "
        f"Upgrade covey on the {older}."
    )
