"""Answering one batch. Its input is made once, and heads on one backbone share that one's run."""

import threading
import time
from collections.abc import Sequence

from covey_agent.loading import Loaded
from covey_agent.unpacking import inputs_of
from covey_core.arrays import MAIN, Array, Outputs
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol


class Work:
    """`runs` lists the places of the members that run together. Threads may do them at once."""

    def __init__(self, batch: pb.Batch, members: Sequence[Loaded]) -> None:
        self._batch = batch
        self._members = members
        self._inputs: list[Array] | None = None
        self._unpacking = threading.Lock()
        self._results: dict[int, tuple[Outputs, float]] = {}  # by place, with the time in ms
        self._error = ""
        runs: dict[object, list[int]] = {}
        for place, member in enumerate(members):
            recipe = batch.further[place - 1].recipe if place else batch.files.recipe
            key = (member.backbone, recipe) if member.backbone else place
            runs.setdefault(key, []).append(place)
        self.runs = list(runs.values())

    def do(self, places: Sequence[int]) -> None:
        first = self._members[places[0]]
        try:
            with self._unpacking:
                started = time.perf_counter()
                self._inputs = self._inputs or inputs_of(self._batch)
            batch = self._inputs[places[0]]
            if len(places) == 1:
                found = [first.model.outputs(batch, first.chunk)]
            else:
                features = first.model.features(batch, first.chunk)
                found = [self._members[place].model.head_outputs(features) for place in places]
        except (CoveyError, ValueError) as error:
            self._error = str(error)
            return
        ms = 1000 * (time.perf_counter() - started)
        for place, outputs in zip(places, found, strict=True):
            self._results[place] = outputs, ms

    def reply(self) -> pb.FromAgent:
        """Once every run is done."""
        message = pb.FromAgent()
        first = message.reply
        first.id, first.error = self._batch.id, self._error
        for place in () if self._error else range(len(self._members)):
            reply = first.further.add() if place else first
            outputs, reply.run_ms = self._results[place]
            for name, values in outputs.items():
                protocol.fill(reply.output if name == MAIN else reply.extras[name], values)
        return message


def answer(batch: pb.Batch, members: Sequence[Loaded]) -> pb.FromAgent:
    """All of the work, on this thread."""
    work = Work(batch, members)
    for places in work.runs:
        work.do(places)
    return work.reply()
