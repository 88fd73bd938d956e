"""A trained pool as `covey select` recommends it, beside LitServe, on real photos.

    python -m benchmarks.speed.photos POOL TEST [--rival MEMBER] [--peers PYTHON]

LitServe serves the pool's member RIVAL, and covey runs with `--agent`. Each side has one
single-thread worker a core. Accuracy is of every `--every`th photo of TEST, through REST.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.isolation import isolate, markdown
from benchmarks.speed.rounds import best_in_turn, median, rates, ratio
from benchmarks.speed.servers import Server, covey_server, one_machine, peer
from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from covey_core.pool.manifest import member_file

CONNECTIONS = 8
SETUPS = [{"body": "raw", "fast_queue": True}, {"body": "json", "workers": 1, "threads": 2}]


def for_a_peer(pool: Pool, names: list[str]) -> dict[str, object]:
    members = [member for member in pool.members if member.name in names]
    (spec,) = {member.input for member in members}  # a peer prepares each picture once
    stages = [(m.backbone.sha256, m.sha256) if m.backbone else (m.sha256,) for m in members]
    files = [[str(pool.folder.resolve() / member_file(f)) for f in each] for each in stages]
    return {"members": files, "spec": msgspec.json.encode(spec).decode()}


def accuracy(server: Server, labels: np.ndarray) -> float:
    with server.awake(), ThreadPoolExecutor(4) as clients:
        found = [reply.json()["index"] for reply in clients.map(server.post, server.bodies)]
    return float(np.mean(found == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--rival", default="dinov2-base-168px-int8")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers/bin/python"))
    parser.add_argument("--every", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=4)
    arguments = parser.parse_args()
    isolate("benchmarks.speed.photos")
    pool, every = Pool.open(arguments.pool), slice(None, None, arguments.every)
    test = load_dataset(arguments.test).aligned_to(pool.task["names"])
    bodies = list(test.inputs)[every]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        fleet = stack.enter_context(one_machine(Path(folder), pool.folder))
        chosen, rival = fleet.members(), for_a_peer(pool, [arguments.rival])
        start = partial(peer, arguments.peers.absolute(), "LitServe", rival)
        servers = {
            ("covey", *chosen): [covey_server(fleet, bodies)],
            ("LitServe", arguments.rival): [stack.enter_context(start(s, bodies)) for s in SETUPS],
        }
        choices = {
            key: [
                (s.measure(CONNECTIONS, 2, 1).rate, partial(s.measure, CONNECTIONS, 8, 1))
                for s in each
            ]
            for key, each in servers.items()
        }
        results, rows = best_in_turn(choices, arguments.rounds), []
        ours = rates(results[("covey", *chosen)][1])
        for (name, *members), (place, runs) in results.items():
            server, middle = servers[(name, *members)][place], median(runs)
            right = accuracy(server, test.labels[every])
            lead = "" if name == "covey" else ratio(ours, rates(runs))
            figures = [f"{right:.1%}", f"{middle.rate:.1f}", lead, middle.failed]
            rows.append([name, ", ".join(members), *figures, server.setup])
    header = [
        "Server",
        "Members",
        f"Right, of {len(bodies)}",
        "Answers/s",
        "covey's lead",
        "Failed",
    ]
    print(markdown([*header, "Set-up"], rows))


if __name__ == "__main__":
    main()
