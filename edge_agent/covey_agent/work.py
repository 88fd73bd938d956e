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
        runs: dict[object, list[int]] = {}
        for place, member in enumerate(members):
            recipe = batch.further[place - 1].recipe if place else batch.files.recipe
            key = (member.backbone, recipe) if member.backbone else place
            runs.setdefault(key, []).append(place)
        self.runs = list(runs.values())

    def do(self, places: Sequence[int]) -> list[pb.FromAgent]:
        """A reply for each of these members, or one error."""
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
            return [pb.FromAgent(reply=pb.Reply(id=self._batch.id, error=str(error)))]
        ms = 1000 * (time.perf_counter() - started)
        return [self._reply(place, its, ms) for place, its in zip(places, found, strict=True)]

    def _reply(self, place: int, outputs: Outputs, ms: float) -> pb.FromAgent:
        message = pb.FromAgent()
        reply = message.reply
        reply.id, reply.place, reply.run_ms = self._batch.id, place, ms
        for name, values in outputs.items():
            protocol.fill(reply.output if name == MAIN else reply.extras[name], values)
        return message
