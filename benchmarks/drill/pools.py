"""Several pools on one fleet: a flood, a large plan, and faults while pools come and go."""

import asyncio
import random
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from msgspec import structs

from benchmarks.drill.endurance import one_fault
from benchmarks.drill.outcome import Outcome, Setup, counts, flawless
from covey_core.pool import Pool
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.placement.sharing import Demand, Memory, plan_fleet
from covey_server.placement.values import Candidate, CurrentEnsemble
from harness.fleet import DEMO, Fleet, until
from harness.traffic import Traffic, demo_part, direct_outputs, held_out


def flooded_pool(setup: Setup) -> Outcome:
    """one pool is offered ten times what it can do"""
    seconds, item_ms, body = 4 if setup.short else 20, 50, held_out()[1][0]
    head = b"POST /v1/pools/loud/predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    statuses = Counter[int]()

    async def send(port: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(head + body)
        statuses[int((await reader.readline()).split()[1])] += 1
        writer.close()

    async def flood(port: int) -> None:
        rate, began, tasks = 10 * 1000 // item_ms, time.monotonic(), []
        for number in range(rate * seconds):
            await asyncio.sleep(began + number / rate - time.monotonic())
            tasks.append(asyncio.create_task(send(port)))
        await asyncio.gather(*tasks)

    quiet, loud = demo_part(setup.folder / "quiet", [0]), demo_part(setup.folder / "loud", [1])
    with Fleet(setup.folder, quiet, loud) as fleet:
        fleet.fault("d0", item_ms=item_ms)
        fleet.add(1, faulty=True)
        with Traffic(fleet.url, direct_outputs(quiet), connections=1, pause=0.033) as traffic:
            time.sleep(seconds)
            began = time.monotonic()
            asyncio.run(flood(fleet.ports[0]))
    before, during = (
        1000 * np.percentile([b - a for a, b, _ in traffic.log if (b > began) == flooded], 99)
        for flooded in (False, True)
    )
    found = (
        f"the other's p99 goes from {before:.0f} to {during:.0f} ms, where a run takes {item_ms}; "
        f"{counts(traffic)}; the flooded one answers {statuses[200] / seconds:.0f} a second, "
        f"and {statuses.total() - statuses[200] - statuses[429]} of {statuses.total():,} get "
        "neither an answer nor 429"
    )
    correct = flawless(traffic) and statuses[200] > 0 and set(statuses) <= {200, 429, 504}
    return Outcome(found, correct, during - before <= 2 * item_ms)


def many_pools(setup: Setup) -> Outcome:
    """plan for 20 pools and 200 simulated devices"""
    pool, generator = Pool.open(DEMO / "pool"), random.Random(0)
    devices = [Candidate(f"d{i}", slowness=generator.uniform(1, 20)) for i in range(200)]
    demands = {
        name: Demand(Ranking(structs.replace(first_policy(pool), k=5), pool, name), devices)
        for name in map(str, range(20))
    }
    sizes = {member.sha256: 100 << 20 for member in pool.members}
    memory, times = Memory({device.id: 500 << 20 for device in devices}, sizes), []
    for _ in range(5):  # from nothing, and then each time with one device fewer
        began = time.perf_counter()
        plans = plan_fleet(demands, memory)
        times.append(1000 * (time.perf_counter() - began))
        devices.pop(generator.randrange(len(devices)))
        for name, plan in plans.items():
            held = [(device, plan.targets.get(device.id)) for device in devices]
            loaded = [replace(d, target=m, ready=frozenset([m])) if m else d for d, m in held]
            chooser = demands[name].chooser
            current = CurrentEnsemble(chooser.rank(frozenset(sizes))[:5], 5)
            demands[name] = Demand(chooser, loaded, current)
    found = f"{times[0]:.0f} ms from nothing; at most {max(times[1:]):.0f} ms after a loss"
    placed = all(len(set(plan.targets.values())) >= 5 for plan in plans.values())
    return Outcome(found, placed, max(times) <= 100)


def shared_faults(setup: Setup) -> Outcome:
    """random faults, deploys and removals, with three pools on four devices"""
    generator, events = random.Random(1), Counter[str]()
    seconds = 20 if setup.short else 60 * setup.minutes
    parts = {"a": [0, 1, 2, 3, 4], "b": [2, 3, 5], "c": [5, 6], "c2": [0, 6, 7], "guest": [1, 5]}
    folders = {n: demo_part(setup.folder / n, part, scored=True) for n, part in parts.items()}
    outputs = {name: direct_outputs(folder) for name, folder in folders.items()}
    outputs["c"] |= outputs["c2"]
    with ExitStack() as stack:
        fleet = stack.enter_context(Fleet(setup.folder, *map(folders.get, "abc"), "--k", 2))
        names = fleet.add(4, faulty=True)
        flows = [stack.enter_context(Traffic(fleet.url, outputs[n], 1, pool=n)) for n in "abc"]
        began = time.monotonic()
        while time.monotonic() < began + seconds:
            if events.total() % 3:
                events["faults"] += bool(one_fault(fleet, generator, names))
                until(lambda: not fleet.in_state("lost"))
            elif generator.random() < 0.5:
                fleet.covey("deploy", folders[generator.choice(["c", "c2"])], "--pool=c", "--force")
                events["deploys"] += 1
            elif events["additions"] > events["removals"]:
                fleet.covey("undeploy", "guest")
                events["removals"] += 1
            else:
                fleet.covey("deploy", folders["guest"], "--pool=guest")
                events["additions"] += 1
    done = ", ".join(f"{count} {kind}" for kind, count in sorted(events.items()))
    found = f"{done} in {seconds / 60:.1f} min; {'; '.join(map(counts, flows))}"
    found += "".join(f"; first failure: {flow.failed[0]}" for flow in flows if flow.failed)
    return Outcome(found, all(f.log and not f.wrong for f in flows), all(map(flawless, flows)))
