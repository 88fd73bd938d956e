"""What a foreign classifier gives: which output holds its scores, and what they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_export.onnx.building import Builder
from covey_export.onnx.tracing import RESHAPING, Trace

_BOUNDING = {"Softmax", "Sigmoid", "HardSigmoid", "Tanh", "Softsign", "Clip", "Exp", "Erf"}
_OPAQUE = {"Scan", "Loop", "If"}
SETTLE = "Give --output logits or --output probabilities."
_MARGINS = f"Its scores do not sum to 1, and may not be logits either. {SETTLE}"
# Where a quantised operator lists the scale of its result; the zero point follows it.
_SCALE_AT = {"QuantizeLinear": 1, "QGemm": 7, "QLinearConcat": 0}
_SCALE_AT |= dict.fromkeys(("QLinearMatMul", "QLinearConv", "QLinearAdd", "QLinearMul"), 6)
_SCALE_AT |= dict.fromkeys(("QLinearSoftmax", "QLinearSigmoid", "QLinearLeakyRelu"), 3)
_SCALE_AT |= dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 3)


@dataclass(frozen=True)
class Wanted:
    """What is known beforehand. `classes`, their number, picks among several outputs.

    `lone_logit`: one unbounded score is a classifier's logit, as no regressor is expected.
    """

    classes: int | None = None
    name: str | None = None
    meaning: str | None = None
    lone_logit: bool = True


@dataclass(frozen=True)
class Outlet:
    """The output that holds class scores. `values`, N×outputs, are (raw − `zero`) × `step`."""

    name: str
    element: int
    values: Array
    are_logits: bool
    why: str
    step: float = 1.0
    zero: float = 0.0

    @property
    def classes(self) -> int:
        return max(2, int(self.values.shape[1]))

    def __str__(self) -> str:
        forms = ("probabilities", "logits")
        if self.values.shape[1] == 1:
            forms = ("the second class's probability", "the second class's logit")
        return f"its output {self.name[:60]!r} is taken as {forms[self.are_logits]} ({self.why})"

    @staticmethod
    def meaning(
        values: Array, tail: Sequence[str], lone_logit: bool, outputs: int
    ) -> tuple[bool, str]:
        """Whether they are logits, and the reason. `tail` holds the last operators, last first."""
        are_logits, why = _meaning(values, tail, lone_logit)
        if are_logits and not lone_logit and outputs > 1:
            raise BadInput(_MARGINS)  # beside a label, a table model gives probabilities if it can
        return are_logits, why

    def build(self, builder: Builder, x: str, order: Sequence[int]) -> str:
        """The nodes from the raw output to probabilities, in the pool's order of classes."""
        x = builder.reshape(builder.as_float(x), [-1, self.values.shape[1]])
        if (self.step, self.zero) != (1, 0):
            x = builder.by("Mul", builder.by("Sub", x, self.zero), self.step)
        return builder.op("Gather", self.probabilities(builder, x), builder.constant(order), axis=1)

    def probabilities(self, builder: Builder, x: str) -> str:
        """The nodes that make probabilities of `values`."""

        def total(x: str) -> str:
            return builder.by("MatMul", x, np.ones((self.classes, 1)))

        if self.values.shape[1] == 1:
            x = builder.op("Sigmoid", x) if self.are_logits else x
            x = builder.op("Concat", builder.op("Sub", builder.floats(1), x), x, axis=1)
        elif self.are_logits:
            x = builder.op("Softmax", x, axis=1)
        if self.are_logits:
            return x
        # Quantising rounds small probabilities to 0, even all of them: share what is lost.
        x = builder.op("Relu", x)
        lost = builder.op("Relu", builder.op("Sub", builder.floats(1), total(x)))
        x = builder.op("Add", x, builder.by("Mul", lost, 1 / self.classes))
        return builder.op("Div", x, total(x))


def find_outlet(
    form: type[Outlet],
    graph: onnx.GraphProto,
    runs: Sequence[Sequence[Array]],
    batch: int,
    wanted: Wanted,
) -> Outlet:
    """`runs` holds every output for each trial input, which was repeated `batch` times."""
    name, raw = _scores(graph, runs, batch, wanted)
    trace = Trace(graph)
    scale = _scale(trace, name) if raw.dtype.kind != "f" else (1.0, 0.0)
    tail = trace.tail(name)
    if scale is None:  # 8 bits of unknown scale: probabilities would fill their range
        if wanted.meaning is None and "Softmax" not in tail and "Sigmoid" not in tail:
            sums = (raw.astype(np.float64) - np.iinfo(raw.dtype).min).sum(axis=1)
            if raw.shape[1] == 1 or np.abs(sums / 255 - 1).max() > 0.02:
                raise BadInput(f"Its output is {raw.dtype}, of no stated scale. {SETTLE}")
        logits = wanted.meaning == "logits"
        scale = (1.0, 0.0) if logits else (1 / 255, float(np.iinfo(raw.dtype).min))
    values = (raw.astype(np.float64) - scale[1]) * scale[0]
    if not np.isfinite(values).all():
        raise BadInput("It gives NaN or infinite outputs on plain inputs.", "bad_model")
    if wanted.meaning is None:
        are_logits, why = form.meaning(values, tail, wanted.lone_logit, len(graph.output))
    else:
        are_logits, why = wanted.meaning == "logits", "as --output says"
        if not are_logits and (values.min() < -1e-3 or values.shape[1] == 1 < values.max() - 1e-3):
            raise BadInput(
                f"Its outputs run from {values.min():.3g} to {values.max():.3g}, so they are not "
                "probabilities. Give --output logits, or leave the flag out."
            )
    return form(name, helper.np_dtype_to_tensor_dtype(raw.dtype), values, are_logits, why, *scale)


