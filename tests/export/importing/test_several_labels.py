"""Adding models of sounds, and models that give several labels at once."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from covey_core.errors import BadInput
from covey_core.inputs.specs import SoundSpec
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from covey_export.importing.adding import add_models
from covey_export.importing.intake import Request
from tests.parts import onnx_bytes
from tests.sounds import tone, wav

PIXELS = np.array([(255, 0, 255), (0, 0, 0)], np.uint8).reshape(2, 1, 1, 3)


def colours(path, last):
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["logits"]),
        helper.make_node(last, ["logits"], ["y"]),
    ]
    source = ("x", TensorProto.FLOAT, ["n", 3, 1, 1])
    path.write_bytes(onnx_bytes(nodes, source, ["y"], w=8 * np.eye(3), b=np.full(3, -4)))
    return [path]


def test_sigmoids_and_logits_give_the_same_labels_in_the_pools_order(tmp_path):
    folder, names = tmp_path / "pool", ["red", "green", "blue"]
    with pytest.raises(BadInput, match="--task labels"):
        add_models(folder, colours(tmp_path / "a.onnx", "Sigmoid"), Request())
    add_models(folder, [tmp_path / "a.onnx"], Request(task="labels", classes=names))
    swapped = Request(classes=["green", "red", "blue"])
    add_models(folder, colours(tmp_path / "b.onnx", "Identity"), swapped)
    with pytest.raises(BadInput, match="softmax"):
        add_models(folder, colours(tmp_path / "c.onnx", "Softmax"), Request())
    pool = Pool.open(folder)
    first, second = (pool.runner(member).run(PIXELS) for member in pool.members)
    np.testing.assert_allclose(first, [[0.982, 0.018, 0.982], [0.018] * 3], atol=1e-3)
    np.testing.assert_allclose(second, first[:, [1, 0, 2]], atol=1e-5)
    assert pool.task["kind"] == "labels"


@pytest.mark.parametrize("batch", ["n", 1])
def test_a_model_of_log_mel_patches(tmp_path, batch):
    nodes = [
        helper.make_node("ReduceMean", ["patch"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["mean", "w"], ["logits"]),
    ]
    w = np.zeros((64, 2))
    w[:8, 0] = w[36:44, 1] = 1
    source = ("patch", TensorProto.FLOAT, [batch, 96, 64])
    (tmp_path / "m.onnx").write_bytes(onnx_bytes(nodes, source, ["logits"], w=w))
    add_models(tmp_path / "pool", [tmp_path / "m.onnx"], Request(input="sound"))
    pool = Pool.open(tmp_path / "pool")
    assert pool.input == SoundSpec(16_000, 15_600)
    found = score(pool.runner(pool.members[0]), pool.input, [wav(tone(300, 3)), wav(tone(2500))])
    assert found.argmax(axis=1).tolist() == [0, 1]
