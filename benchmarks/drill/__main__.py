"""Run the fault drill and print its table.

    python -m benchmarks.drill [--short] [--minutes 10] [--slots N] [NAME...]

It needs Linux namespaces, and Debian's iproute2, nftables, vde-switch and vde-wirefilter. A wrong
answer, a failed request or a lost change fails the run; a time past its target is only reported.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.drill import endurance, network, pools, processes, shipping
from benchmarks.drill.outcome import Setup
from benchmarks.isolation import isolate, markdown
from harness.fleet import Fleet

DRILLS = {
    drill.__name__: drill
    for drill in (
        processes.kill_voter,
        processes.freeze_voter,
        network.cut_link,
        processes.reselect_often,
        processes.reselect_with_no_spare,
        processes.restart_coordinator,
        network.move_coordinator,
        processes.slow_devices,
        processes.long_warm_up,
        shipping.cut_download,
        shipping.corrupt_cache,
        shipping.full_disk,
        network.loss_and_jitter,
        endurance.many_devices,
        endurance.overload,
        pools.flooded_pool,
        pools.many_pools,
        endurance.random_faults,
        pools.shared_faults,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DRILLS))
    parser.add_argument("--short", action="store_true", help="the form that CI runs")
    parser.add_argument("--minutes", type=float, default=10, help="of random faults")
    parser.add_argument("--slots", type=int, default=1, help="of every agent")
    arguments = parser.parse_args()
    Fleet.agent_options = ("--slots", arguments.slots)
    if unknown := set(arguments.names) - DRILLS.keys():
        parser.error(f"no such drill: {', '.join(unknown)}")
    isolate("benchmarks.drill")
    print(markdown(["Fault", "Found", "Target"], []), flush=True)
    correct = True
    for name in arguments.names or DRILLS:
        with tempfile.TemporaryDirectory() as folder:
            outcome = DRILLS[name](Setup(Path(folder), arguments.short, arguments.minutes))
        verdict = "FAILED" if not outcome.correct else "met" if outcome.in_time else "missed"
        print(f"| {DRILLS[name].__doc__} | {outcome.found} | {verdict} |", flush=True)
        correct &= outcome.correct
    sys.exit(not correct)


main()
