"""A second pool is one more deployment on the same devices."""

import asyncio
import subprocess
import sys
from contextlib import closing

from covey_server.app.run import fleet_certificates
from covey_server.coordinator.leadership import Coordinator
from covey_server.devices import tokens
from covey_server.devices.rpc import make_server
from covey_server.settings import Network, Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import Addresses, Change
from covey_server.storage.schema import ADDRESSES
from covey_tasks.voting import Options
from tests.fleet import DEMO, environment
from tests.parts import wide_pool
from tests.traffic import held_out

PATIENT = Options(timeout=60)


async def serve_both(tmp_path, database):
    settings = Settings(DEMO / "pool", tmp_path, Change(k=1), Network(grpc_port=0))
    coordinator = Coordinator(settings, database)
    rpc, port = make_server(coordinator, database.set_up(fleet_certificates))
    database.transact(lambda store: store.put(ADDRESSES, "a", Addresses((f"127.0.0.1:{port}",))))
    leading = asyncio.create_task(coordinator.run())
    await coordinator.decided.wait()
    await rpc.start()
    copies = PoolCopies(wide_pool(tmp_path / "wide", 7, members=2), tmp_path / "copies")
    first = coordinator.active.default
    second = await coordinator.active.deploy("wide", "wide", copies)
    command = [sys.executable, "-m", "covey.child", "agent", "--state", tmp_path / "agent"]
    join = environment(COVEY_JOIN=database.transact(tokens.issue)["token"])
    with subprocess.Popen(command, env=join, stdin=subprocess.PIPE):
        while not (first.deployment.can_answer() and second.deployment.can_answer()):
            await asyncio.sleep(0.05)
        picture, widths = held_out()[1][0], set()
        change = asyncio.create_task(first.policies.apply(Change(method="random", seed=3)))
        while first.deployment.generation.record.policy.method != "random":
            for served in (first, second):
                answer = await served.service.predict(picture, PATIENT)
                widths.add((served.deployment.name, len(answer["probabilities"])))
        await change
        await second.writer.save()
        leading.cancel()
        await rpc.stop(0)
    return widths


def test_one_device_answers_for_both_while_one_changes(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        assert asyncio.run(serve_both(tmp_path, database)) == {("", 10), ("wide", 7)}
        stored = database.transact(
            lambda s: [s.policies(""), s.policies("wide"), s.generations("wide")]
        )
    assert list(map(len, stored)) == [2, 1, 1]
