"""What the history costs, and what labelling from its queue gains.

    python -m benchmarks.feedback TRASHNET [--work FOLDER] [--backbone NAME]... [PART ...]

TRASHNET has the folders `train`, `stream` and `test`, each with one folder a class.

| Part | Measures |
|---|---|
| queue | accuracy after labels in the queue's order, beside random ones |
| new-class | recall of a class that was left out, once it has been labelled 20 times |
| retrain | `covey retrain` after 200 labels: time, bytes to each device, failed requests |
| speed | answers a second with 224 px members, with the history off and on (needs wrk) |
| million | the time for a page, with a million kept answers |

The first two call the coordinator's own queue and trainer in this process, so that each photo's
features are extracted only once. The others run a fleet. With --work, features stay there.
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select, update

from benchmarks.speed.load import load
from benchmarks.speed.workloads import pool_of
from covey_core.arrays import FEATURES, MAIN
from covey_core.datasets.pictures import Dataset, load_dataset
from covey_core.pool import Pool
from covey_core.retraining import HistoryLabel, RetrainingOrder
from covey_core.runner import Runner
from covey_export.training import pipeline, retraining
from covey_export.training.base import TrainingOptions
from covey_export.training.heads.backbones import backbone_of
from covey_export.training.heads.features import features_of
from covey_export.training.labelled_files import with_classes
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback import reranking, review
from covey_server.feedback.comparison import compare
from covey_server.feedback.duplicates import NearDuplicates
from covey_server.feedback.entries import HistoryEntry, row_of
from covey_server.feedback.table import Filter, HistoryTable, LabelState
from covey_server.storage.database import Database
from covey_server.storage.schema import HISTORY
from covey_tasks.voting import Options, Vote
from harness.fleet import DEMO, Fleet
from harness.history import get, items, label, send
from harness.traffic import held_out

FIRST = 120  # photos to train on
FALSE_ALARMS = 0.05


@cache
def photos(folder):
    """Each with the name of its class."""
    data = load_dataset(folder)
    return [(photo, data.classes[i]) for photo, i in zip(data.inputs, data.labels, strict=True)]


def shuffled(folder, seed):
    return random.Random(seed).sample(photos(folder), len(photos(folder)))


@contextmanager
def trained(arguments, labelled, seed):
    classes = tuple(sorted({name for _, name in labelled}))
    labels = np.array([classes.index(name) for _, name in labelled])
    data = Dataset([photo for photo, _ in labelled], labels, classes)
    with tempfile.TemporaryDirectory() as scratch:
        options = TrainingOptions(Path(scratch, "pool"), None, tuple(arguments.backbone), seed=seed)
        trainer = pipeline.TRAINERS["picture"]
        yield pipeline.train(trainer, with_classes(data), options, lambda _: None)[0]


def entries(pool, labelled):
    """What a fleet with the pool's usual policy would answer."""
    ranking = Ranking(first_policy(pool), pool, "")
    task, voters = ranking.task, [ranking.index[m] for m in ranking.order[: ranking.k]]
    outputs = {}
    for voter in voters:
        head = pool.members[voter]
        features = features_of([backbone_of(pool, head)], [x for x, _ in labelled])[head.name]
        given = {MAIN: Runner(pool.model_path(head)).run(features), FEATURES: features}
        outputs[voter] = task.voting.reader(pool, voter)(given)
    calibration = task.voting.calibrate(pool, voters, FALSE_ALARMS)
    for row, (photo, _) in enumerate(labelled):
        votes = [Vote(m, {key: values[row] for key, values in outputs[m].items()}) for m in voters]
        answer = task.voting.combine(votes, calibration, Options())
        yield HistoryEntry(row, photo, answer | {"voters": voters}, votes, ranking)


def right(pool, labelled):
    said = [entry.answer["label"] for entry in entries(pool, labelled)]
    return np.array(said) == [name for _, name in labelled]


class Reviewing:
    """A history of a pool's answers to the stream, and the labels given so far."""

    def __init__(self, pool, stream, seed, database):
        self.pool, self.stream, self.lessons = pool, stream, []
        self._use = lambda work: database.set_up(lambda store: work(HistoryTable(store, "")))
        scenes, luck = NearDuplicates(), random.Random(f"the random share of {seed}")
        rows = [row_of(entry, scenes, luck)[0] for entry in entries(pool, stream)]
        self._use(lambda kept: kept.add(rows))

    def label(self, count):
        """The first of the queue."""
        page = self._use(lambda kept: review.page(kept, Filter(), None, count))["items"]
        self.lessons += [(*self.stream[int(item["id"])], item["random"]) for item in page]
        given = update(HISTORY).where(HISTORY.c.id.in_([int(item["id"]) for item in page]))
        self._use(lambda kept: kept.execute(given.values(verdict=int(LabelState.LABELLED))))

    def retrain(self):
        pool = self.pool = retrained(self.pool, self.lessons)
        ranking, rows = Ranking(first_policy(pool), pool, ""), self._use(reranking.front_of_queue)
        found = reranking.priorities(ranking, rows, FALSE_ALARMS)
        self._use(lambda kept: reranking.reorder(kept, found))
        return pool


