"""A member's `features` are what its last layer reads, however the model is built or run."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from covey_core.pool import Pool
from covey_export.onnx.from_torch import export
from tests.export.toys import covey_json, linear_model, tinted

PIXELS = tinted([0, 1, 2, 1, 0], side=32)
FED = (PIXELS.transpose(0, 3, 1, 2) / 255).astype(np.float32)


class Tokens(nn.Module):
    def forward(self, x):
        return x.flatten(2).transpose(1, 2)


class Mean(nn.Module):
    def forward(self, x):
        return x.mean(1)


def features(folder, pixels=PIXELS):
    pool = Pool.open(folder)
    return pool.runner(pool.members[-1]).outputs(pixels).get("features")


@pytest.mark.parametrize(
    ("head", "pooled"),
    [
        ([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)], lambda x: x.mean((2, 3))),
        ([nn.Conv2d(8, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()], lambda x: x.mean((2, 3))),
        ([Tokens(), nn.Linear(8, 3), Mean()], lambda x: x.mean((2, 3))),
        ([nn.Flatten(), nn.Linear(8192, 3)], lambda x: x.reshape(5, 4096, 2).mean(2)),
    ],
    ids=["linear", "convolution", "tokens", "long"],
)
def test_features_are_the_last_layers_input_pooled(tmp_path, head, pooled):
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 8, 1), nn.SiLU())
    (tmp_path / "m.onnx").write_bytes(export(nn.Sequential(body, *head), FED, "features"))
    covey_json("pool", "add", tmp_path / "pool", tmp_path / "m.onnx")
    expected = pooled(body(torch.from_numpy(FED))).detach().numpy()
    assert features(tmp_path / "pool") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("form", "loops"),
    [
        ({"shape": (1, 3, 32, 32), "pool_axes": (0, 2, 3)}, True),
        ({"shape": (4, 3, 32, 32), "reshape": (4, 3), "last": "Softmax"}, False),
    ],
)
def test_a_model_that_is_tied_to_its_batch_gives_them_too(tmp_path, form, loops):
    covey_json("pool", "add", tmp_path / "a", linear_model(tmp_path / "m.onnx", **form))
    member = next(tmp_path.glob("a/members/*"))
    assert any(node.op_type == "Scan" for node in onnx.load(member).graph.node) == loops
    covey_json("pool", "add", tmp_path / "b", member)
    for pool in "ab":
        assert features(tmp_path / pool) == pytest.approx(FED.mean(axis=(2, 3)), abs=1e-5)


def test_a_model_of_one_layer_has_none(tmp_path):
    (tmp_path / "m.onnx").write_bytes(export(nn.Sequential(nn.Flatten(), nn.Linear(3072, 3)), FED))
    covey_json("pool", "add", tmp_path / "pool", tmp_path / "m.onnx")
    assert features(tmp_path / "pool") is None
