"""Sending inputs through the live fleet, one request each, and timing the answers."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

import numpy as np
from tqdm import tqdm

from covey.client import Client, wire
from covey.client.patience import LASTING, patiently
from covey_core.errors import CoveyError
from covey_tasks.answers import Answer

_TRIAL = 8


@dataclass(frozen=True)
class Outcome:
    """`seconds` is the time of the request that was answered, or else of the last."""

    index: int
    answer: Answer | CoveyError
    seconds: float


def send(
    client: Client,
    item: Callable[[int], wire.Input],
    count: int,
    limit: int | None,
    connections: int,
    query: wire.Query,
) -> list[Outcome]:
    """`limit` takes a seeded sample, since files are often in order of class."""
    indices = np.sort(np.random.default_rng(0).permutation(count)[:limit]).tolist()

    def ask(index: int) -> Outcome:
        sent, started = item(index), 0.0

        def once(query: wire.Query) -> Answer:
            nonlocal started
            started = time.perf_counter()
            arguments = wire.one(sent, query) | LASTING
            answer = wire.typed(client.request("POST", "/v1/predict", **arguments), dict)
            return cast(Answer, answer)

        answer: Answer | CoveyError
        try:
            answer = patiently(once, query)
        except CoveyError as error:
            answer = error
        return Outcome(index, answer, time.perf_counter() - started)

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