def _scores(
    graph: onnx.GraphProto, runs: Sequence[Sequence[Array]], batch: int, wanted: Wanted
) -> tuple[str, Array]:
    scores = {}
    for value, results in zip(graph.output, zip(*runs, strict=True), strict=True):
        first = results[0]
        if not isinstance(first, np.ndarray) or first.size < batch:
            continue
        is_score = first.dtype.kind == "f" or first.dtype in (np.uint8, np.int8)
        is_vector = sum(side > 1 for side in first.shape[batch > 1 :]) <= 1
        if is_score and is_vector and (batch == 1 or len(first) == batch):
            scores[value.name] = np.stack([r.reshape(batch, -1)[0] for r in results])
    if not scores:
        found = "; ".join(
            f"{value.name} is {getattr(r, 'dtype', 'a list')} of shape {getattr(r, 'shape', '?')}"
            for value, r in zip(graph.output, runs[0], strict=True)
        )
        raise BadInput(
            f"It is no classifier: it must give a score a class, but {found}. "
            "A detector needs a pool of its own: docs/detection.md says how to export one.",
            "bad_model",
        )
    listed = ", ".join(scores)
    if wanted.name is not None:
        if wanted.name not in scores:
            raise BadInput(f"--output-name is {wanted.name!r}, but its scores are in: {listed}.")
        return wanted.name, scores[wanted.name]
    widths = {name: max(2, values.shape[1]) for name, values in scores.items()}
    name = min(scores, key=lambda name: (widths[name] != wanted.classes, -scores[name].shape[1]))
    lone = [other for other, values in scores.items() if values.shape[1] == 1]
    if (wanted.classes is None and len(set(widths.values())) > 1) or (name in lone and lone[1:]):
        raise BadInput(
            f"It has several outputs ({listed}). Give --classes or --output-name to pick the one "
            "that scores every class."
        )
    return name, scores[name]


def _scale(trace: Trace, name: str) -> tuple[float, float] | None:
    """The step and zero point of an 8-bit tensor, if the operator that makes it states them."""
    node = trace.source(name, RESHAPING)
    if node is None or node.op_type not in _SCALE_AT:
        return None
    names = [*node.input[_SCALE_AT[node.op_type] :], "", ""]
    step = trace.constant(names[0])
    zero = trace.constant(names[1]) if names[1] else np.zeros(1)
    if step is None or zero is None or step.size != 1:
        return None
    return float(step.item()), float(zero.item())


def _meaning(values: Array, tail: Sequence[str], lone_logit: bool) -> tuple[bool, str]:
    """The graph tells first, and then the values."""
    last, sums = tail[0] if tail else "", values.sum(axis=1)
    positive = values.min() >= -1e-4
    bounded = positive and values.max() <= 1.001
    if any(operator.endswith("Regressor") for operator in tail):
        raise BadInput(
            "It is a regressor, and only classifiers can be added. If it gives a classifier's "
            f"scores all the same: {SETTLE}"
        )
    if values.shape[1] == 1:
        if last == "Sigmoid":
            return False, "it ends in a sigmoid"
        if lone_logit and not (_BOUNDING & set(tail) or (bounded and _OPAQUE & set(tail))):
            return True, "no sigmoid follows its last layer"
        raise BadInput(f"It gives one score, and covey cannot tell what that is. {SETTLE}")
    if last == "Softmax" and bounded and sums.max() < 1.02 + values.shape[1] / 510:
        return False, "it ends in a softmax"
    if positive and np.abs(sums - 1).max() <= 0.02:
        return False, "they sum to 1"
    if positive and "Softmax" in tail and any(np.allclose(sums, s, 0.02) for s in (100, 255)):
        return False, f"they sum to {sums.mean():.0f} after a softmax"
    if last == "Sigmoid":
        raise BadInput(
            "It ends in a sigmoid for each class, so its outputs do not sum to 1. For several "
            "labels at once, give --task labels. If each input has exactly one class, give "
            "--output probabilities, which scales them to that sum.",
            "bad_model",
        )
    squashed = positive and {"Softmax", "Sigmoid", "HardSigmoid", "Exp"} & set(tail)
    if squashed or any(operator.endswith("Classifier") for operator in tail):
        raise BadInput(_MARGINS)
    return True, "they do not sum to 1"
