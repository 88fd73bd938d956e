"""The agent's life: join once, then keep a stream to the coordinator, whatever happens to it."""

import asyncio
import logging
import random
import secrets
import socket
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from msgspec.structs import replace

from covey_agent import hardware, memory
from covey_agent.cache import Cache
from covey_agent.connection import Connection, Found, explain, find_coordinator
from covey_agent.identity import resolve_identity, stored_identity
from covey_agent.loading import OpenModel
from covey_agent.session import Session
from covey_agent.shelf import Shelf
from covey_agent.stalls import reporting_stalls
from covey_core import __version__
from covey_core.errors import Conflict, CoveyError, Unauthorized, Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.link.join_token import JoinToken
from covey_core.link.shortcut import Shortcut
from covey_core.locks import locked
from covey_core.names import LONGEST_NAME, check_name

log = logging.getLogger("covey.agent")

_FIRST_RETRY, _LONGEST_RETRY = 0.1, 2.0
_LEAVE_SECONDS = 5.0
_REFUSALS = {
    grpc.StatusCode.UNAUTHENTICATED: Unauthorized,
    grpc.StatusCode.ALREADY_EXISTS: Conflict,
    grpc.StatusCode.FAILED_PRECONDITION: Conflict,
}


@dataclass(frozen=True)
class AgentSettings:
    state: Path
    token: JoinToken | None = None
    name: str | None = None
    addresses: tuple[str, ...] = ()
    cache_bytes: int = 1 << 30
    memory_bytes: int = memory.PLENTY
    slots: int = 1
    workers: int = 1
    shortcut: int | None = None  # a socket to the coordinator, if that started this agent


class Agent:
    def __init__(self, settings: AgentSettings, open_model: OpenModel) -> None:
        state = settings.state
        name = None if settings.name is None else check_name(settings.name, "device")
        host = socket.gethostname()[:LONGEST_NAME] or "device"
        self._settings = settings
        self._identity = resolve_identity(state, settings.token, name, host, settings.addresses)
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        taken = f"Another agent is running on {state}. Give each agent its own --state folder."
        self._lock = ExitStack()
        self._lock.enter_context(locked(state / "agent.lock", Conflict(taken)))
        cache = Cache(state / "members", settings.cache_bytes)
        self._shelf = Shelf(
            cache, self._fetch, open_model, self._report_soon, settings.memory_bytes
        )
        self._worker = ThreadPoolExecutor(settings.workers, "inference")
        self._instance = secrets.token_hex(8)
        self._session: Session | None = None
        self._address: str | None = None
        self._shortcut = settings.shortcut
        self._leaving = False
        self._retry = _FIRST_RETRY
        self._complaint = ""

    @property
    def connected(self) -> bool:
        return self._address is not None

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop`, then finish the work in hand. Raises if the fleet refuses us."""
        serving = asyncio.create_task(self._keep_serving())
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            self._leaving = True
            self._report_soon()
            await asyncio.wait([serving], timeout=_LEAVE_SECONDS if self._address else 0)
            if serving.done():
                serving.result()
        finally:
            serving.cancel()
            stopping.cancel()
            self._shelf.assign([])
            await asyncio.wait([serving])
            self._lock.close()

    async def _keep_serving(self) -> None:
        while not self._leaving:
            try:
                found = await find_coordinator(self._identity)
                try:
                    await self._introduce(found)
                    await self._serve(found.connection, found.check.protocol)
                finally:
                    self._session = self._address = None
                    await found.connection.close()
                problem = "it closed the stream"
            except Unavailable as error:
                problem = str(error)
            except grpc.aio.AioRpcError as error:
                if error.code() in _REFUSALS:
                    raise _REFUSALS[error.code()](error.details()) from error
                problem = explain(error)
            if not self._leaving:
                if problem != self._complaint:
                    log.warning("No link to the coordinator (%s). Retrying.", problem)
                self._complaint = problem
                await asyncio.sleep(self._retry * random.uniform(0.5, 1))
                self._retry = min(2 * self._retry, _LONGEST_RETRY)

    async def _introduce(self, found: Found) -> None:
        """Join if need be. A working identity is replaced only once the new fleet has taken us."""
        state, identity, token = self._settings.state, self._identity, self._settings.token
        if not protocol.is_spoken(found.check.protocol):
            raise Conflict(protocol.protocol_mismatch(protocol.PROTOCOL, found.check.protocol))
        if not found.check.credential_known:
            if identity.joined or token is None:
                raise Unauthorized(
                    "The coordinator does not know this device: it was removed, or never "
                    "finished joining. Give --join a new token from `covey token`."
                )
            # A removed device's secret stays dead, even if it is let in again.
            identity = replace(
                identity, device=secrets.token_hex(8), secret=secrets.token_urlsafe(32)
            )
            stored = stored_identity(state)
            if stored is None or stored.ca == identity.ca:
                identity.save(state)
            self._identity = identity
            request = pb.JoinRequest(
                token_id=token.id,
                token_secret=token.secret,
                credential=identity.credential,
                name=identity.name,
            )
            await found.connection.call("Join", request, timeout=30)
        self._identity = replace(identity, joined=True)
        if self._identity != stored_identity(state):
            self._identity.save(state)

    async def _serve(self, connection: Connection, agreed: int) -> None:
        def accepted() -> None:
            self._address, self._retry, self._complaint = connection.address, _FIRST_RETRY, ""
            log.info("Connected to %s as %s.", connection.address, self._identity.name)

        self._session = Session(
            await self._open_stream(connection),
            self._shelf,
            self._worker,
            self._status,
            self._settings.workers,
        )
        hello = pb.Hello(
            protocol=agreed,
            version=__version__,
            credential=self._identity.credential,
            name=self._identity.name,
            instance=self._instance,
            status=self._status(),
        )
        with reporting_stalls(self._session, connection.address, self._identity, self._instance):
            await self._session.run(hello, accepted)

    async def _open_stream(self, connection: Connection) -> Any:
        if self._shortcut is None:
            return connection.call("Serve")
        end, self._shortcut = socket.socket(fileno=self._shortcut), None
        return await Shortcut.over(end, pb.ToAgent)

    async def _fetch(self, member: str, offset: int) -> AsyncGenerator[bytes, None]:
        while self._address is None:
            await asyncio.sleep(0.1)
        connection = Connection(self._address, self._identity.ca)
        request = pb.FetchRequest(
            credential=self._identity.credential, member=member, offset=offset
        )
        try:
            async for chunk in connection.call("Fetch", request):
                yield chunk.data
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                raise CoveyError(error.details()) from error
            log.warning("The download was cut (%s).", explain(error))
        finally:
            await connection.close()

    def _status(self) -> pb.Status:
        return pb.Status(
            holdings=self._shelf.holdings(),
            cached=self._shelf.cache.members(),
            hardware=hardware.describe(),
            leaving=self._leaving,
            free_memory=self._shelf.free_memory(),
            slots=self._settings.slots,
            workers=self._settings.workers,
        )

    def _report_soon(self) -> None:
        if self._session:
            self._session.report_soon()
