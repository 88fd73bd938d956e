"""Reading a request's body within limits of size and time."""

import asyncio
from collections.abc import Mapping

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from covey_core.errors import BadInput, Overloaded, TooLarge
from covey_server.predict.tally import Tally

_BODY_SECONDS = 60.0


async def read_body(
    receive: Receive,
    headers: Mapping[bytes, bytes],
    limit: int,
    tally: Tally | None = None,
    room: int = 0,
) -> bytes:
    """With a tally, it counts among its waiting bytes, up to `room`, until the caller says."""

    def require_room(total: int, more: int) -> None:
        if total > limit:
            raise TooLarge(f"The body is over the limit of {limit:,} bytes. Send less at a time.")
        if tally and tally.waiting_bytes + more > room:
            raise Overloaded(f"Waiting requests hold the limit of {room:,} bytes. Retry shortly.")

    declared = int(headers.get(b"content-length", 0))
    require_room(declared, declared)
    parts, size = [], 0
    # A sender that stalls would otherwise hold its bytes for ever.
    task = asyncio.current_task()
    assert task is not None
    timer = task.get_loop().call_later(_BODY_SECONDS * max(1, limit >> 25), task.cancel, "stalled")
    try:
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            part = message.get("body", b"")
            require_room(size + len(part), len(part))
            parts.append(part)
            size += len(part)
            if tally:
                tally.waiting_bytes += len(part)
            if not message.get("more_body"):
                return b"".join(parts)
    except BaseException as error:
        if tally:
            tally.waiting_bytes -= size
        if isinstance(error, asyncio.CancelledError) and error.args == ("stalled",):
            raise BadInput("The body did not arrive in time.", "body_timeout") from None
        raise
    finally:
        timer.cancel()
