import io

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from covey_core.arrays import MAIN
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.picture.fitting import fit, geometry_of
from covey_core.inputs.specs import PictureSpec
from covey_core.link.protocol import deviation
from covey_core.pool import Pool
from covey_export.importing.intake import Request
from covey_tasks import task_of
from covey_tasks.voting import Options, Vote
from harness.detectors import NAMES, coco_folder, detector, pool_of, scene
from harness.fleet import covey

PATCHES = {"red": (20, 30, 100, 110), "blue": (160, 10, 300, 90)}
FAMILIES = {"yolov5": "v5", "yolov8": "v8", "yolov10": "v10", "yolox": "YOLOX", "detr": "DETR"}


def answer(folder, picture):
    pool = Pool.open(folder)
    task, votes = task_of(pool.task), []
    for index, member in enumerate(pool.members):
        (fed,) = kind_of(member.input).open(picture, [member.input], 10**8).prepare()
        outputs = pool.runner(member, 1).outputs(fed.tensor[None])
        votes.append(Vote(index, {name: rows[0] for name, rows in outputs.items()}, fed.geometry))
    found = task.voting.combine(
        votes, task.voting.calibrate(pool, range(len(votes)), 0), Options()
    )["boxes"]
    assert len({box["label"] for box in found}) == len(found)
    return {box["label"]: box for box in found}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_recognised_and_answers_in_the_pictures_pixels(tmp_path, family):
    added = pool_of(tmp_path / "pool", one=detector(family, 160))
    assert FAMILIES[family] in added.notes[0] and not added.warnings
    wide = scene((320, 120), PATCHES)
    turned, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = 6
    Image.open(io.BytesIO(wide)).rotate(90, expand=True).save(turned, "PNG", exif=exif)
    for picture in (wide, turned.getvalue()):
        found = answer(tmp_path / "pool", picture)
        assert found.keys() == PATCHES.keys()
        for name, corners in PATCHES.items():
            assert found[name]["box"] == pytest.approx(corners, abs=1.1)
            assert found[name]["confidence"] == pytest.approx(0.9, abs=0.03)


def test_classes_match_by_name_and_a_member_is_not_asked_about_those_it_lacks(tmp_path):
    few = detector("yolox", 96, ["Blue", "pink"])
    added = pool_of(tmp_path / "pool", every=detector("yolov8"), few=few)
    assert "also finds pink" in added.warnings[0]
    found = answer(tmp_path / "pool", scene((320, 120), PATCHES))
    assert {name: box["voters"] for name, box in found.items()} == {
        "red": ["every"],
        "blue": ["every", "few"],
    }
    assert found["red"]["confidence"] == pytest.approx(0.9)


def test_a_layout_that_two_families_have_needs_a_preset(tmp_path):
    model = onnx.load_from_string(detector("yolov8"))
    model.graph.node.append(helper.make_node("Transpose", ["output0"], ["tall"], perm=[0, 2, 1]))
    model.graph.output[0].name = "tall"
    with pytest.raises(BadInput, match=r"84×7, which does not tell .* --preset .*yolov8 or yolox"):
        pool_of(tmp_path / "pool", tall=model.SerializeToString())
    pool_of(tmp_path / "pool", Request(preset="yolo11"), tall=model.SerializeToString())
    assert answer(tmp_path / "pool", scene((320, 120), PATCHES)).keys() == PATCHES.keys()


@pytest.mark.parametrize("layout", ["yolov8", "yolov10"])
def test_yolo26_may_be_exported_with_either_head(tmp_path, layout):
    pool_of(tmp_path / "pool", Request(preset="yolo26"), one=detector(layout))
    assert answer(tmp_path / "pool", scene((320, 120), PATCHES)).keys() == PATCHES.keys()


