"""The int8 method that each architecture gets, and the warning when a copy loses accuracy."""

import numpy as np
import onnx
import pytest

from covey_core.pool import Pool
from covey_core.runner import Runner
from covey_export.onnx import int8
from covey_export.onnx.int8 import to_int8
from tests.export.backbones import convolution, transformer
from tests.export.toys import COLOURS, covey, covey_json, linear_model, tinted, write_folder

BATCH = np.random.default_rng(0).normal(size=(8, 3, 16, 16)).astype("f4")


def operators(data):
    return [node.op_type for node in onnx.load_from_string(data).graph.node]


def error_of(path, data):
    before, after = (Runner(model).run(BATCH, 1) for model in (path, data))
    return np.linalg.norm(after - before) / np.linalg.norm(before)


def test_a_convolutional_network_gets_fixed_ranges_and_runs_in_batches(tmp_path):
    path = convolution(tmp_path / "m.onnx")
    data = to_int8(path, "m", BATCH, {})
    assert "QuantizeLinear" in operators(data) and not Runner(data).one_at_a_time
    assert error_of(path, data) < 0.05


def test_a_layer_with_huge_activations_stays_in_float(tmp_path, monkeypatch):
    even, uneven = transformer(tmp_path / "a.onnx"), transformer(tmp_path / "b.onnx", outlier=500)
    copies = [to_int8(path, "m", BATCH, {}) for path in (even, uneven)]
    assert [operators(data).count("MatMulInteger") for data in copies] == [3, 2]
    assert error_of(uneven, copies[1]) < 0.1
    monkeypatch.setattr(int8, "_MOST_LAYER_ERROR", np.inf)
    assert error_of(uneven, to_int8(uneven, "m", BATCH, {})) > 0.5


def test_an_imported_transformer_is_quantised_dynamically_and_ignores_its_batch(tmp_path):
    pool, model = tmp_path / "pool", transformer(tmp_path / "vit.onnx", classifies=True)
    (tmp_path / "classes.txt").write_text("\n".join(COLOURS))
    covey_json("pool", "add", pool, model, "--classes", tmp_path / "classes.txt")
    covey_json("pool", "score", pool, write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 4)))
    covey_json("pool", "quantize", pool)
    pool, pixels = Pool.open(pool), tinted([0, 1, 2], 16)
    assert "DynamicQuantizeLinear" in operators(pool.model_path(pool.members[1]).read_bytes())
    original, copy = (pool.runner(member) for member in pool.members)
    assert np.array_equal(copy.run(pixels)[:1], copy.run(pixels[:1]))
    assert copy.run(pixels) == pytest.approx(original.run(pixels), abs=0.05)


@pytest.mark.parametrize(("offset", "warned"), [(0, False), (3000, True)])
def test_a_copy_that_loses_more_than_a_point_is_warned_of(tmp_path, offset, warned):
    pool = tmp_path / "pool"
    weights = 4 * np.eye(3) + np.array([offset, 0, 0])[:, None]  # rounding drowns the diagonal
    covey_json("pool", "add", pool, linear_model(tmp_path / "m.onnx", weights))
    covey_json("pool", "score", pool, write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 4)))
    assert ("Warning: m-int8 loses" in covey("pool", "quantize", pool).stderr) == warned
