"""`covey pool add`: an imported member answers as its model does when fed by hand."""

import json
import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from torchvision.models import MobileNetV2

from covey_core.class_names import places_in
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_export.importing.class_lists import read_class_file
from tests.export.toys import (
    COLOURS,
    answers,
    covey_json,
    covey_without,
    files_in,
    linear_model,
    refusal,
    softmax,
    tinted,
    write_folder,
)

PIXELS = tinted([0, 1, 2, 1, 0])
MEANS = PIXELS.mean(axis=(1, 2)) / 255
EXPECTED = softmax(4 * MEANS)
SIDE_FILE = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


@pytest.fixture
def pool(tmp_path):
    return tmp_path / "pool"


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"last": "Softmax"},
        {"last": "LogSoftmax"},
        {"shape": ("n", 8, 8, 3), "pool_axes": (1, 2)},
        {"shape": (1, 3, 8, 8)},
        {"shape": (1, 3, 8, 8), "reshape": (1, -1)},
        {"shape": (1, 3, 8, 8), "reshape": (3,)},
        {"shape": (4, 3, 8, 8), "reshape": (4, 3)},
        {"shape": ("n", 3, 8, 8), "reshape": (1, 3)},
        {"shape": (1, 3, 8, 8), "pool_axes": (0, 2, 3)},
        {"shape": (1, 8, 8, 3), "pool_axes": (0, 1, 2), "last": "Softmax"},
        {"shape": ("n", "c", 8, 8)},
        {"reshape": (-1, 1, 3)},
        {"element": TensorProto.FLOAT16},
        {"element": TensorProto.DOUBLE},
        {"opset": 9},
        {"opset": 21},
        SIDE_FILE,
    ],
    ids=str,
)
def test_every_form_of_a_model_becomes_the_same_portable_member(tmp_path, pool, form):
    covey_json("pool", "add", pool, linear_model(tmp_path / "m.onnx", **form))
    (tmp_path / "weights.bin").unlink(missing_ok=True)
    tolerance = 1e-3 if "element" in form else 1e-5
    assert answers(pool, PIXELS) == pytest.approx(EXPECTED, abs=tolerance)
    assert answers(pool, PIXELS[:1]) == pytest.approx(EXPECTED[:1], abs=tolerance)
    member = onnx.load(next(pool.glob("members/*")))
    onnx.checker.check_model(member)
    assert member.ir_version == 8
    readers = [node for node in member.graph.node if member.graph.input[0].name in node.input]
    assert [node.op_type for node in readers] == ["Cast"]  # as TensorRT requires of uint8
    assert [output.name for output in member.graph.output][1:] == ["features"]
    assert 13 <= member.opset_import[0].version <= 17