@contextmanager
def reviewing(pool, stream, seed):
    with tempfile.TemporaryDirectory() as state, closing(Database(None, Path(state))) as database:
        yield Reviewing(pool, stream, seed, database)


def retrained(pool, lessons):
    labels = [HistoryLabel(*lesson) for lesson in lessons]
    order = RetrainingOrder(str(pool.folder), pool.manifest_json, labels)
    return Pool(pool.folder, retraining.retrain(order).manifest)


def queue(arguments):
    test, found = photos(arguments.data / "test"), []
    print("| seed | at first | 200 at random | 600 at random | 200 from the queue | in four lots |")
    for seed in range(arguments.seeds):
        train, stream = (shuffled(arguments.data / part, seed) for part in ("train", "stream"))
        with trained(arguments, train[:FIRST], seed) as pool:
            drawn = [(*photo, True) for photo in stream]
            pools = [pool, *(retrained(pool, drawn[:count]) for count in (200, 600))]
            for lots in (1, 4):
                with reviewing(pool, stream, seed) as admin:
                    for _ in range(lots):
                        admin.label(200 // lots)
                        admin.retrain()
                pools.append(admin.pool)
            judged = train[FIRST:] if arguments.tuning else test
            found.append([right(each, judged).mean() for each in pools])
        print(f"| {seed} |", *(f"{share:.1%} |" for share in found[-1]), flush=True)
    print("| mean |", *(f"{share:.1%} |" for share in np.mean(found, axis=0)))


def new_class(arguments):
    test = photos(arguments.data / "test")
    names, found = np.array([name for _, name in test]), []
    print("| left out | labels given | its recall | the others' accuracy before | and after |")
    for seed, left_out in enumerate(np.unique(names)):
        train, stream = (shuffled(arguments.data / part, seed) for part in ("train", "stream"))
        known = [photo for photo in train[: arguments.known] if photo[1] != left_out]
        with trained(arguments, known, seed) as pool, reviewing(pool, stream, seed) as admin:
            while sum(name == left_out for _, name, _ in admin.lessons) < 20:
                admin.label(1)
            before, after = right(pool, test), right(admin.retrain(), test)
            sides = (Ranking(first_policy(each), each, "") for each in (pool, admin.pool))
            verdict = compare(*sides, [])["verdict"]
        own, count = names == left_out, len(admin.lessons)
        found.append([after[own].mean(), before[~own].mean(), after[~own].mean()])
        print(f"| {left_out} | {count} |", *(f"{x:.1%} |" for x in found[-1]), verdict, flush=True)
    print("| mean | |", *(f"{share:.1%} |" for share in np.mean(found, axis=0)))


def retrain(arguments):
    train, stream = (shuffled(arguments.data / part, 0) for part in ("train", "stream"))
    with trained(arguments, train[:FIRST], 0) as pool, ExitStack() as stack:
        fleet = stack.enter_context(Fleet(pool.folder.parent / "fleet", pool.folder, "--history"))
        devices = fleet.add(3)
        truth = {fleet.predict(photo)["id"]: name for photo, name in stream[:250]}
        label(fleet, {item["id"]: truth[item["id"]] for item in items(fleet, "review")[:200]})

        def held():
            return [set((fleet.folder / name / "members").glob("*.onnx")) for name in devices]

        print("At first these vote:", *fleet.members())
        before, statuses, started = held(), Counter(), time.perf_counter()
        command = stack.enter_context(ThreadPoolExecutor(1)).submit(fleet.covey, "retrain")
        while not command.done():  # two frames a second
            due = time.perf_counter() + 0.5
            statuses[fleet.http.post("/v1/predict", content=stream[0][0]).status_code] += 1
            time.sleep(max(0, due - time.perf_counter()))
        seconds = time.perf_counter() - started
        fleet.settle()
        sizes = [
            sum(f.stat().st_size for f in new - old)
            for old, new in zip(before, held(), strict=True)
        ]
    print(command.result().stdout, end="")
    print(f"{len(pool.members)} heads in {seconds:.0f} s; requests by status: {dict(statuses)}")
    print(f"MB sent to each device: {[round(size / 1e6, 2) for size in sizes]}")


def speed(arguments):
    """The history is full throughout, so each new answer also displaces an old one."""
    bodies, results = [photo for photo, _ in photos(arguments.data / "stream")], ([], [])
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        fleets = [
            stack.enter_context(Fleet(Path(folder, name), pool_of("224").folder, "--k", 3, *flags))
            for name, flags in (("off", ()), ("on", ("--history", "--history-mb", 2)))
        ]
        for fleet in fleets:
            fleet.add(3)
        for _ in range(arguments.rounds):
            for fleet, found in zip(fleets, results, strict=True):
                pids = [fleet.processes["coordinator"].pid]
                found.append(load(f"{fleet.url}/v1/predict", bodies, 8, 5, pids, settle=2))
        print("The history:", get(fleets[1], "history")["history"])
    rates = [np.median([each.rate for each in found]) for found in results]
    for name, rate, found in zip(("off", "on"), rates, results, strict=True):
        cpu, failed = np.median([each.cpu_ms for each in found]), sum(e.failed for e in found)
        print(f"{name}: {rate:.1f} answers a second, {cpu:.2f} ms of the coordinator's CPU each,")
        print(f"  {failed} failed")
    print(f"With the history on: {rates[1] / rates[0]:.1%} of the answers a second")


def million(arguments):
    """A thousand answers to the demo's pictures, ten of them labelled, copied into the past."""
    options = ["--k", 3, "--history", "--history-mb", 10_000]
    options += ["--database", arguments.database] if arguments.database else []
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, DEMO / "pool", *options) as fleet:
        fleet.add(3)
        pictures = held_out(1000)[1]
        sent = [n for start in range(0, 1000, 200) for n in send(fleet, pictures[start:][:200])]
        label(fleet, dict.fromkeys(sent[::100], "bag"))
        for name in fleet.processes:
            fleet.kill(name)
        with closing(Database(arguments.database, fleet.state)) as database:
            for power in range(arguments.doublings):
                database.transact(lambda store, power=power: _double(store, 10**9 << power))
            if arguments.database:  # as autovacuum would have done meanwhile
                database.transact(lambda store: store.connection.exec_driver_sql("ANALYZE"))
        started = time.perf_counter()
        fleet.start()
        count = get(fleet, "history")["history"]["count"]
        print(f"{count:,} answers; the first page came {time.perf_counter() - started:.1f} s after")
        print("the coordinator was started. The median and the worst of nine, in ms:")
        long_ago = int(sent[0]) - (10**9 << arguments.doublings - 1)
        filters = [{}, {"label": "sandal"}, {"unfamiliar": True}, {"until": long_ago / 1e6}]
        filters += [{"since": int(sent[-100]) / 1e6}, {"label": "bag", "unfamiliar": True}]
        pages = [(path, query) for path in ("history", "review") for query in filters]
        pages += [("history", {"cursor": long_ago}), ("history", {"labelled": True})]
        pages += [("review", {"cursor": get(fleet, "review", limit=500)["next"]})]
        for path, query in pages:
            times = []
            for _ in range(9):
                started = time.perf_counter()
                get(fleet, path, **query)
                times.append(1000 * (time.perf_counter() - started))
            print(f"| {path} | {', '.join(query)} | {np.median(times):.0f} | {max(times):.0f} |")


def _double(store, microseconds):
    moved = (c - microseconds if c.name in ("id", "scene") else c for c in HISTORY.c)
    store.connection.execute(insert(HISTORY).from_select(list(HISTORY.c), select(*moved)))


PARTS = {"queue": queue, "new-class": new_class, "retrain": retrain}
PARTS |= {"speed": speed, "million": million}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("data", type=Path, metavar="TRASHNET")
    parser.add_argument("parts", nargs="*", metavar="PART", help="all, if none is named")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--backbone", action="append", default=[], help="as for covey train")
    parser.add_argument("--seeds", type=int, default=5, help="for queue")
    parser.add_argument("--tuning", action="store_true", help="queue: judge on the rest of train")
    parser.add_argument("--known", type=int, default=FIRST, help="new-class: photos to start from")
    parser.add_argument("--rounds", type=int, default=5, help="for speed")
    parser.add_argument("--doublings", type=int, default=10, help="million: of 1,000 answers")
    parser.add_argument("--database", help="million: an empty PostgreSQL database")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}; use {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COVEY_DATA_DIR"] = str((arguments.work or Path(scratch)) / "cache")
        for part in arguments.parts or PARTS:
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
