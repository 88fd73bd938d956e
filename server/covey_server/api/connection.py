"""uvicorn's HTTP connection, with what it lacks. pyproject.toml bounds uvicorn's version for this.

- Headers are bounded in size and time, and silent connections give way to new ones.
- An offer to upgrade, as `curl --http2` and Java make, is ignored and keeps its body.
- A reply is one write.
- Work for a caller who has hung up is cancelled, and one who only half-closed is answered.
"""

import asyncio
import socket
from typing import Any, ClassVar, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from covey_core.errors import TooLarge
from covey_server.api.gateway import WAITING, error_response

_HEAD_BYTES = 64 << 10
_HEAD_SECONDS = 20.0
_REFUSAL = error_response(TooLarge(f"The request's headers are over {_HEAD_BYTES:,} bytes.")).body


class Connection(HttpToolsProtocol):
    most: ClassVar[int] = 512
    """The connections kept at once. Past it, the longest silent one that awaits no reply goes."""

    _idle: ClassVar[dict["Connection", None]] = {}  # the longest first
    _head: int | None = None  # the bytes of an unfinished head, less the piece that it began in
    _timer: asyncio.TimerHandle | None = None
    _upgrading = _half_closed = False

    def connection_made(self, transport: Any) -> None:
        self._joining: Any = _Joining(transport, self.loop)
        super().connection_made(cast(Any, self._joining))
        parser: Any = _Parser(self, self.parser)
        self.parser = parser
        if len(self.connections) > self.most and self._idle:
            next(iter(self._idle))._drop()
        self._idle[self] = None
        self._timer = self.loop.call_later(_HEAD_SECONDS, self._drop)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._forget()
        scope: Any = self.scope
        if scope and (task := scope.pop(WAITING, None)):
            task.cancel()

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            self._head += len(data)
        if self._idle.pop(self, False) is None:
            self._idle[self] = None
        super().data_received(data)
        if self._head is not None and self._head > _HEAD_BYTES:
            head = b"HTTP/1.1 413 \r\ncontent-type: application/json\r\nconnection: close\r\n\r\n"
            self.transport.write(head + _REFUSAL)
            self.transport.close()
        elif self._head is not None and self._timer is None:
            self._timer = self.loop.call_later(_HEAD_SECONDS, self._drop)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A hang-up and a half-close look alike, until a byte is sent: the first one resets."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or cycle.more_body or self.scheme == "https":
            return False
        self._half_closed = True
        if not cycle.response_started:
            self._joining.send_first_byte()
            self.loop.call_later(0.002, self._look_for_reset)
        return True

    def on_message_begin(self) -> None:
        self._head = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head = None
        self._upgrading = self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"
        if not self._upgrading:
            self._stop_timer()
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._upgrading:
            if not self.cycle.response_complete:
                self._idle.pop(self, None)
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and self._half_closed:
            self.transport.close()
        elif self.cycle.response_complete and not self.transport.is_closing():
            self._idle[self] = None

    def plain_head(self) -> bytes | None:
        """The head just read, less its offer to upgrade."""
        if not self._upgrading:
            return None
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _forget(self) -> None:
        self._idle.pop(self, None)
        self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _drop(self) -> None:
        self._forget()
        self.transport.abort()

    def _look_for_reset(self) -> None:
        if self.transport.is_closing():
            return
        if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.transport.abort()
        else:
            self.loop.call_later(0.05, self._look_for_reset)


class _Parser:
    """httptools takes all that follows an offer to upgrade for the other protocol."""

    def __init__(self, connection: Connection, parser: Any) -> None:
        self._connection = connection
        self._use(parser)

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                self._feed(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if (head := self._connection.plain_head()) is None:
                    raise
                data = head + data[upgrade.args[0] :]
                self._use(httptools.HttpRequestParser(self._connection))

    def _use(self, parser: Any) -> None:
        self._feed: Any = parser.feed_data
        self.get_http_version, self.get_method = parser.get_http_version, parser.get_method
        self.should_upgrade, self.should_keep_alive = (
            parser.should_upgrade,
            parser.should_keep_alive,
        )


class _Joining:
    """uvicorn writes a reply's head and its body apart, which wakes the caller twice."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self._sent_ahead = 0
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held and data.startswith(b"HTTP/1.1 "):
            self._held, self._sent_ahead = data[self._sent_ahead :], 0
            self._loop.call_soon(self._flush)  # in case no body follows
        else:
            held, self._held = self._held, b""
            if not self.is_closing():
                self._transport.write(held + data)

    def send_first_byte(self) -> None:
        """Every reply starts with it."""
        self.write(b"H")
        self._sent_ahead = 1

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held:
            self.write(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
