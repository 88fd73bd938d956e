"""Voting on an input that lasts for several windows."""

from collections.abc import Collection, Sequence

import numpy as np

from covey_core.inputs.base import Prepared
from covey_server.deployments.generation import Generation
from covey_server.predict.ballot import Ballot
from covey_tasks.voting import Vote


class WindowedBallot(Ballot):
    """One generation votes on each window in turn, and each window has the whole time allowed.

    So a long input takes no more of a device's queue than a short one. A member that misses a
    window is missing from the whole answer.
    """

    def __init__(self, generation: Generation, prepared: Sequence[Prepared]) -> None:
        super().__init__(generation, ())
        self.spans = prepared[0].spans
        self._whole = prepared
        self._windows: list[dict[int, Vote]] = []

    async def collect(self, seconds: float, hopeless: Collection[int] = ()) -> None:
        generation = self.generation
        generation.ballots += 1
        try:
            for index in range(len(self.spans)):
                ballot = Ballot(generation, [Prepared(p.tensor[index]) for p in self._whole])
                await ballot.collect(seconds, {*hopeless, *self.missing} if index else hopeless)
                self.missing = ballot.missing | self.missing
                self.asked |= {slot: asked for slot, asked in ballot.asked.items() if asked}
                self.faults += ballot.faults
                self.timed_out |= ballot.timed_out
                self._windows.append(ballot.votes)
                if len(ballot.votes) < generation.quorum:
                    break
            self.votes = {slot: self._joined(slot) for slot in self._windows[-1]}
        finally:
            generation.ballots -= 1
            if generation.on_drained and not generation.ballots:
                generation.on_drained()

    def windows(self) -> Sequence[dict[int, Vote]]:
        return self._windows

    def _joined(self, slot: int) -> Vote:
        votes = [window[slot] for window in self._windows]
        stacked = {name: np.array([v.outputs[name] for v in votes]) for name in votes[0].outputs}
        return Vote(votes[0].member, self.generation.task.over_windows(stacked))
