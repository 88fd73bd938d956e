"""Finishing a tuned MobileNetV2 with a kernel head, in the same file."""

from dataclasses import replace

import numpy as np
import onnx

from covey_core.arrays import FEATURES, Array
from covey_core.inputs.specs import PictureSpec
from covey_core.pool.samples import Samples, take
from covey_core.pool.scoring import score
from covey_core.runner import Runner
from covey_export.onnx.building import unshaped
from covey_export.onnx.tracing import keep_only, rename, rename_all
from covey_export.training.base import TrainingData
from covey_export.training.heads.head_file import head_file
from covey_selector.heads.kernel import Problem, Regression, fit_all


def with_head(
    model: onnx.ModelProto, spec: PictureSpec, data: TrainingData, training: Array, held: Samples
) -> onnx.ModelProto:
    """The head learns from the `training` rows alone. The network was tuned on those, so it is the
    held-out selection samples that choose the head's settings."""
    keep_only(model.graph, unshaped(FEATURES))
    runner, choosing = Runner(model.SerializeToString()), np.flatnonzero(~held.calibration)
    known, unseen = (
        score(runner, spec, inputs)
        for inputs in (take(data.inputs, training), take(held.inputs, choosing))
    )
    labels = np.concatenate([data.labels[training], held.labels[choosing]])
    is_unseen = np.arange(len(labels)) >= len(known)
    # As one group, they are scored by a head that has seen none of them.
    groups = np.minimum(np.arange(len(labels)), len(known))
    problem = Problem.of_labels(labels, len(data.used), groups, is_unseen)
    fitted = fit_all({"": np.vstack([known, unseen])}, problem)[""]
    own = problem.of(np.flatnonzero(~is_unseen))
    weights = Regression(fitted.head, known).solve(fitted.ridge, own.targets, own.groups)[0]
    head = replace(fitted.head, weights=fitted.gain * weights * own.lifts[0])

    graph = onnx.load_from_string(head_file(head, {})).graph
    rename(graph, graph.input[0].name, f"tuned/{FEATURES}")
    rename_all(model.graph, lambda name: name if name == "input" else f"tuned/{name}")
    model.graph.node.extend(graph.node)
    model.graph.initializer.extend(graph.initializer)
    del model.graph.output[:]
    model.graph.output.extend(graph.output)
    return model
