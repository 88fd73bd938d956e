"""The agent that `covey serve --agent` runs beside itself, so that one machine is enough."""

import asyncio
import logging
import os
import socket
import time
from contextlib import suppress

from covey_core.machine import cores
from covey_server.devices.rpc import AgentsRpc
from covey_server.settings import Settings

log = logging.getLogger("covey.coordinator")

_SLOTS = 64
_MOST_WORKERS = 64
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0


async def keep_running(settings: Settings, token: str, agents: AgentsRpc) -> None:
    """Start it again whenever it ends."""
    wait = _FIRST_WAIT
    while True:
        started = time.monotonic()
        await _run(settings, token, agents)
        ran_well = time.monotonic() - started > _LONGEST_WAIT
        wait = _FIRST_WAIT if ran_well else min(2 * wait, _LONGEST_WAIT)
        log.warning("The local agent has ended. It starts again in %g s.", wait)
        await asyncio.sleep(wait)


async def _run(settings: Settings, token: str, agents: AgentsRpc) -> None:
    """Its warnings and errors go to the coordinator's log."""
    arguments = ["--state", str(settings.state / "agent"), "--log-level", "warning"]
    arguments += ["--slots", str(_SLOTS), "--workers", str(min(cores(), _MOST_WORKERS))]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("COVEY_")}
    ours, its = socket.socketpair()
    with its:
        # In a session of its own, so that after Ctrl-C it still answers the requests in hand.
        agent = await asyncio.create_subprocess_exec(
            *settings.local_agent,
            *arguments,
            f"--shortcut={its.fileno()}",
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=variables | {"COVEY_JOIN": token},
            pass_fds=[its.fileno()],
            start_new_session=True,
        )
    serving = asyncio.create_task(agents.serve_shortcut(ours))
    assert agent.stderr is not None
    try:
        async for line in agent.stderr:
            log.warning("The local agent says: %s", line.decode(errors="replace").strip())
        await agent.wait()
    finally:
        with suppress(ProcessLookupError):
            agent.kill()
        serving.cancel()
