"""Serve the same members, bodies and vote through covey and its peers, in alternating runs.

    python -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/requirements-peers.txt
    python -m benchmarks.speed [--peers .venv-peers/bin/python] [--plot FILE]

It needs wrk and Linux namespaces. Each peer's set-ups are tried first, and for each number of
connections its fastest goes on to the rounds, unless they contradict its trial. The figures
are medians over the rounds.
"""

import argparse
import math
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.isolation import isolate, markdown
from benchmarks.speed.load import Result
from benchmarks.speed.rounds import best_in_turn, median, rates, ratio
from benchmarks.speed.servers import covey_server, direct_rate, one_machine, peer
from benchmarks.speed.workloads import bodies_for, pool_of
from harness.fleet import Fleet

ONE_MACHINE, APART = "covey --agent", "covey, an agent a member"
USUAL = 32
CONNECTIONS = (1, USUAL)
_SMALL: dict[str, list[dict[str, Any]]] = {
    "LitServe": [
        {"body": "json"},
        {"body": "raw", "fast_queue": True},
        {"body": "json", "fast_queue": True},
        {"body": "json", "batch": 16, "fast_queue": True},
        {"body": "json", "batch": 16, "fast_queue": True, "api_servers": 1},
        {"body": "json", "fast_queue": True, "workers": 1, "threads": 2},
    ],
    "BentoML": [
        {"body": "json"},
        {"body": "raw"},
        {"body": "json", "batch": 16},
    ],
    "empty route": [{}],
}
# Large batches only slow these members down, and the form of the body hardly matters.
_LARGE: dict[str, list[dict[str, Any]]] = {
    "LitServe": [
        {"body": "raw", "fast_queue": True},
        {"body": "json"},
        {"body": "json", "batch": 2, "fast_queue": True},
        {"body": "json", "fast_queue": True, "workers": 1, "threads": 2},
    ],
    "BentoML": [{"body": "json"}, {"body": "raw", "batch": 2}],
    "empty route": [{}],
}
SETUPS = {"small": _SMALL, "224 px": _LARGE}
Row = tuple[str, int, int, str, Result, str, str]


def compare(size: str, k: int, arguments: argparse.Namespace) -> list[Row]:
    pool = pool_of(size)
    spec, python = pool.members[0].input, arguments.peers.absolute()
    bodies = bodies_for(spec)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fleet = stack.enter_context(Fleet(folder / "apart", pool.folder, "--k", k))
        fleet.add(k)
        machine = stack.enter_context(one_machine(folder / "one", pool.folder, "--k", k))
        covey, apart = (covey_server(each, bodies) for each in (machine, fleet))
        paths = [str(pool.model_path(m)) for m in pool.members if m.name in fleet.members()]
        shared, expected = {"members": paths, "shape": spec.shape}, covey.answers()
        entrants = {}
        for name, server in ((ONE_MACHINE, covey), (APART, apart)):
            server.measure(8, 1)
            entrants |= {(connections, name): [server] for connections in CONNECTIONS}
        for kind, setups in SETUPS[size].items():
            tried = [
                stack.enter_context(peer(python, kind, shared, setup, bodies)) for setup in setups
            ]
            for server in tried if kind != "empty route" else ():
                if np.abs(server.answers() - expected).max() > 1e-5:
                    sys.exit(f"{kind} ({server.setup}) gives other answers than covey.")
            entrants |= {(connections, kind): tried for connections in CONNECTIONS}

        choices = {}
        for (connections, kind), tried in sorted(entrants.items(), key=lambda item: item[0][0]):
            settle = int(size != "small" and connections > 1 and kind != "empty route")
            choices[connections, kind] = [
                (
                    server.measure(connections, arguments.trial).rate if len(tried) > 1 else 0,
                    partial(server.measure, connections, arguments.seconds, settle),
                )
                for server in tried
            ]
        batch = max((1, 2, 8), key=lambda batch: direct_rate(python, shared, batch, 1))
        choices[USUAL, "onnxruntime alone"] = [
            (
                0,
                lambda: Result(
                    direct_rate(python, shared, batch, arguments.seconds), *[np.nan] * 4, 0
                ),
            )
        ]
        results = best_in_turn(choices, arguments.rounds)
        # So many callers wait longer than the default deadline for large members.
        patient = replace(covey, url=f"{covey.url}?timeout_ms=30000")
        wait = math.ceil(10 * median(results[USUAL, ONE_MACHINE][1]).p50_ms / 1000)
        crowd = patient.measure(10 * USUAL, max(arguments.seconds, wait // 2), wait)
        if any(each.metric("covey_degraded_answers") for each in (fleet, machine)):
            sys.exit("covey gave degraded answers, which would flatter it.")
    rows = []
    for (connections, kind), (place, runs) in results.items():
        tried, ours = entrants.get((connections, kind)), rates(results[connections, ONE_MACHINE][1])
        setup = tried[place].setup if tried else f"batch={batch}"
        lead = "" if kind in (ONE_MACHINE, "empty route") else ratio(ours, rates(runs))
        rows.append((size, k, connections, kind, median(runs), lead, setup))
    return [*rows, (size, k, 10 * USUAL, ONE_MACHINE, crowd, "", "")]


def plot(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    cases = list(dict.fromkeys(row[:2] for row in rows))
    figure, axes = plt.subplots(
        1, len(cases), figsize=(11, 2.6), sharey=True, squeeze=False, layout="constrained"
    )
    for axis, case in zip(axes[0], cases, strict=True):
        rates = {
            r[3]: r[4].rate
            for r in reversed(rows)
            if r[:3] == (*case, USUAL) and r[3] != "empty route"
        }
        colours = ["#1b7f79" if name.startswith("covey") else "#b8bcc2" for name in rates]
        axis.bar_label(
            axis.barh(list(rates), list(rates.values()), color=colours), fmt="{:,.0f}", padding=3
        )
        axis.set(title=f"{case[0]} members, k = {case[1]}", xticks=[])
        axis.margins(x=0.25)
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("answers a second, at 32 connections", fontsize="medium")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers/bin/python"))
    parser.add_argument(
        "--sizes", nargs="+", choices=["small", "224 px"], default=["small", "224 px"]
    )
    parser.add_argument("--k", nargs="+", type=int, default=[3, 5])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=2, help="of each run")
    parser.add_argument("--trial", type=int, default=2, help="seconds for trying a peer's set-up")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    isolate("benchmarks.speed")
    header = [
        "Members",
        "k",
        "Connections",
        "Server",
        "Answers/s",
        "p50 ms",
        "p99 ms",
        "CPU ms",
        "MB",
        "Failed",
        "`--agent` against it",
        "Set-up",
    ]
    print(markdown(header, []))
    rows = []
    for size in arguments.sizes:
        for k in arguments.k:
            for row in compare(size, k, arguments):
                rows.append(row)
                digits = zip(astuple(row[4]), (0, 2, 1, 2, 0, 0), strict=True)
                figures = ["" if np.isnan(value) else f"{value:,.{n}f}" for value, n in digits]
                print(f"| {' | '.join(map(str, [*row[:4], *figures, *row[5:]]))} |", flush=True)
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
