"""The `Serve` stream over a pair of sockets, between a coordinator and the agent that it started.

gRPC and TLS would cost a small request as much as its members do. Each message follows its length.
"""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import grpc


class Shortcut:
    """One end. It reads and writes as a gRPC call does, and carries one stream in its life."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, incoming: Any
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._incoming = incoming
        self._reads = 0

    @classmethod
    async def over(cls, end: socket.socket, incoming: Any) -> "Shortcut":
        """`incoming` is the type of the messages that this end reads."""
        reader, writer = await asyncio.open_connection(sock=end, limit=1 << 20)
        return cls(reader, writer, incoming)

    async def read(self) -> Any:
        try:
            length = int.from_bytes(await self._reader.readexactly(4), "big")
            self._reads += 1
            return self._incoming.FromString(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return grpc.aio.EOF

    async def write(self, message: Any) -> None:
        """If the other end has gone, the next read says so."""
        if self._writer.is_closing():
            return
        data = message.SerializeToString()
        self._writer.write(len(data).to_bytes(4, "big") + data)
        with suppress(ConnectionError):
            await self._writer.drain()

    async def end_if_silent(self, seconds: float) -> None:
        """In place of gRPC's pings, by which a frozen process is missed."""
        before = -1
        while self._reads > before:
            before = self._reads
            await asyncio.sleep(seconds)
        self.cancel()

    def cancel(self) -> None:
        self._writer.transport.abort()
