"""Frigate's `zmq` detector: a header and a tensor in, and 20 boxes out. The protocol has no key."""

import asyncio
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import zmq
import zmq.asyncio

from covey_core.arrays import Array
from covey_core.errors import BadInput, CoveyError, NotFound
from covey_server.api.vision_pools import DETECTION, pool_for
from covey_server.coordinator.leadership import Coordinator
from covey_tasks.voting import Options

log = logging.getLogger("covey.http")

_ROOM = 20
_OPTIONS = Options(min_confidence=0.4)  # Frigate stops reading below that
_MOST_AT_ONCE = 32
_LARGEST_MESSAGE = 64 << 20
# Frigate asks only once, and gives up for good on a no. So it is yes even while no pool is served.
_READY = msgspec.json.encode({"model_available": True, "model_loaded": True, "model_saved": True})


class _Header(msgspec.Struct):
    model_request: bool = False
    model_data: bool = False
    shape: list[int] = []
    dtype: str = "uint8"


class FrigateDetector:
    def __init__(self, coordinator: Coordinator, address: str) -> None:
        self._coordinator = coordinator
        self._problem: str | None = None
        self._context = zmq.asyncio.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.setsockopt(zmq.MAXMSGSIZE, _LARGEST_MESSAGE)
        self._socket.setsockopt(zmq.RCVHWM, 4)
        self._socket.setsockopt(zmq.IPV6, "[" in address)
        try:
            self._socket.bind(address if "://" in address else f"tcp://{address}")
        except zmq.ZMQError as error:
            self._context.destroy(0)
            raise BadInput(
                f"--zmq cannot listen on {address} ({zmq.strerror(error.errno or 0)}). Give an "
                "address such as tcp://0.0.0.0:5555, or ipc:///PATH."
            ) from error
        log.info("Frigate's zmq detector is on %s.", self._socket.get_string(zmq.LAST_ENDPOINT))

    async def run(self) -> None:
        answering: set[asyncio.Task[None]] = set()
        try:
            while True:
                task = asyncio.create_task(self._answer(await self._socket.recv_multipart()))
                answering.add(task)
                task.add_done_callback(answering.discard)
                if len(answering) >= _MOST_AT_ONCE:
                    await asyncio.wait(answering, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in answering:
                task.cancel()
            self._context.destroy(0)

    async def _answer(self, frames: list[bytes]) -> None:
        """The protocol has no errors, so a failure gives no boxes, and the log says why."""
        caller, _, *request = (*frames, b"")
        reply = np.zeros((_ROOM, 6), np.float32).tobytes()
        try:
            header = _header_of(request)
            if header.model_request or header.model_data:
                reply = _READY
            else:
                reply = await self._detect(_pixels_of(header, request[1]))
                self._problem = None
        except CoveyError as error:
            if error.code != self._problem:
                log.warning("Frigate's zmq detector is given no boxes. %s", error)
            self._problem = error.code
        with suppress(zmq.ZMQError):
            await self._socket.send_multipart([caller, b"", reply])

    async def _detect(self, pixels: Array) -> bytes:
        """Rows of class, confidence, top, left, bottom and right, as shares of the picture."""
        served = pool_for(self._coordinator.active, DETECTION)
        if served is None:
            raise NotFound("No pool of detectors is served.", "unknown_pool")
        served.service.admit(_OPTIONS)
        answer = await served.service.ask(pixels, _OPTIONS)
        task = served.deployment.serving.task
        classes = {name: index for index, name in enumerate(task.vocabulary())}
        found = task.finder.objects(answer) if task.finder else []
        height, width = pixels.shape[:2]
        rows = np.zeros((_ROOM, 6), np.float32)
        for row, each in zip(rows, (b for b in found if b["label"] in classes), strict=False):
            left, top, right, bottom = each["box"]
            row[:2] = classes[each["label"]], each["confidence"]
            row[2:] = top / height, left / width, bottom / height, right / width
        return rows.tobytes()


def _header_of(request: Sequence[bytes]) -> _Header:
    try:
        return msgspec.json.decode(request[0] if len(request) > 1 else b"", type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"The request's header is not Frigate's ({error}).", "bad_json") from error


def _pixels_of(header: _Header, data: bytes) -> Array:
    """uint8 H×W×3, from whichever `input_tensor` and `input_dtype` Frigate is set to."""
    shape = header.shape[1:] if header.shape[:1] == [1] else header.shape
    is_picture = len(shape) == 3 and min(shape) > 0 and 3 in (shape[0], shape[2])
    size = {"uint8": 1, "float32": 4}.get(header.dtype)
    if not (is_picture and size and math.prod(shape) * size == len(data)):
        raise BadInput(
            f"The tensor must be one picture of uint8 or float32; it has {len(data):,} bytes, and "
            f"says {header.dtype[:20]} of shape {header.shape[:5]}."
        )
    pixels: Any = np.frombuffer(data, header.dtype).reshape(shape)
    if shape[2] != 3:
        pixels = pixels.transpose(1, 2, 0)
    if size == 4:
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        pixels = np.rint(pixels * (255 if pixels.max() <= 1 else 1)).clip(0, 255)
    return np.ascontiguousarray(pixels, np.uint8)
