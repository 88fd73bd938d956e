"""`covey pool upgrade` adds features, and changes nothing else that a user can see."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes
from tests.export.toys import COLOURS, covey_json, files_in, linear_model, tinted

LABELS = np.arange(30) % 3
PIXELS = tinted(LABELS)


def old_member(path, weighted):
    """As covey 0.1 wrapped a model for BGR: it reordered the pixels, and then cast them."""
    model = onnx.load(linear_model(path, np.eye(3)[::-1] / 50, last="Softmax"))
    graph = model.graph
    graph.initializer.append(helper.make_tensor("order", TensorProto.INT64, [3], [2, 1, 0]))
    graph.node.insert(0, helper.make_node("Gather", ["planes", "order"], ["input"], axis=1))
    graph.node.insert(0, helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2]))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.UINT8, None))
    if not weighted:
        next(n for n in graph.node if n.op_type == "Add").input[0] = "flat"
    return model.SerializeToString()


def test_members_gain_features_and_keep_their_names_answers_and_split(tmp_path):
    folder = tmp_path / "pool"
    with new_pool(folder, Classes(tuple(COLOURS))) as editor:
        editor.set_samples(Samples.split(PIXELS, LABELS, seed=5))
        for name, weighted in (("first", True), ("bare", False)):
            editor.add_member(name, old_member(tmp_path / "m", weighted), PictureSpec(8, 8))
    old = Pool.open(folder)
    answers = old.both_splits().outputs
    report = covey_json("pool", "upgrade", folder)
    new = Pool.open(folder)
    new.verify()
    assert new.names == old.names and new.manifest.samples == old.manifest.samples
    assert new.both_splits().outputs == pytest.approx(answers, abs=1e-6)
    expected = PIXELS.mean(axis=(1, 2))[:, ::-1]
    assert new.features(new.members[0]).values == pytest.approx(expected, rel=1e-3)
    assert new.features(new.members[1]) is None and "bare gives no" in report["warnings"][0]
    for member in new.members:
        graph = onnx.load(new.model_path(member)).graph
        assert [node.op_type for node in graph.node if "pixels" in node.input] == ["Cast"]

    before = files_in(folder)
    assert covey_json("pool", "upgrade", folder)["upgraded"] == []
    assert files_in(folder) == before
