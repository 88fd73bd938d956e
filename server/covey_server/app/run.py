"""Starting and stopping the coordinator's process: state folder, ports, signals."""

import asyncio
import gc
import logging
import secrets
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import uvicorn

from covey_cameras.outputs.frigate import frigate_url
from covey_core.coordinator_state import (
    ADMIN_TOKEN_FILE,
    COORDINATOR_FORMAT,
    NOTE_FILE,
    Note,
    read_note,
)
from covey_core.errors import BadInput, CoveyError
from covey_core.files import write_atomically
from covey_core.link.join_token import with_port
from covey_core.pool import Pool
from covey_core.stop_signals import stop_event
from covey_core.stored import write_record
from covey_server.api.connection import Connection
from covey_server.app import local_agent
from covey_server.app.web import make_app
from covey_server.coordinator.leadership import Coordinator
from covey_server.devices import addresses, agent_wheel, tokens
from covey_server.devices.certificates import new_certificates
from covey_server.devices.rpc import AgentsRpc, make_server
from covey_server.sensors import outputs
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.records import Addresses, Certificates
from covey_server.storage.schema import ADDRESSES, SETTINGS
from covey_server.storage.state_lock import sole_use
from covey_server.storage.store import Store

log = logging.getLogger("covey.coordinator")

_DRAIN_SECONDS = 15
_MOST_FILES = 16384


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """covey orders the shutdown itself: requests must end before the agents' streams do."""
        yield


def serve(settings: Settings) -> None:
    """Run until Ctrl-C or SIGTERM, then answer the requests in hand and stop."""
    if not (settings.state / "pools").is_dir():  # or else a copy may stand in for the folder
        for folder in settings.folders().values():
            Pool.open(folder)
    for kind, url in settings.outputs.items():
        outputs.CHECKS[kind](url)
    if settings.frigate:
        frigate_url(settings.frigate)
    with sole_use(settings.state), closing(Database(settings.database, settings.state)) as database:
        if sys.platform == "win32":
            asyncio.run(_serve(settings, database))
        else:
            import uvloop

            uvloop.run(_serve(settings, database))


def _open_files() -> int:
    """How many the process may have, once its limit is raised as far as is useful."""
    if sys.platform == "win32":
        return _MOST_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


async def _serve(settings: Settings, database: Database) -> None:
    stop = stop_event()
    listener = addresses.listen(settings.network.host, settings.network.port, "--port")
    coordinator = Coordinator(settings, database)
    agents = AgentsRpc(coordinator)
    detecting = None
    if settings.zmq:
        from covey_server.api.frigate_detector import FrigateDetector

        detecting = asyncio.create_task(FrigateDetector(coordinator, settings.zmq).run())
    with database.reserve.borrowed():
        certificates = database.set_up(fleet_certificates)
        # Each port has its own share, so that a crowd at one leaves files for the other.
        files = _open_files()
        Connection.most = files // 2
        rpc, grpc_port = make_server(agents, settings.network, certificates, files * 3 // 8)
        http = _http_server(coordinator, _admin_token(settings))
        url, reachable = _announce(settings, database, listener.getsockname()[1], grpc_port)

    leading = asyncio.create_task(coordinator.run())
    await _first_of(leading, coordinator.decided)
    await rpc.start()
    gc.freeze()  # so that no collection walks the libraries' objects again
    answering = asyncio.create_task(http.serve([listener]))
    log.info("Serving on %s; agents connect to %s.", url, ", ".join(reachable.addresses))
    if not reachable.loopback:
        log.info("From another machine, open %s.", " or ".join(reachable.urls))
    agent = _start_agent(settings, database, agents, grpc_port) if settings.local_agent else None
    if not settings.admin_token:
        log.info("The admin token is in %s.", settings.state / ADMIN_TOKEN_FILE)
    try:
        await _first_of(leading, stop)
    finally:
        coordinator.stopping = http.should_exit = True
        await answering
        with suppress(CoveyError):
            await coordinator.active.flush()
        ending = [task for task in (detecting, agent, leading) if task]
        for task in ending:
            task.cancel()
        await asyncio.wait(ending)
        await rpc.stop(0.5)


def _start_agent(
    settings: Settings, database: Database, agents: AgentsRpc, port: int
) -> "asyncio.Task[None]":
    address = with_port(_from_here(settings.network.host), port)
    token = database.transact(lambda store: tokens.issue_local(store, address))
    return asyncio.create_task(local_agent.keep_running(settings, token, agents))


def _from_here(host: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _announce(
    settings: Settings, database: Database, port: int, grpc_port: int
) -> tuple[str, Addresses]:
    """Store where this coordinator is, for join tokens and for commands on this machine."""
    network = settings.network
    scheme = "https" if network.tls_cert else "http"
    url = f"{scheme}://{with_port(_from_here(network.host), port)}"
    earlier = read_note(settings.state)
    node = earlier.node if earlier else secrets.token_hex(8)
    advertised = addresses.advertised(network.host, grpc_port, network.advertise)
    reachable = Addresses(
        advertised,
        urls=tuple(f"{scheme}://{a.rpartition(':')[0]}:{port}" for a in advertised),
        wheel_sha256=agent_wheel.sha256(),
        loopback=addresses.is_loopback(with_port(network.host, port)),
        started=time.time(),
    )
    for unfinished in settings.state.glob(".*.tmp"):
        unfinished.unlink()
    # The addresses first: `covey token` takes the note to mean that they are there.
    database.transact(lambda store: store.put(ADDRESSES, node, reachable))
    note = Note(COORDINATOR_FORMAT, node, url, grpc_port, settings.database)
    write_record(settings.state / NOTE_FILE, note)
    return url, reachable


async def _first_of(task: "asyncio.Task[None]", event: asyncio.Event) -> None:
    """Wait for the event, or raise what the task died of."""
    waiter = asyncio.create_task(event.wait())
    await asyncio.wait([task, waiter], return_when=asyncio.FIRST_COMPLETED)
    waiter.cancel()
    if task.done():
        task.result()


def _http_server(coordinator: Coordinator, admin_token: str) -> _Http:
    network = coordinator.settings.network
    config = uvicorn.Config(
        make_app(coordinator, admin_token),
        http=Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ssl_certfile=network.tls_cert,
        ssl_keyfile=network.tls_key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise BadInput(
            f"--tls-cert and --tls-key must be PEM files that belong together ({error})."
        ) from error
    return _Http(config)


def fleet_certificates(store: Store) -> Certificates:
    certificates = store.get(SETTINGS, "certificates", Certificates)
    if certificates is None:
        certificates = new_certificates()
        store.put(SETTINGS, "certificates", certificates)
    return certificates


def _admin_token(settings: Settings) -> str:
    path = settings.state / ADMIN_TOKEN_FILE
    if settings.admin_token:
        return settings.admin_token
    if not path.exists() or not path.read_text().strip():
        write_atomically(path, f"{secrets.token_urlsafe(32)}\n".encode(), 0o600)
    return path.read_text().strip()