def test_detr_may_take_a_mask_and_have_its_names_beside_it(tmp_path):
    model = onnx.load_from_string(detector("detr", names=["x", "red", "blue"], named=False))
    mask = helper.make_tensor_value_info("pixel_mask", TensorProto.INT64, ["n", 64, 64])
    model.graph.input.append(mask)
    (tmp_path / "config.json").write_text('{"id2label": {"0": "N/A", "1": "red", "2": "blue"}}')
    pool_of(tmp_path / "pool", detr=model.SerializeToString())
    assert Pool.open(tmp_path / "pool").task["names"] == ["red", "blue"]


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (detector("yolox", named=False), {}, "3 classes, and none are named"),
        (detector("yolov10", named=False), {}, "numbered classes, and none are named"),
        (detector("yolov5"), {"classes": NAMES[:2]}, "3 classes, and 2 are named by --classes"),
        (detector("yolov8"), {"preset": "detr"}, "not the layout of detr"),
        (detector("yolov8"), {"preset": "timm"}, "must be one of yolov5"),
        (detector("yolov8"), {"preset": "yolox", "task": "classes"}, "is for detectors"),
        (detector("yolov8"), {"size": (32, 32)}, "only 64×64"),
    ],
    ids=range(7),
)
def test_what_does_not_fit_is_refused_with_its_cause(tmp_path, model, given, message):
    with pytest.raises(BadInput, match=message):
        pool_of(tmp_path / "pool", Request(**given), one=model)
    assert not (tmp_path / "pool/pool.json").exists()


def test_the_self_check_bears_swapped_boxes_but_not_moved_ones(tmp_path):
    def outputs(name, model):
        pool_of(tmp_path / name, one=model.SerializeToString())
        pool = Pool.open(tmp_path / name)
        pixels = np.asarray(Image.open(io.BytesIO(scene((64, 64), patches))))
        return pool.runner(pool.members[0]).outputs(pixels[None]), pool.members[0].tolerance

    def nudged(row):
        model, nudge = onnx.load_from_string(detector("yolov8")), np.ones((7, 1), np.float32)
        nudge[row] += 1e-6
        model.graph.initializer.append(onnx.numpy_helper.from_array(nudge, "nudge"))
        model.graph.node.append(helper.make_node("Mul", ["output0", "nudge"], ["nudged"]))
        model.graph.output[0].name = "nudged"
        return model

    patches = {"red": (2, 2, 20, 20), "blue": (30, 30, 60, 60)}
    (red, tolerance), (blue, _) = outputs("red", nudged(4)), outputs("blue", nudged(6))
    moved, _ = outputs("moved", onnx.load_from_string(detector("yolov8", shift=2)))
    assert (red["boxes"][0, 0, 5], blue["boxes"][0, 0, 5]) == (0, 2)
    assert deviation(red[MAIN], blue[MAIN]) < tolerance < deviation(red[MAIN], moved[MAIN])


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad", "pad-corner", "stretch-crop"])
def test_stored_scores_are_placed_as_answers_are(resize):
    spec = PictureSpec(48, 64, resize=resize, crop_fraction=0.9, interpolation="opencv")
    for size in ((64, 48), (31, 77), (333, 100)):
        assert fit(Image.new("RGB", size), spec).geometry == pytest.approx(geometry_of(size, spec))


def test_suppression_counts_what_lies_outside_the_picture(tmp_path):
    """Two boxes overlap by a third, though within the picture they are the same."""
    rows = np.zeros((1, 7, 84), np.float32)
    rows[0, :4] = 32
    rows[0, :5, :2] = np.transpose([(48, 32, 32, 32, 0.9), (80, 32, 96, 32, 0.8)])
    model = onnx.load_from_string(detector("yolov8"))
    del model.graph.node[:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(rows, "rows"))
    model.graph.node.append(onnx.helper.make_node("Identity", ["rows"], ["output0"]))
    pool_of(tmp_path / "pool", wide=model.SerializeToString())
    pool = Pool.open(tmp_path / "pool")
    found = pool.runner(pool.members[0]).outputs(np.zeros((1, 64, 64, 3), np.uint8))["boxes"][0]
    assert found[:2, :5] == pytest.approx(np.array([[0.5, 0.25, 1, 0.75, s] for s in (0.9, 0.8)]))


def test_scoring_names_shuffled_classes_and_a_member_that_finds_nothing(tmp_path):
    pool = tmp_path / "pool"
    pool_of(pool, good=detector("yolov8"), lost=detector("yolov8", shift=30))
    pool_of(pool, Request(classes=NAMES[::-1]), mixed=detector("yolov8"))
    said = covey("pool", "score", pool, coco_folder(tmp_path / "data", 12)).stderr
    assert "lost finds almost none" in said and "good " not in said
    assert "100% in another class order" in said and "'red' for 'blue'" in said
