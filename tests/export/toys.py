"""Tiny pictures and models whose right answers are known, and a way to run the command."""

import json
import subprocess
import sys

import numpy as np
import onnx
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from covey.main import cli
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from covey_core.runner import Runner

COLOURS = ["red", "green", "blue"]


def covey(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def covey_json(*arguments):
    result = covey(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    """The one message of a command that must fail."""
    result = covey(*arguments)
    assert (result.exit_code, result.stdout) == (1, ""), result.output
    return result.stderr


def covey_without(modules, *arguments):
    """Run the command in a process where these modules cannot be imported."""
    code = f"import sys; sys.modules |= dict.fromkeys({modules}); import covey.main as m; m.main()"
    command = [sys.executable, "-c", code, *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def tinted(labels, side=8, seed=0):
    """Noisy pictures, brighter in the channel of their label."""
    labels = np.asarray(labels, int)
    pixels = np.random.default_rng(seed).integers(40, 120, (len(labels), side, side, 3))
    return (pixels + 80 * np.eye(3, dtype=int)[labels][:, None, None]).astype(np.uint8)


def write_folder(root, counts, side=8):
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        label = COLOURS.index(name.lower()) if count else 0
        for index, pixels in enumerate(tinted([label] * count, 4, seed=label)):
            Image.fromarray(pixels).resize((side, side)).save(root / name / f"{index}.png")
    return root


def linear_model(
    path,
    weights=None,
    *,
    shape=("n", 3, 8, 8),
    pool_axes=(2, 3),
    element=TensorProto.FLOAT,
    bias=0.0,
    last="Identity",
    reshape=(-1, 3),
    opset=13,
    metadata=None,
    **saving,
):
    """Each channel's mean, times `weights`. By default it names a picture's strongest channel."""
    weights = np.asarray(4 * np.eye(3) if weights is None else weights, np.float32)
    constants = {"w": weights, "b": np.float32(bias), "shape": np.array(reshape, np.int64)}
    axes = {"axes": pool_axes} if opset < 18 else {}
    if not axes:
        constants["axes"] = np.array(pool_axes, np.int64)
    nodes = [
        helper.make_node("Cast", ["input"], ["x"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["x"] if axes else ["x", "axes"], ["mean"], **axes),
        helper.make_node("Reshape", ["mean", "shape"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["logits"]),
        helper.make_node(last, ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("input", element, shape)],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None] * len(reshape))],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    helper.set_model_props(
        model, {"classes": json.dumps(COLOURS)} if metadata is None else metadata
    )
    onnx.save(model, path, **saving)
    return path


def softmax(logits):
    values = np.exp(logits - logits.max(axis=1, keepdims=True))
    return values / values.sum(axis=1, keepdims=True)


def answers(folder, pixels, index=-1):
    pool = Pool.open(folder)
    member = pool.members[index]
    return score(Runner(pool.model_path(member), threads=1), member.input, pixels)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
