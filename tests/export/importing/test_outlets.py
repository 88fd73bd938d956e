"""Whatever a model ends in, its member gives the probabilities that the model meant."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from covey_core.pool import Pool
from tests.export.toys import answers, covey_json, linear_model, refusal, softmax, tinted

PIXELS = tinted([0, 1, 2, 1, 0])
FED = (PIXELS.transpose(0, 3, 1, 2) / 255).astype(np.float32)
MEANS = FED.mean(axis=(2, 3))
WEIGHTS = {"Softmax": 12 * np.eye(3) - 4, "Sigmoid": [[12], [-12], [0]]}


def expected(last):
    logits = MEANS @ WEIGHTS[last]
    return softmax(logits if last == "Softmax" else np.hstack([0 * logits, logits]))


def edited(path, *steps, element=TensorProto.FLOAT):
    """Append operators, each given as its name, its constant inputs and its attributes."""
    model = onnx.load(path)
    x = model.graph.output[0].name
    for number, (operator, constants, attributes) in enumerate(steps):
        names = [f"c{number}.{index}" for index in range(len(constants))]
        model.graph.initializer.extend(map(numpy_helper.from_array, constants, names))
        model.graph.node.append(helper.make_node(operator, [x, *names], [x + "'"], **attributes))
        x += "'"
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(x, element, None))
    onnx.save(model, path)
    return path


def quantised(path, form, activations=QuantType.QUInt8):
    class Reader:
        feeds = iter([{"input": FED}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        path, path, Reader(), quant_format=form, activation_type=activations, reduce_range=True
    )
    return path


@pytest.mark.parametrize("form", QuantFormat)
@pytest.mark.parametrize("last", WEIGHTS)
@pytest.mark.parametrize("squashed", [True, False])
@pytest.mark.parametrize("integer", [None, QuantType.QUInt8, QuantType.QInt8])
def test_a_quantised_tail_is_seen(tmp_path, form, last, squashed, integer):
    path = tmp_path / "m.onnx"
    linear_model(path, WEIGHTS[last], last=last if squashed else "Identity", metadata={})
    model = onnx.load(quantised(path, form, integer or QuantType.QUInt8))
    if integer:  # without its last DequantizeLinear, as converters from TFLite leave it
        while model.graph.node.pop().op_type != "DequantizeLinear":
            pass
        output = helper.make_tensor_value_info(
            model.graph.node[-1].output[0], integer.tensor_type, None
        )
        model.graph.output[0].CopyFrom(output)
        onnx.save(model, path)
    (note,) = covey_json("pool", "add", tmp_path / "pool", path)["notes"]
    assert ("probabilit" if squashed else "logit") in note
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(expected(last), abs=0.04)
    features = Pool.open(tmp_path / "pool").runner(Pool.open(tmp_path / "pool").members[0])
    assert features.outputs(PIXELS)["features"] == pytest.approx(MEANS, abs=0.01)


def test_probabilities_that_all_round_to_nothing_are_even(tmp_path):
    path = linear_model(tmp_path / "m.onnx", np.zeros((3, 1000)), last="Softmax", metadata={})
    step = [np.float32(1 / 256), np.uint8(0)]
    edited(path, ("QuantizeLinear", step, {}), element=TensorProto.UINT8)
    covey_json("pool", "add", tmp_path / "pool", path)
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(np.full((5, 1000), 0.001))


@pytest.mark.parametrize(("scale", "element"), [(255, TensorProto.UINT8), (100, TensorProto.FLOAT)])
def test_scaled_probabilities_are_scaled_back(tmp_path, scale, element):
    path = linear_model(tmp_path / "m.onnx", WEIGHTS["Softmax"], last="Softmax")
    edited(path, ("Mul", [np.float32(scale)], {}), ("Cast", [], {"to": element}), element=element)
    covey_json("pool", "add", tmp_path / "pool", path)
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(expected("Softmax"), abs=0.01)


def test_a_zipmap_names_the_classes(tmp_path):
    model = onnx.load(linear_model(tmp_path / "m.onnx", WEIGHTS["Softmax"], last="Softmax"))
    del model.metadata_props[:]
    zipmap = helper.make_node(
        "ZipMap", ["probabilities"], ["loss"], domain="ai.onnx.ml", classlabels_strings=list("rgb")
    )
    score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.STRING, score))
    model.graph.node.append(zipmap)
    model.graph.output[0].CopyFrom(helper.make_value_info("loss", maps))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, tmp_path / "m.onnx")
    assert covey_json("pool", "add", tmp_path / "p", tmp_path / "m.onnx")["classes"] == list("rgb")
    assert answers(tmp_path / "p", PIXELS) == pytest.approx(expected("Softmax"), abs=1e-5)


def test_a_tail_that_could_be_either_needs_the_flag(tmp_path):
    path = linear_model(tmp_path / "m.onnx", WEIGHTS["Sigmoid"], last="Sigmoid", metadata={})
    edited(path, ("Mul", [np.float32(1)], {}))
    assert "--output" in refusal("pool", "add", tmp_path / "pool", path)
    report = covey_json("pool", "add", tmp_path / "pool", path, "--output", "probabilities")
    assert "as --output says" in report["notes"][0]
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(expected("Sigmoid"), abs=1e-5)


def test_the_flag_overrides_the_graph_unless_the_values_forbid_it(tmp_path):
    path = linear_model(tmp_path / "m.onnx", WEIGHTS["Softmax"], last="Softmax")
    covey_json("pool", "add", tmp_path / "pool", path, "--output", "logits")
    twice = softmax(expected("Softmax"))
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(twice, abs=1e-5)
    path = linear_model(tmp_path / "logits.onnx", WEIGHTS["Softmax"])
    assert "not probabilities" in refusal(
        "pool", "add", tmp_path / "pool", path, "--output", "probabilities"
    )


def test_a_dynamically_quantised_model_answers_alike_in_any_batch(tmp_path):
    path = linear_model(tmp_path / "m.onnx", WEIGHTS["Softmax"], last="Softmax")
    quantization.quantize_dynamic(path, path, reduce_range=True)
    original = onnxruntime.InferenceSession(path)
    fed = FED * np.float32([1, 1, 1, 0.2, 0.2])[:, None, None, None]
    pixels = np.rint(255 * fed).astype(np.uint8).transpose(0, 2, 3, 1)
    fed = (pixels.transpose(0, 3, 1, 2) * np.float32(1 / 255)).astype(np.float32)
    alone = np.concatenate([original.run(None, {"input": one[None]})[0] for one in fed])
    assert np.abs(original.run(None, {"input": fed})[0] - alone).max() > 1e-3
    covey_json("pool", "add", tmp_path / "pool", path)
    assert answers(tmp_path / "pool", pixels) == pytest.approx(alone, abs=1e-5)
    (member,) = Pool.open(tmp_path / "pool").members
    assert member.one_at_a_time and member.extras[0].shape == (3,)


def test_the_shared_quantised_sigmoid(tmp_path, shared_data):
    covey_json("pool", "add", tmp_path / "p", shared_data / "faults" / "quantised_sigmoid.onnx")
    black = np.zeros((1, 32, 32, 3), np.uint8)
    assert answers(tmp_path / "p", black)[0, 0] == pytest.approx(0.996, abs=1e-3)
