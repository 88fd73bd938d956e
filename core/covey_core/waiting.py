"""Waiting for a limited time, in a task that must end when it is cancelled.

Before Python 3.12, `asyncio.wait_for` swallows a cancellation that comes just as its work ends.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")


async def within(seconds: float | None, work: Awaitable[Result]) -> Result:
    """Raises `asyncio.TimeoutError` if the work takes longer."""
    task = asyncio.ensure_future(work)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise asyncio.TimeoutError
    return task.result()


async def until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Returns after so many seconds at the latest."""
    with suppress(asyncio.TimeoutError):
        await within(seconds, event.wait())
