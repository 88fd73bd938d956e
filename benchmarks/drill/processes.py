"""Faults of processes: killed, frozen, restarted, slow to start, and told to change."""

import random
import signal
import time
from collections.abc import Callable

from benchmarks.drill.outcome import Outcome, Setup, counts, flawless
from covey_selector import METHODS
from harness.fleet import DEMO, Fleet, until
from harness.traffic import Traffic

POOL = DEMO / "pool"


def kill_voter(setup: Setup) -> Outcome:
    """kill a voter, with a standby present"""
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        fleet.add(4)
        with Traffic(fleet.url) as traffic:
            traffic.first(0)
            name, killed = fleet.in_state("voting")[0], time.monotonic()
            fleet.kill(name)
            healed = traffic.first(time.monotonic(), lambda a: len(a["voters"]) == 3)[1] - killed
            fleet.settle()
    return Outcome(
        f"{counts(traffic)}; k voters after {healed:.2f} s", flawless(traffic), healed <= 1
    )


def freeze_voter(setup: Setup) -> Outcome:
    """SIGSTOP a voter"""
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        fleet.add(4)
        name = fleet.in_state("voting")[0]
        return silence(fleet, name, lambda: fleet.kill(name, signal.SIGSTOP))


def silence(fleet: Fleet, name: str, cause: Callable[[], None]) -> Outcome:
    with Traffic(fleet.url) as traffic:
        traffic.first(0)
        began = time.monotonic()
        cause()
        until(lambda: fleet.devices()[name]["state"] == "lost")
        lost = time.monotonic() - began
    # With slots, another device may take the voter's work, so that only the waits show it.
    held_up = (end for start, end, answer in traffic.log if answer["degraded"] or end > start + 0.5)
    waited = max(held_up, default=began) - began
    found = f"{counts(traffic)}; waited for it {waited:.1f} s; lost after {lost:.1f} s"
    return Outcome(found, flawless(traffic), waited <= 2 and lost <= 10)


def reselect_often(setup: Setup, devices: int = 5) -> Outcome:
    """reselect and roll back, 5 devices"""
    generator, changes = random.Random(0), 10 if setup.short else 50
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        fleet.add(devices)
        with Traffic(fleet.url) as traffic:
            for number in range(changes):
                k = 3 if devices == 3 else generator.randint(1, devices)
                fleet.admin(
                    "POST", "reselect", k=k, method=generator.choice(METHODS), seed=number + 1
                )
                traffic.first(time.monotonic())
                if number % 2:
                    fleet.admin("POST", "rollback")
    degraded = sum(answer["degraded"] for _, _, answer in traffic.log)
    found = (
        f"{changes} reselections, {changes // 2} rollbacks; {counts(traffic)}, {degraded} degraded"
    )
    return Outcome(found, flawless(traffic) and not degraded)


def reselect_with_no_spare(setup: Setup) -> Outcome:
    """reselect and roll back, exactly k devices"""
    return reselect_often(setup, 3)


def restart_coordinator(setup: Setup) -> Outcome:
    """kill the coordinator and start it again"""
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        fleet.add(5)
        fleet.admin("POST", "reselect", k=4, method="brier")
        fleet.settle()
        before = fleet.ensemble()
        fleet.kill("coordinator")
        began = time.monotonic()
        fleet.start()
        until(lambda: fleet.http.get("/readyz").is_success)
        ready = time.monotonic() - began
        fleet.settle()  # it is ready with a quorum, before the last voter has returned
        same = fleet.ensemble() == before
        sent = fleet.metric("covey_download_bytes")
    found = f"same ensemble: {same}; ready after {ready:.1f} s; {sent:.0f} bytes downloaded"
    return Outcome(found, same and not sent, ready <= 10)


def slow_devices(setup: Setup) -> Outcome:
    """every device slows to 1.6 s a picture, then recovers"""
    with Fleet(setup.folder, POOL, "--k", 3) as fleet:
        names = fleet.add(3, faulty=True)
        with Traffic(fleet.url, connections=1) as traffic:
            traffic.first(0)
            for name in names:
                fleet.fault(name, item_ms=1600)
            traffic.first(time.monotonic() + (5 if setup.short else 30))
            for name in names:
                fleet.fault(name)
            began = time.monotonic()
            whole = traffic.first(began, lambda a: len(a["voters"]) == 3)[1] - began
    slow = sum(end - start > 1 for start, end, _ in traffic.log)
    found = f"{counts(traffic)}, {slow} of them slow; k quick voters after {whole:.1f} s"
    return Outcome(found, flawless(traffic))


def long_warm_up(setup: Setup) -> Outcome:
    """a warm-up that outlasts the lost timeout"""
    seconds, states = 15, []
    with Fleet(setup.folder, POOL, "--k", 1) as fleet:
        fleet.fault("d0", warm_seconds=seconds)
        fleet.agent("d0", faulty=True)
        until(lambda: fleet.in_state("loading"))
        while states[-1:] != ["voting"] and len(states) < 600:
            states.append(fleet.devices()["d0"]["state"])
            time.sleep(0.1)
    seen = list(dict.fromkeys(states))
    return Outcome(
        f"{seconds} s holding the GIL; states: {', '.join(seen)}",
        "lost" not in seen and "voting" in seen,
    )
