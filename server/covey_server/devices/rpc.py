"""The gRPC side that agents talk to."""

import asyncio
import functools
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import grpc

from covey_core import __version__
from covey_core.errors import Conflict, CoveyError, NotFound, Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.link.join_token import with_port
from covey_core.link.shortcut import Shortcut
from covey_core.names import printable
from covey_server import metrics
from covey_server.devices.addresses import listen
from covey_server.devices.device import Device, Link
from covey_server.devices.enrolment import Enrolment
from covey_server.devices.registry import Registry
from covey_server.settings import Network, Settings
from covey_server.storage.records import Certificates

log = logging.getLogger("covey.fleet")

_CHUNK_BYTES = 256 << 10
_HELLO_SECONDS = 10.0
_CHUNK_SECONDS = 60.0
_CLONE_SECONDS = 2.0
_SILENT_SECONDS = 7.0  # an agent reports every 5 s
_CODES = {
    400: grpc.StatusCode.FAILED_PRECONDITION,
    401: grpc.StatusCode.UNAUTHENTICATED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.ALREADY_EXISTS,
}

Handler = Callable[[Any, Any], Awaitable[Any]]


class Host(Protocol):
    """The coordinator, as far as agents reach it."""

    @property
    def settings(self) -> Settings: ...

    @property
    def enrolment(self) -> Enrolment:
        """Raises Unavailable while standing by."""

    @property
    def term(self) -> str: ...


class AgentsRpc:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._downloads = asyncio.Semaphore(host.settings.limits.parallel_downloads)

    async def check(self, request: pb.CheckRequest, context: Any) -> pb.CheckReply:
        device = self._host.enrolment.known(request.credential)
        working = dict(context.invocation_metadata()).get(protocol.WORKING)
        if device and device.link and device.link.instance == working:
            device.link.batcher.heard = time.monotonic()
        return pb.CheckReply(
            protocol=min(request.protocol or 1, protocol.PROTOCOL),
            version=__version__,
            unix_time=time.time(),
            credential_known=device is not None,
            term=self._host.term,
        )

    async def join(self, request: pb.JoinRequest, context: Any) -> pb.JoinReply:
        # Shielded, so that a caller who hangs up cannot leave a device stored but unknown.
        await asyncio.shield(self._host.enrolment.join(request))
        return pb.JoinReply()

    async def fetch(self, request: pb.FetchRequest, context: Any) -> None:
        enrolment = self._host.enrolment
        device = enrolment.authenticate(request.credential)
        path, size = enrolment.registry.file_for(device, request.member)
        async with self._downloads:
            try:
                file = path.open("rb")
            except OSError as error:
                raise NotFound(f"the coordinator cannot read its file: {error.strerror}") from error
            with file:
                file.seek(min(request.offset, size))
                while data := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    enrolment.authenticate(request.credential)
                    await asyncio.wait_for(context.write(pb.Chunk(data=data)), _CHUNK_SECONDS)
                    metrics.DOWNLOAD_BYTES.inc(len(data))
                if file.tell() != size or request.offset >= file.seek(0, 2):
                    raise NotFound("the coordinator's copy of its file is cut short")

    async def serve(self, _: Any, context: Any) -> None:
        first = await asyncio.wait_for(context.read(), _HELLO_SECONDS)
        if first is not grpc.aio.EOF:
            await self._keep_link(first.hello, context)

    async def serve_shortcut(self, end: socket.socket) -> None:
        """However it ends, the agent comes back over gRPC, and hears any refusal there."""
        shortcut = await Shortcut.over(end, pb.FromAgent)
        with ExitStack() as ending, suppress(CoveyError):
            ending.callback(shortcut.cancel)
            if (first := await shortcut.read()) is not grpc.aio.EOF:
                ending.callback(asyncio.create_task(shortcut.end_if_silent(_SILENT_SECONDS)).cancel)
                await self._keep_link(first.hello, shortcut)

    async def _keep_link(self, hello: pb.Hello, context: Any) -> None:
        if not protocol.is_spoken(hello.protocol):
            raise CoveyError(protocol.protocol_mismatch(hello.protocol, protocol.PROTOCOL))
        enrolment = self._host.enrolment
        registry = enrolment.registry
        device = enrolment.authenticate(hello.credential)
        await _refuse_a_clone(device, hello)
        with suppress(Unavailable):
            await enrolment.rename(device, hello.name)
        if self._host.enrolment is not enrolment:
            raise Unavailable("The coordinator has just changed.")
        stream = registry.connect(enrolment.authenticate(hello.credential), hello)
        tasks = [
            asyncio.create_task(stream.batcher.pump(context.write)),
            asyncio.create_task(_listen(context, registry, device, stream)),
        ]
        try:
            endings: list[asyncio.Future[Any]] = [*tasks, stream.closed]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            registry.disconnect(device, stream, cause=_cause(tasks, stream))
            for task in tasks:
                task.cancel()
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(outcome, Exception) and "grpc" not in type(outcome).__module__:
                    log.error("The stream of %s failed.", device.name, exc_info=outcome)
        if error := stream.closed.result():
            raise error


