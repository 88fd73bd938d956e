"""`python -m benchmarks.drill.crowd FOLDER COUNT`: many real agents in one process.

They speak the real protocol, each on its own connections; only the loaded members are shared.
"""

import asyncio
import os
import sys
from pathlib import Path

from covey_agent.agent import Agent, AgentSettings
from covey_core.link import fleet_pb2 as pb
from covey_core.link.join_token import JoinToken
from covey_core.runner import Runner

_runners: dict[str, Runner] = {}


def open_shared(path: Path, shipment: pb.Shipment) -> Runner:
    if shipment.member not in _runners:
        _runners[shipment.member] = Runner(path, threads=1)
    return _runners[shipment.member]


async def main(folder: Path, count: int) -> None:
    token, stop = JoinToken.decode(os.environ["COVEY_JOIN"]), asyncio.Event()
    names = [f"simulated-{number}" for number in range(count)]
    agents = [Agent(AgentSettings(folder / name, token, name), open_shared) for name in names]
    running = asyncio.gather(*(agent.run(stop) for agent in agents))
    await asyncio.to_thread(sys.stdin.read)
    running.cancel()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
