"""Finding the coordinator among its addresses, over TLS that trusts only the pinned CA."""

import asyncio
import ssl
from dataclasses import dataclass
from typing import Any

import grpc

from covey_agent.identity import Identity
from covey_core.errors import Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol

_CHECK_SECONDS = 3.0


def channel_settings(address: str, ca: bytes) -> tuple[str, Any, Any]:
    pem = ssl.DER_cert_to_PEM_cert(ca)
    return f"dns:///{address}", grpc.ssl_channel_credentials(pem.encode()), protocol.CLIENT_OPTIONS


class Connection:
    """One channel to one address. A new one resolves the name afresh, and has no back-off."""

    def __init__(self, address: str, ca: bytes) -> None:
        self.address = address
        self._channel = grpc.aio.secure_channel(*channel_settings(address, ca))

    def call(self, name: str, *request: Any, timeout: float | None = None) -> Any:
        kind, request_type, reply_type = protocol.CALLS[name]
        method = getattr(self._channel, kind)(
            f"/{protocol.SERVICE}/{name}", request_type.SerializeToString, reply_type.FromString
        )
        return method(*request, timeout=timeout)

    async def close(self) -> None:
        await self._channel.close()


@dataclass(frozen=True)
class Found:
    connection: Connection
    check: pb.CheckReply


async def check(address: str, identity: Identity) -> Found:
    """Raises Unavailable, with the cause, unless an active coordinator answers there."""
    connection = Connection(address, identity.ca)
    try:
        request = pb.CheckRequest(credential=identity.credential, protocol=protocol.PROTOCOL)
        return Found(connection, await connection.call("Check", request, timeout=_CHECK_SECONDS))
    except BaseException as error:
        await connection.close()
        if isinstance(error, grpc.aio.AioRpcError):
            raise Unavailable(f"{address}: {explain(error)}") from error
        raise


async def find_coordinator(identity: Identity) -> Found:
    """Try every address at once, and keep the first that answers."""
    attempts = [asyncio.ensure_future(check(a, identity)) for a in identity.addresses]
    found, causes = None, []
    try:
        for attempt in asyncio.as_completed(attempts):
            try:
                found = await attempt
                return found
            except Unavailable as error:
                causes.append(str(error))
        raise Unavailable("; ".join(sorted(causes)))
    finally:
        for task in attempts:
            task.cancel()
        for other in await asyncio.gather(*attempts, return_exceptions=True):
            if isinstance(other, Found) and other is not found:
                await other.connection.close()


def explain(error: Any) -> str:
    """gRPC's account of a failure, in a user's terms."""
    details = str(error.details() or "")
    lower = details.lower()
    if "not yet valid" in lower or "has expired" in lower:
        return "the certificate looks out of date, so this device's clock is wrong"
    if "certificate" in lower or "ssl" in lower or "handshake" in lower:
        return "TLS failed: this is not the coordinator that made the token, or not its gRPC port"
    if "refused" in lower:
        return "connection refused: no coordinator listens there"
    if "resol" in lower or "dns" in lower or "lookup" in lower:
        return "the host name does not resolve"
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return "no answer in time"
    return details or str(error.code().name)
