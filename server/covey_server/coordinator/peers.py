"""The other coordinators on a shared database, for when the database cannot be asked."""

import asyncio
import ssl

import grpc

from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_server.storage.database import Database

_CHECK_SECONDS = 2.0


class Peers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._addresses: set[str] = set()
        self._ca = b""

    async def refresh(self) -> None:
        latest, ca = await self._database.run(lambda store: (store.coordinators(), store.ca()))
        self._addresses = {address for node in latest for address in node.addresses}
        self._ca = ssl.DER_cert_to_PEM_cert(ca).encode()

    async def any_leads(self, own_term: str) -> bool:
        """Whether one of them holds the lock, in another term than this one."""
        terms = await asyncio.gather(*map(self._term_at, self._addresses))
        return any(term not in ("", own_term) for term in terms)

    async def _term_at(self, address: str) -> str:
        trust = grpc.ssl_channel_credentials(self._ca)
        async with grpc.aio.secure_channel(
            f"dns:///{address}", trust, protocol.CLIENT_OPTIONS
        ) as channel:
            check = channel.unary_unary(
                f"/{protocol.SERVICE}/Check",
                pb.CheckRequest.SerializeToString,
                pb.CheckReply.FromString,
            )
            try:
                return str((await check(pb.CheckRequest(), timeout=_CHECK_SECONDS)).term)
            except grpc.aio.AioRpcError:
                return ""