@pytest.mark.parametrize(
    ("options", "fed"),
    [
        ("--mean 0.1,0.2,0.3 --std 0.5,0.6,0.7", (MEANS - [0.1, 0.2, 0.3]) / [0.5, 0.6, 0.7]),
        ("--pixel-range -1..1", 2 * MEANS - 1),
        ("--pixel-range 0..255", 255 * MEANS),
        ("--channel-order BGR", MEANS[:, ::-1]),
        ("--preset keras", 255 * MEANS),
        ("--preset keras-tf", 2 * MEANS - 1),
        ("--preset keras-caffe", 255 * MEANS[:, ::-1] - [103.939, 116.779, 123.68]),
        ("--preset ultralytics", MEANS),
        ("--preset timm --resize stretch", (MEANS - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_and_presets_set_what_the_model_is_fed(tmp_path, pool, options, fed):
    weights = np.eye(3) / np.abs(fed).max()
    covey_json("pool", "add", pool, linear_model(tmp_path / "m.onnx", weights), *options.split())
    assert answers(pool, PIXELS) == pytest.approx(softmax(fed @ weights), abs=1e-5)


def test_a_uint8_model_gets_the_pixels_themselves(tmp_path, pool):
    model = linear_model(tmp_path / "m.onnx", 4 * np.eye(3) / 255, element=TensorProto.UINT8)
    assert "uint8" in refusal("pool", "add", pool, model, "--mean", "0.5")
    covey_json("pool", "add", pool, model)
    assert answers(pool, PIXELS) == pytest.approx(EXPECTED, abs=1e-5)


@pytest.mark.parametrize(("shape", "axes"), [(("n", 1, 8, 8), (2, 3)), ((1, 8, 8), (0, 1, 2))])
def test_a_grey_model_gets_one_channel(tmp_path, pool, shape, axes):
    weights = np.array([[1.0, 5, -2]])
    model = linear_model(tmp_path / "m.onnx", weights, shape=shape, pool_axes=axes, reshape=(-1, 1))
    covey_json("pool", "add", pool, model)
    expected = softmax(MEANS[:, :1] @ weights)
    assert answers(pool, PIXELS[..., 0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
def test_one_output_means_two_classes(tmp_path, pool, last):
    model = linear_model(tmp_path / "m.onnx", [[1], [0], [0]], last=last, metadata={"names": "a,b"})
    covey_json("pool", "add", pool, model)
    second = 1 / (1 + np.exp(-MEANS[:, 0]))
    assert answers(pool, PIXELS) == pytest.approx(np.stack([1 - second, second], 1), abs=1e-5)


def test_members_of_different_sizes_share_a_pool_and_a_newcomer_is_scored(tmp_path, pool):
    covey_json("pool", "add", pool, linear_model(tmp_path / "small.onnx"))
    covey_json("pool", "score", pool, write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 3)))
    free = linear_model(tmp_path / "free.onnx", shape=("n", 3, "h", "w"))
    assert "--size" in refusal("pool", "add", pool, free)
    report = covey_json("pool", "add", pool, free, "--size", "20x30", "--preset", "torchvision")
    assert [member["accuracy"] for member in report["members"]] == [1, 1]
    assert Pool.open(pool).members[1].input == PictureSpec(20, 30, 3, "crop", 0.875)


def test_outputs_are_aligned_to_the_pools_classes_by_name(tmp_path, pool):
    covey_json("pool", "add", pool, linear_model(tmp_path / "first.onnx"))
    (tmp_path / "names.txt").write_bytes("\ufeffGreen \r\nBLUE\r\n\r\nred".encode())
    model = linear_model(tmp_path / "m.onnx", 4 * np.eye(3)[:, [1, 2, 0]])
    covey_json("pool", "add", pool, model, "--classes", tmp_path / "names.txt")
    assert answers(pool, PIXELS) == pytest.approx(EXPECTED, abs=1e-5)


def test_a_model_without_names_is_numbered_or_takes_the_pools_order(tmp_path, pool):
    bare = linear_model(tmp_path / "bare.onnx", metadata={})
    report = covey_json("pool", "add", tmp_path / "numbered", bare)
    assert report["classes"] == ["0", "1", "2"]
    folder = write_folder(tmp_path / "d", {"red": 1})
    assert "--classes" in refusal("pool", "score", tmp_path / "numbered", folder)
    covey_json("pool", "add", pool, linear_model(tmp_path / "named.onnx"))
    assert "pool's order" in covey_json("pool", "add", pool, bare)["warnings"][0]
    assert answers(pool, PIXELS) == pytest.approx(EXPECTED, abs=1e-5)


def test_repeated_names_stay_separate_classes_and_synonyms_match(tmp_path):
    (tmp_path / "names").write_text("crane\nn01440764 tench, Tinca tinca\ncrane\ncrane (2)")
    classes = read_class_file(tmp_path / "names")
    assert classes == ["crane", "n01440764 tench, Tinca tinca", "crane (3)", "crane (2)"]
    assert places_in(["Tench", "n01440764", "tinca_tinca", "crane"], classes) == [1, 1, 1, 0]


def test_one_model_under_two_names_is_two_members_and_a_warning(tmp_path, pool):
    model = linear_model(tmp_path / "m.onnx")
    covey_json("pool", "add", pool, model, "--name", "a")
    assert "already has a member named a" in refusal("pool", "add", pool, model, "--name", "a")
    unscored = covey_json("pool", "add", pool, model, "--name", "b")
    scored = covey_json("pool", "score", pool, write_folder(tmp_path / "d", {"red": 3}))
    for report in (unscored, scored, covey_json("select", pool)):
        assert report["warnings"][-1].startswith("a and b are duplicates")


def test_a_member_of_one_pool_can_join_another(tmp_path, pool):
    covey_json("pool", "add", tmp_path / "other", linear_model(tmp_path / "m.onnx"))
    report = covey_json("pool", "add", pool, next((tmp_path / "other").glob("members/*")))
    assert report["classes"] == COLOURS
    assert answers(pool, PIXELS) == pytest.approx(EXPECTED, abs=1e-5)


def with_second_input(path):
    model = onnx.load(linear_model(path))
    model.graph.input.append(helper.make_tensor_value_info("mask", TensorProto.FLOAT, [1]))
    onnx.save(model, path)


def without_side_file(path):
    linear_model(path, **SIDE_FILE)
    (path.parent / "weights.bin").unlink()


MISFITS = {
    "gives 4 classes; the pool has 3": lambda p: linear_model(p, np.eye(3, 4), metadata={}),
    "its metadata names 3": lambda p: linear_model(p, np.eye(3, 4)),
    "'pink'": lambda p: linear_model(p, metadata={"classes": "red,green,pink"}),
    "no output named 'blue'": lambda p: linear_model(p, metadata={"classes": "red,Red,green"}),
    "NaN": lambda p: linear_model(p, bias=np.nan),
    "sigmoid": lambda p: linear_model(p, last="Sigmoid"),
    "no classifier": lambda p: linear_model(p, pool_axes=(2,)),
    "of shape ?×5×8×8": lambda p: linear_model(p, shape=("n", 5, 8, 8)),
    "int64": lambda p: linear_model(p, element=TensorProto.INT64),
    "the limit is 2048": lambda p: linear_model(p, shape=(1, 3, 50_000, 50_000)),
    "cannot load": lambda p: linear_model(p, last="NoSuchOperator"),
    "takes one": with_second_input,
    "weights.bin": without_side_file,
    "not an ONNX model": lambda p: p.write_text("<html>Not found</html>"),
    "cut short": lambda p: p.write_bytes(b""),
    "No such file": lambda p: None,
    "not a state dict of torchvision's": lambda p: torch.save({"fc.weight": torch.ones(2, 2)}, p),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_a_misfit_is_refused_with_its_cause_and_changes_nothing(tmp_path, pool, cause):
    first, good = (linear_model(tmp_path / f"{n}.onnx") for n in ("first", "good"))
    MISFITS[cause](tmp_path / "bad.onnx")
    assert cause in refusal("pool", "add", pool, first, tmp_path / "bad.onnx")
    assert not pool.exists()
    covey_json("pool", "add", pool, first)
    before = files_in(pool)
    message = refusal("pool", "add", pool, good, tmp_path / "bad.onnx")
    assert "bad.onnx" in message and message.count("\n") == 1
    assert files_in(pool) == before


@pytest.mark.parametrize(
    "options",
    [
        "--mean 1,2",
        "--mean 124,116,104",
        "--std 0",
        "--std nan",
        "--size 0",
        "--size 9",
        "--size x",
    ],
)
def test_a_bad_option_is_named(tmp_path, pool, options):
    model = linear_model(tmp_path / "m.onnx")
    assert options.split()[0] in refusal("pool", "add", pool, model, *options.split())


def test_a_state_dict_answers_as_it_does_in_torch(tmp_path, pool):
    torch.manual_seed(0)
    network, pixels = MobileNetV2(3, width_mult=0.35), tinted([0, 1, 2] * 4, side=64)
    batch = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    torch.optim.swa_utils.update_bn([batch], network)
    weights = {f"module.{key}": value for key, value in network.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "net.pth")
    covey_json("pool", "add", pool, tmp_path / "net.pth", "--size", 64)
    expected = network.eval()(batch).softmax(dim=1).detach().numpy()
    assert np.ptp(expected, axis=0).min() > 0.01
    assert answers(pool, pixels) == pytest.approx(expected, abs=1e-4)


def test_a_pickle_is_never_run(tmp_path, pool):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "bare.pt").write_bytes(pickle.dumps(MakesAFile()))
    torch.save(MakesAFile(), tmp_path / "zipped.pt")
    for name in ("bare.pt", "zipped.pt"):
        assert "never unpickles" in refusal("pool", "add", pool, tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_adding_an_onnx_file_needs_no_torch(tmp_path, pool):
    model = linear_model(tmp_path / "m.onnx", metadata={"labels": json.dumps(COLOURS)})
    assert covey_without(["torch"], "pool", "add", pool, model)["added"] == ["m"]


def test_a_forgotten_pool_and_names_in_place_of_a_file_are_explained(tmp_path):
    (model := tmp_path / "a.onnx").touch()
    assert "Name the pool first" in refusal("pool", "add", model, model)
    assert "takes a file" in refusal("pool", "add", tmp_path / "p", model, "--classes", "a,b")