def _cause(tasks: "list[asyncio.Task[None]]", stream: Link) -> str:
    """gRPC tells a server little about why a stream ended. The agent's log may say more."""
    errors = [task.exception() for task in tasks if task.done() and not task.cancelled()]
    if error := next((e for e in errors if e and str(e)), None):
        return printable(str(error), 200)
    silent = time.monotonic() - stream.batcher.heard
    return f"its stream ended, {silent:.1f} s after its last message"


async def _listen(context: Any, registry: Registry, device: Device, stream: Link) -> None:
    while (message := await context.read()) is not grpc.aio.EOF and device.link is stream:
        kind = message.WhichOneof("kind")
        if kind == "reply":
            stream.batcher.take_reply(message.reply)
        elif kind == "status":
            registry.take_status(device, message.status)


async def _refuse_a_clone(device: Device, hello: pb.Hello) -> None:
    """A second process with this identity is a restart if the first is dead, else a clone."""
    old = device.link
    if old is None or old.instance == hello.instance:
        return
    asked = time.monotonic()
    old.batcher.send(pb.ToAgent(ping=pb.Ping()))
    while device.link is old and time.monotonic() < asked + _CLONE_SECONDS:
        await asyncio.sleep(0.05)
        if old.batcher.heard > asked and not old.leaving:
            log.warning("A second agent with the identity of %s was refused.", device.name)
            raise Conflict(
                f"Another running agent has this identity ({device.name}), as happens with a "
                "cloned SD card. Delete this agent's state folder, and join again."
            )


def _translated(handler: Handler) -> Handler:
    @functools.wraps(handler)
    async def call(request: Any, context: Any) -> Any:
        try:
            return await handler(request, context)
        except CoveyError as error:
            await context.abort(_CODES.get(error.status, grpc.StatusCode.UNAVAILABLE), str(error))
        except asyncio.TimeoutError:
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "The agent was silent.")

    return call


def make_server(
    rpc: AgentsRpc, network: Network, certificates: Certificates, most_connections: int
) -> tuple[Any, int]:
    """A server that is bound but not started, and its port."""
    handlers = {
        name: getattr(grpc, f"{kind}_rpc_method_handler")(
            _translated(getattr(rpc, name.lower())), request.FromString, reply.SerializeToString
        )
        for name, (kind, request, reply) in protocol.CALLS.items()
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(protocol.SERVICE, handlers)],
        options=(
            *protocol.SERVER_OPTIONS,
            ("grpc.max_allowed_incoming_connections", most_connections),
        ),
    )
    # gRPC does not say why it cannot bind; a plain socket does.
    listen(network.host, network.grpc_port, "--grpc-port").close()
    credentials = grpc.ssl_server_credentials([(certificates.key, certificates.certificate)])
    name = with_port(network.host, 1).rpartition(":")[0]
    return server, server.add_secure_port(f"{name}:{network.grpc_port}", credentials)
