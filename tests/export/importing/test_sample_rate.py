import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from covey_core.inputs.specs import SoundSpec
from covey_core.pool import Pool
from tests.export.toys import covey_json, refusal
from tests.parts import onnx_bytes


@pytest.fixture
def add(tmp_path):
    """The command for a model that takes 4,800 samples, with this metadata."""

    def command(**metadata):
        nodes = [helper.make_node("MatMul", ["wave", "w"], ["logits"])]
        weights = np.random.default_rng(0).normal(size=(4800, 2))
        data = onnx_bytes(nodes, ("wave", TensorProto.FLOAT, [1, 4800]), ["logits"], w=weights)
        model = onnx.load_from_string(data)
        helper.set_model_props(model, {"classes": "low,high"} | metadata)
        onnx.save(model, tmp_path / "m.onnx")
        return "pool", "add", tmp_path / "pool", tmp_path / "m.onnx"

    return command


def test_a_model_that_states_no_rate_takes_the_flags(add, tmp_path):
    assert "--sample-rate HZ" in refusal(*add())
    assert "as --sample-rate says" in covey_json(*add(), "--sample-rate", 48_000)["notes"][0]
    assert Pool.open(tmp_path / "pool").input == SoundSpec(48_000, 4800)


def test_an_assumed_rate_is_said_to_be(add):
    assert "assumed; --sample-rate sets" in covey_json(*add(), "--input", "sound")["notes"][0]


def test_the_flag_cannot_contradict_the_model_or_the_input(add):
    assert "declares a rate of 8000" in refusal(*add(sample_rate="8000"), "--sample-rate", 48_000)
    assert "is for sounds" in refusal(*add(), "--sample-rate", 8000, "--input", "table")


def test_a_waveform_without_a_batch_is_refused_by_its_shape(tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["wave"], ["mean"]),
        helper.make_node("Mul", ["mean", "w"], ["logits"]),
    ]
    data = onnx_bytes(nodes, ("wave", TensorProto.FLOAT, ["n"]), ["logits"], w=np.ones((1, 2)))
    (tmp_path / "m.onnx").write_bytes(data)
    said = refusal("pool", "add", tmp_path / "pool", tmp_path / "m.onnx", "--input", "sound")
    assert "needs a batch of sounds" in said
