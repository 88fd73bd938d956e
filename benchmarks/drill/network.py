"""Faults of the network. Agents run in a further namespace, behind a link that can be spoiled."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from benchmarks.drill.outcome import Outcome, Setup, counts
from benchmarks.drill.processes import POOL, silence
from benchmarks.isolation import sh
from harness.fleet import Fleet, until
from harness.traffic import Traffic, held_out

NEAR, FAR = "10.77.0.1", "10.77.0.2"
LISTEN = ("--host", "0.0.0.0", "--advertise", NEAR)


@contextmanager
def far_host(near: str, far: str) -> Iterator[list[str]]:
    """Move one end of a link into a new namespace, and give the prefix that runs things there."""
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", "echo; read _"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout is not None
        holder.stdout.readline()
        there = f"nsenter --net --target {holder.pid}"
        sh(f"ip link set {far} netns {holder.pid}")
        for prefix, device, address in (("", near, NEAR), (there, far, FAR)):
            sh(f"{prefix} ip address add {address}/24 dev {device}")
            sh(f"{prefix} ip link set {device} up")
        try:
            yield there.split()
        finally:
            sh(f"ip link delete {near}")


def cut_link(setup: Setup) -> Outcome:
    """cut a voter's link silently"""
    sh("ip link add near type veth peer name far")
    with far_host("near", "far") as there, Fleet(setup.folder, POOL, "--k", 3, *LISTEN) as fleet:
        (name,) = fleet.add(1, prefix=there)
        fleet.add(3)
        chains = (
            f"chain {hook}s {{ type filter hook {hook} priority 0; policy drop; }};"
            for hook in ("input", "output")
        )
        rules = f"table inet cut {{ {' '.join(chains)} }}"
        outcome = silence(fleet, name, lambda: sh(f"{' '.join(there)} nft {rules}"))
        sh(f"{' '.join(there)} nft flush ruleset")
        fleet.settle()
    return outcome


def loss_and_jitter(setup: Setup) -> Outcome:
    """5% loss and 50 ms of jitter"""
    hub, quiet = setup.folder / "hub", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        for command, made in (
            (f"vde_switch --hub --tap near --sock {hub}", "near"),
            (f"wirefilter -v {hub}:tap://far -d 50+50 -l 5", "far"),
        ):
            process = stack.enter_context(
                subprocess.Popen(command.split(), stdin=subprocess.PIPE, **quiet)
            )
            stack.callback(process.kill)
            until(
                lambda made=made: (
                    made in subprocess.getoutput("ip -brief link") and (hub / "ctl").exists()
                )
            )
        there = stack.enter_context(far_host("near", "far"))
        fleet = stack.enter_context(Fleet(setup.folder, POOL, "--k", 3, *LISTEN))
        fleet.add(4, prefix=there)
        with Traffic(fleet.url, connections=8) as traffic:
            time.sleep(5 if setup.short else 40)
    median = np.median([end - start for start, end, _ in traffic.log])
    degraded = sum(answer["degraded"] for _, _, answer in traffic.log)
    found = f"{counts(traffic)}, {degraded} degraded; p50 {1000 * median:.0f} ms"
    return Outcome(found, bool(traffic.log) and not traffic.wrong)


def move_coordinator(setup: Setup) -> Outcome:
    """the coordinator returns on another address"""
    hosts = setup.folder / "hosts"
    hosts.write_text("127.0.0.2 coordinator.test\n")
    sh(f"mount --bind {hosts} /etc/hosts")
    try:
        with Fleet(
            setup.folder, POOL, "--host", "127.0.0.2", "--advertise", "coordinator.test"
        ) as fleet:
            fleet.add(3)
            before = {device["id"] for device in fleet.devices().values()}
            fleet.kill("coordinator")
            hosts.write_text("127.0.0.3 coordinator.test\n")
            began = time.monotonic()
            fleet.start("--host", "127.0.0.3")
            fleet.settle()
            seconds = time.monotonic() - began
            same = {device["id"] for device in fleet.devices().values()} == before
            whole = not fleet.predict(held_out()[1][0])["degraded"]
    finally:
        sh("umount /etc/hosts")
    return Outcome(f"back after {seconds:.1f} s; same identities: {same}", same and whole)
