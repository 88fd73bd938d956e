"""Running the retraining worker. It is another program, so a coordinator loads none of training."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from covey_core.errors import CoveyError
from covey_core.retraining import Described, DescribingOrder, Retrained, RetrainingOrder

Result = TypeVar("Result", Retrained, Described)


async def run_worker(
    command: Sequence[str], order: RetrainingOrder | DescribingOrder, result: type[Result]
) -> Result:
    with tempfile.TemporaryDirectory(dir=order.folder) as cache:
        child = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**os.environ, "COVEY_DATA_DIR": cache},
        )
        try:
            printed, errors = await child.communicate(msgspec.msgpack.encode(order))
        finally:
            with suppress(ProcessLookupError):
                child.kill()
    if child.returncode:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2][-500:]
        cause = "It was killed, perhaps for lack of memory." if child.returncode < 0 else last
        raise CoveyError(f"Retraining failed, and nothing was changed. {cause}")
    return msgspec.msgpack.decode(printed, type=result)
