"""Making a member ready: load it, check it on a known sample, and find its fastest chunk size."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from covey_agent.unpacking import passes_trial
from covey_core.arrays import MAIN, Array, Outputs
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.runner import CPU

_CHUNKS = (1, 2, 4, 8, 16, 32, 64)
_LONGEST_CHUNK_SECONDS = 0.05
_SHORT_RUN_SECONDS = 0.002


class Model(Protocol):
    @property
    def provider(self) -> str: ...

    def outputs(self, batch: Array, chunk: int = ...) -> Outputs: ...

    def features(self, batch: Array, chunk: int = ...) -> Array: ...

    def head_outputs(self, features: Array) -> Outputs: ...


OpenModel = Callable[[Path, pb.Shipment], Model]
"""Opens a member's file. Its backbone, if it has one, lies beside it under its own hash."""


@dataclass(frozen=True)
class Loaded:
    model: Model
    chunk: int
    item_ms: float
    takes_files: bool = False
    backbone: str = ""


def load(path: Path, shipment: pb.Shipment, open_model: OpenModel) -> Loaded:
    """This may take minutes, so call it on a thread."""
    model = open_model(path, shipment)
    self_check(model, shipment)
    probe = protocol.from_tensor(shipment.probe)
    chunk, item_ms = _fastest_chunk(model, probe, shipment.largest_batch)
    return Loaded(model, chunk, item_ms, passes_trial(shipment), shipment.backbone)


def self_check(model: Model, shipment: pb.Shipment) -> None:
    probe = protocol.from_tensor(shipment.probe)
    tolerance = shipment.tolerance
    if model.provider != CPU:
        tolerance = max(tolerance, shipment.accelerator_tolerance or protocol.ACCELERATOR_TOLERANCE)
    deviation = protocol.deviation(
        model.outputs(probe, 1)[MAIN], protocol.from_tensor(shipment.expected)
    )
    if deviation > tolerance:
        raise CoveyError(
            f"it failed its self-check on {model.provider}: the output on a known sample is off "
            f"by {deviation:.3g}, and the tolerance is {tolerance:.3g}"
        )


def _fastest_chunk(model: Model, probe: Array, largest: int) -> tuple[int, float]:
    """Double the chunk while that pays.

    On a CPU it can only save the overhead of short runs. Larger chunks slow a large model down,
    and onnxruntime would keep the memory of merely trying one.
    """
    best, best_seconds = 1, float("inf")
    for chunk in _CHUNKS:
        if chunk > 1 and (chunk > largest or chunk * best_seconds > _LONGEST_CHUNK_SECONDS):
            break
        batch = np.resize(probe, (chunk, *probe.shape[1:]))
        times: list[float] = []
        while len(times) < 2 or (len(times) < 6 and sum(times) < _LONGEST_CHUNK_SECONDS):
            started = time.perf_counter()
            model.outputs(batch, chunk)
            times.append(time.perf_counter() - started)
        # Long runs are disturbed more by other load, so they must show a clearer gain.
        short = min(times) < _SHORT_RUN_SECONDS
        if min(times) / chunk < (0.97 if short else 0.8) * best_seconds:
            best, best_seconds = chunk, min(times) / chunk
        elif chunk >= 4 * best or not short:
            break
        if not short and model.provider == CPU:
            break
    return best, 1000 * best_seconds
