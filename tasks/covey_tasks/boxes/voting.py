"""Fusing detectors' boxes into an answer."""

from collections.abc import Mapping, Sequence

import numpy as np

from covey_core.arrays import MAIN, Array
from covey_core.errors import BadInput, Unavailable
from covey_core.pool import Pool
from covey_selector.boxes.fusion import SEEN, Scale, fuse
from covey_selector.boxes.precision import SCORE
from covey_tasks.boxes.answers import USUAL_CONFIDENCE, BoxAnswer, as_answer
from covey_tasks.boxes.stored import BOXES, Stored, known, placed
from covey_tasks.voting import Options, Vote, Voting

Calibration = Mapping[int, tuple[str, Scale]]
"""The name and scale of each member, by its index."""


class BoxVoting(Voting[BoxAnswer, Calibration]):
    options = ("min_confidence", "min_voters")

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return {member: (pool.names[member], Scale()) for member in members}
        stored = Stored(pool.selection.of(members))
        return {member: (pool.names[member], stored.scale(n)) for n, member in enumerate(members)}

    def combine(
        self, votes: Sequence[Vote], calibration: Calibration, options: Options
    ) -> BoxAnswer:
        if options.coverage is not None:
            raise BadInput("Boxes have no coverage. Use min_confidence.", "coverage_unavailable")
        if options.min_voters > len(votes):  # no boxes would say that nothing is there
            raise Unavailable(
                f"min_voters is {options.min_voters}, but only {len(votes)} voted. Lower it, or "
                "see `covey status` for k and the devices.",
                "no_quorum",
            )
        names, scales = zip(*(calibration[vote.member] for vote in votes), strict=True)
        boxes, saw = fuse(
            [scale(_placed(vote)) for scale, vote in zip(scales, votes, strict=True)],
            known(np.array([vote.outputs[MAIN] for vote in votes])),
            USUAL_CONFIDENCE if options.min_confidence is None else options.min_confidence,
            options.min_voters,
        )
        answer = self._answer(boxes, votes[0])
        for box, flags in zip(answer["boxes"], saw.tolist(), strict=True):
            box["voters"] = [name for name, flag in zip(names, flags, strict=True) if flag]
        return answer

    def explain(self, vote: Vote) -> BoxAnswer:
        """With the member's own scores."""
        boxes = _placed(vote)
        return self._answer(boxes[boxes[:, SCORE] >= USUAL_CONFIDENCE], vote)

    def agrees(self, votes: Sequence[Vote], answer: BoxAnswer) -> list[bool]:
        """Whether it finds every class that the answer holds and, in an empty one, none."""
        classes = list({self.names.index(box["label"]) for box in answer["boxes"]})
        best = np.array([vote.outputs[MAIN][:-4] for vote in votes])
        found = abs(best[:, classes]).min(axis=1) >= SEEN if classes else best.max(axis=1) < 0.5
        return list(map(bool, found))

    def _answer(self, boxes: Array, vote: Vote) -> BoxAnswer:
        assert vote.geometry
        return as_answer(boxes, self.names, vote.geometry)


def _placed(vote: Vote) -> Array:
    assert vote.geometry
    return placed(vote.outputs[BOXES], vote.geometry)
