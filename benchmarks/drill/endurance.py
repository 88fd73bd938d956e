"""Too many devices, too many requests, and faults for a long time."""

import asyncio
import random
import resource
import signal
import time
from collections import Counter, defaultdict

import numpy as np
import psutil

from benchmarks.drill.outcome import Outcome, Setup, counts, flawless
from benchmarks.drill.processes import POOL
from covey_selector import METHODS
from harness.fleet import ADMIN, Fleet, until
from harness.traffic import Traffic, held_out


def _megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def many_devices(setup: Setup) -> Outcome:
    """many devices join at once"""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    found, correct = [], True
    for count in (20,) if setup.short else (20, 200):
        with Fleet(setup.folder / str(count), POOL, "--k", 5) as fleet:
            coordinator = psutil.Process(fleet.processes["coordinator"].pid)
            cpu, began = sum(coordinator.cpu_times()[:2]), time.monotonic()
            fleet.spawn(
                "crowd",
                [fleet.folder, count],
                module="benchmarks.drill.crowd",
                COVEY_JOIN=fleet.token,
            )
            fleet.settle(count)
            seconds, cpu = time.monotonic() - began, sum(coordinator.cpu_times()[:2]) - cpu
            found.append(
                f"{count} placed in {seconds:.1f} s, coordinator {cpu:.1f} s of CPU and "
                f"{_megabytes(coordinator):.0f} MB"
            )
            with Traffic(fleet.url) as traffic:
                traffic.first(time.monotonic() + 1)
            found[-1] += f", {counts(traffic)}, {(voting := len(fleet.in_state('voting')))} voting"
            correct &= flawless(traffic) and voting == count - 2
    return Outcome("; ".join(found), correct)


def overload(setup: Setup) -> Outcome:
    """ten times the sustainable load"""
    seconds, item_ms = 8 if setup.short else 40, 20
    body = held_out()[1][0] + bytes(100_000)
    request = b"POST /v1/predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    times: dict[int, list[float]] = defaultdict(list)
    memory: list[float] = []

    async def send(port: int) -> None:
        began = time.monotonic()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request)
        times[int((await reader.readline()).split()[1])].append(time.monotonic() - began)
        writer.close()

    async def flood(port: int, coordinator: psutil.Process) -> None:
        """Requests leave on a schedule, whether or not the earlier ones were answered."""
        rate, began, tasks = 10 * 1000 // item_ms, time.monotonic(), []
        for number in range(rate * seconds):
            await asyncio.sleep(began + number / rate - time.monotonic())
            tasks.append(asyncio.create_task(send(port)))
            if number % rate == rate - 1:
                memory.append(_megabytes(coordinator))
        await asyncio.gather(*tasks)

    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        for number in range(3):
            fleet.fault(f"d{number}", item_ms=item_ms)
        fleet.add(3, faulty=True)
        asyncio.run(flood(fleet.ports[0], psutil.Process(fleet.processes["coordinator"].pid)))
    found = (
        f"{len(times[200]) / seconds:.0f} answers a second; {len(times[429]):,} refused with 429, "
        f"p50 {1000 * np.median(times[429]):.1f} ms; {memory[3]:.0f} MB after 4 s, "
        f"{memory[-1]:.0f} MB after {seconds} s"
    )
    return Outcome(found, set(times) == {200, 429} and memory[-1] < memory[3] + 15)


def random_faults(setup: Setup) -> Outcome:
    """random faults"""
    generator, faults = random.Random(0), Counter[str]()
    seconds = 20 if setup.short else 60 * setup.minutes
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        steady, *names = fleet.add(5, faulty=True)  # the first is never killed, to watch it too
        watched = [psutil.Process(fleet.processes[name].pid) for name in ("coordinator", steady)]
        began, samples = time.monotonic(), []
        with Traffic(fleet.url, connections=2) as traffic:
            while time.monotonic() < began + seconds:
                faults[one_fault(fleet, generator, names)] += 1
                until(lambda: not fleet.in_state("lost"))
                samples.append([value for p in watched for value in (_megabytes(p), p.num_fds())])
    quarter = max(1, len(samples) // 4)
    early, late = (
        np.median(samples[quarter : 2 * quarter], axis=0),
        np.median(samples[-quarter:], axis=0),
    )
    found = (
        f"{faults.total()} faults in {seconds / 60:.1f} min; {counts(traffic)}; second to "
        "last quarter: "
        f"coordinator {early[0]:.0f} to {late[0]:.0f} MB, {early[1]:.0f} to {late[1]:.0f} "
        "descriptors; "
        f"an agent {early[2]:.0f} to {late[2]:.0f} MB, {early[3]:.0f} to {late[3]:.0f}"
    )
    return Outcome(
        found, bool(traffic.log) and not traffic.wrong, bool((late - early <= [5, 2, 5, 2]).all())
    )


def one_fault(fleet: Fleet, generator: random.Random, names: list[str]) -> str:
    kind = generator.choice(
        ["kill", "term", "freeze", "nan", "shape", "slow", "hot", "drain", "reselect", "rollback"]
    )
    name, lasting = generator.choice(names), generator.uniform(0.5, 4)
    if kind in ("kill", "term"):
        fleet.kill(name, signal.SIGKILL if kind == "kill" else signal.SIGTERM)
        fleet.processes[name].wait()
        fleet.agent(name, faulty=True)
    elif kind == "freeze":
        fleet.kill(name, signal.SIGSTOP)
        time.sleep(2 * lasting)
        fleet.kill(name, signal.SIGCONT)
    elif kind == "drain":
        fleet.admin("POST", f"devices/{name}/drain")
        fleet.admin("POST", f"devices/{name}/resume")
    elif kind in ("reselect", "rollback"):
        change = {"k": generator.randint(1, 5), "method": generator.choice(METHODS)}
        fleet.http.post(f"/v1/admin/{kind}", json=change, headers=ADMIN)
    elif kind == "hot":
        fleet.fault(name, item_ms=1600)
        time.sleep(lasting)
    else:
        fleet.fault(name, **({"delay_ms": 700} if kind == "slow" else {"output": kind}))
    time.sleep(lasting)
    fleet.fault(name)
    return kind
