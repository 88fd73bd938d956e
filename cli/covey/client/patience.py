"""Asking again, for commands that must have an answer for every input."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

import httpx

from covey.client.wire import Query
from covey_core.errors import CoveyError, Overloaded, TimedOut

Result = TypeVar("Result")

LONGEST_WAIT_SECONDS = 120.0
LASTING = {"timeout": httpx.Timeout(3600, connect=10)}
"""For an input of many windows, each of which has its own deadline."""
_LONGER_DEADLINES_MS = (20_000, 50_000)  # under the client's own timeout


def patiently(ask: Callable[[Query], Result], query: Query) -> Result:
    """Back off while the fleet is busy, and give a slow one longer. Other errors are raised."""
    give_up, pause = time.monotonic() + LONGEST_WAIT_SECONDS, 0.1
    deadlines = iter(_LONGER_DEADLINES_MS)
    while True:
        try:
            return ask(query)
        except TimedOut:
            if (longer := next(deadlines, None)) is None:
                raise
            query = {**query, "timeout_ms": longer}
        except Overloaded:
            if time.monotonic() > give_up:
                raise
            # With a longer deadline the request may queue, and so cannot lose every race.
            query = {**query, "timeout_ms": query.get("timeout_ms") or _LONGER_DEADLINES_MS[-1]}
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, 2.0)


def may_pass(code: str | None) -> bool:
    """Whether the same item may be answered if it is sent again."""
    passing: tuple[type[CoveyError], ...] = (Overloaded, TimedOut)
    return any(code == kind.code for kind in passing)
