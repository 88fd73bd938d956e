"""The scores of a foreign model that gives several labels at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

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

    def probabilities(self) -> Array:
        return 0.5 + 0.5 * np.tanh(self.values / 2) if self.are_logits else self.values.clip(0, 1)

    def build(self, builder: Builder, x: str, order: Sequence[int]) -> str:
        zero, step, low, high = (
            builder.constant(n, np.float32) for n in (self.zero, self.step, 0, 1)
        )
        x = builder.reshape(builder.op("Cast", x, to=TensorProto.FLOAT), [-1, self.classes])
        x = builder.op("Mul", builder.op("Sub", x, zero), step)
        x = builder.op("Sigmoid", x) if self.are_logits else x
        x = builder.op("Min", builder.op("Max", x, low), high)
        return builder.op("Gather", x, builder.constant(order), axis=1)
