"""`covey agent`."""

import sys
from collections.abc import Callable
from pathlib import Path

import click

from covey.options import AGENT_STATE, PATH, log_options, option, secret_option

_PROVIDERS = click.Choice(["auto", "tensorrt", "cuda", "cpu"], case_sensitive=False)


def device_options(command: Callable[..., None]) -> Callable[..., None]:
    """What `covey doctor` must be told too, to see the device as its agent does."""
    for decorate in (
        option("--cache-mb", type=click.IntRange(1), default=1024, help="The most members take."),
        option("--provider", type=_PROVIDERS, default="auto", help="auto: the fastest installed."),
        option("--address", multiple=True, help="The coordinator's new HOST[:PORT]; repeatable."),
        option("--state", type=PATH, default=AGENT_STATE, help="Holds the identity and members."),
        secret_option("--join", "A token from `covey token`. Needed only the first time."),
    ):
        command = decorate(command)
    return command


@click.command()
@device_options
@option("--name", help="The device's name in the fleet.  [default: the host name]")
@option(
    "--threads",
    type=click.IntRange(0, 1024),
    default=0,
    help="For inference; 0 shares out all cores.",
)
@option(
    "--slots", type=click.IntRange(1, 64), default=1, help="Members of one pool that it may hold."
)
@option(
    "--workers", type=click.IntRange(1, 64), default=1, help="Runs at once; they share the cores."
)
@option("--memory-mb", type=click.IntRange(1), help="The most that loaded members take.")
@option("--health-file", type=PATH, help="Touched every 5 s while connected; else removed.")
@click.option("--shortcut", type=int, hidden=True)
@log_options
def agent(
    join: str | None,
    state: Path,
    address: tuple[str, ...],
    provider: str,
    cache_mb: int,
    name: str | None,
    threads: int,
    slots: int,
    workers: int,
    memory_mb: int | None,
    health_file: Path | None,
    shortcut: int | None,
    log_format: str,
    log_level: str,
) -> None:
    """Run on a device: join a coordinator, and answer with the members that it sends.

    The identity, and any --name or --address, are remembered in the state folder.
    """
    import asyncio

    from covey_agent.agent import Agent, AgentSettings
    from covey_agent.heartbeat import heartbeat
    from covey_agent.memory import PLENTY
    from covey_agent.providers import Opener
    from covey_core import logs
    from covey_core.link.join_token import JoinToken
    from covey_core.machine import cores
    from covey_core.runner import share_working_memory
    from covey_core.stop_signals import stop_event

    logs.configure(log_format, log_level)
    token = JoinToken.decode(join) if join else None
    memory = memory_mb << 20 if memory_mb else PLENTY
    settings = AgentSettings(
        state, token, name, address, cache_mb << 20, memory, slots, workers, shortcut
    )
    if workers > 1 and not threads:
        threads = max(1, cores() // workers)
    if slots > 1:
        share_working_memory()

    async def serve() -> None:
        device = Agent(settings, Opener(threads, provider))
        with heartbeat(health_file, lambda: device.connected):
            await device.run(stop_event())

    if shortcut is None or sys.platform == "win32":
        asyncio.run(serve())
    else:  # the coordinator's libraries are here too
        import uvloop

        uvloop.run(serve())
