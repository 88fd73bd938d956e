"""Sending labelled inputs through the live fleet, one request each, and timing the answers."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from covey.client import Client
from covey.client.answers import Ensemble, Prediction
from covey.client.wire import Input, Query
from covey.sources.rows import as_json_row
from covey_core.arrays import Array
from covey_core.datasets.csv_file import is_table, read_table
from covey_core.datasets.pictures import load_dataset
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.picture.decoding import to_png
from covey_core.pool.manifest import Classes, Column, TableSpec, Task

_TRIAL = 8


@dataclass(frozen=True)
class Cases:
    """`labels` holds class indices or numeric targets; `item` makes the input for one of them."""

    task: Task
    labels: Array
    item: Callable[[int], Input]
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    label: float
    answer: Prediction | CoveyError
    seconds: float


def load_cases(data: str, ensemble: Ensemble) -> Cases:
    task: Task = msgspec.convert(ensemble.task, Task)  # type: ignore[arg-type,unused-ignore]
    if ensemble.input["kind"] == "table":
        if not is_table(data):
            raise BadInput(f"{data} is not a CSV file, but the pool that is served takes rows.")
        assert task.target is not None
        columns = msgspec.convert(ensemble.input, TableSpec).columns
        table = read_table(Path(data), [*(column.name for column in columns), task.target])
        target = Column(task.target, task.names if isinstance(task, Classes) else None)
        values = table.encode([*columns, target])
        return Cases(task, values[:, -1], lambda i: as_json_row(columns, values[i, :-1]))
    if is_table(data):
        raise BadInput(f"{data} is a table, but the pool that is served takes pictures.")
    assert isinstance(task, Classes)
    dataset = load_dataset(data, test=True).aligned_to(task.names)

    def picture(index: int) -> bytes:
        found = dataset.inputs[index]
        return found if isinstance(found, bytes) else to_png(found)

    skipped = tuple(f"{file.path}: {file.reason}" for file in dataset.skipped)
    return Cases(task, dataset.labels, picture, skipped)


def send(
    client: Client, cases: Cases, limit: int | None, connections: int, query: Query
) -> list[Outcome]:
    """`limit` takes a seeded sample, since files are often in order of class."""
    indices = np.sort(np.random.default_rng(0).permutation(len(cases.labels))[:limit]).tolist()

    def ask(index: int) -> Outcome:
        item, started = cases.item(index), time.perf_counter()
        answer: Prediction | CoveyError
        try:
            answer = client.predict(item, **query)
        except CoveyError as error:
            answer = error
        return Outcome(cases.labels[index], answer, time.perf_counter() - started)

    threads = ThreadPoolExecutor(connections)
    try:
        outcomes = list(threads.map(ask, indices[:_TRIAL]))
        errors = [o.answer for o in outcomes if isinstance(o.answer, CoveyError)]
        if len(errors) == len(outcomes):
            raise errors[0]
        rest = threads.map(ask, indices[_TRIAL:])
        shown = tqdm(rest, total=len(indices), initial=len(outcomes), disable=None, leave=False)
        return outcomes + list(shown)
    finally:
        threads.shutdown(cancel_futures=True)
