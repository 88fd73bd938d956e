"""The scores of a foreign model that gives several labels at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_export.importing.outlets import SETTLE, Outlet
from covey_export.onnx.building import Builder


@dataclass(frozen=True)
class LabelOutlet(Outlet):
    """Each class stands alone, so a logit gets a sigmoid and nothing is scaled to a sum."""

    @property
    def classes(self) -> int:
        return int(self.values.shape[1])

    def __str__(self) -> str:
        form = "logit" if self.are_logits else "probability"
        return f"its output {self.name[:60]!r} is taken as a {form} for each label ({self.why})"

    @staticmethod
    def meaning(
        values: Array, tail: Sequence[str], lone_logit: bool, outputs: int
    ) -> tuple[bool, str]:
        if "Softmax" in tail or "LogSoftmax" in tail:
            raise BadInput(
                "It ends in a softmax, so it gives one class an input. Add it to a pool of classes."
            )
        if values.min() < -1e-3 or values.max() > 1 + 1e-3:
            return True, "they leave the range of probabilities"
        if {"Sigmoid", "HardSigmoid"} & set(tail):
            return False, "a sigmoid follows its last layer"
        raise BadInput(f"Its scores lie in 0..1 without a sigmoid. {SETTLE}")

    def probabilities(self, builder: Builder, x: str) -> str:
        x = builder.op("Sigmoid", x) if self.are_logits else x
        return builder.by("Min", builder.by("Max", x, 0), 1)
