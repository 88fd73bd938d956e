"""Each form in which makers export gives the same two boxes, with its own preprocessing."""

import io
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from covey_core.errors import BadInput
from covey_core.pool import Pool
from covey_export.importing.intake import Request
from harness.detectors import pool_of, scene
from tests.export.importing.detectors.test_detectors import answer
from tests.export.toys import covey_json, refusal

NAMES = ["person", "car", "dog"]
SIZE, HEIGHT, WIDTH = (400, 320), 96, 160
BOXES = np.array([[80, 64, 240, 288], [16, 200, 96, 300]])
SCORES, LABELS = np.array([0.9, 0.8]), np.array([0, 2])
SHARES = BOXES / (SIZE * 2)
STRETCHED = SHARES * ((WIDTH, HEIGHT) * 2)
PADDED = BOXES * 0.3 + (20, 0, 20, 0)
CENTRED = np.hstack([(SHARES[:, :2] + SHARES[:, 2:]) / 2, SHARES[:, 2:] - SHARES[:, :2]])
IMAGENET = "mean 0.485,0.456,0.406"


def rows(*columns, count=300, rest=0.01):
    """The columns side by side, and then rows that find nothing."""
    found = np.column_stack(columns)
    return np.vstack([found, np.broadcast_to(rest, (count - 2, found.shape[1]))])


def logits(labels=LABELS, columns=3, spare=False):
    values = np.random.default_rng(0).uniform(-7, -4, (300, columns))
    values[[0, 1], labels] = np.log(SCORES / (1 - SCORES))
    return np.column_stack([values, np.full(300, -8)]) if spare else values


def model(outputs, *sides, element=TensorProto.FLOAT, size=(HEIGHT, WIDTH), nodes=(), **metadata):
    """Constant outputs, but for those of `nodes`. `sides` are inputs ahead of the picture."""
    describe = helper.make_tensor_value_info
    constants = {
        name: np.asarray(values, "i8" if np.asarray(values).dtype.kind == "i" else "f4")
        for name, values in outputs.items()
    }
    copies = [helper.make_node("Identity", [f"{name}/value"], [name]) for name in constants]
    graph = helper.make_graph(
        [*copies, *nodes],
        "form",
        [*(describe(*side) for side in sides), describe("images", element, [1, 3, *size])],
        [
            describe(name, helper.np_dtype_to_tensor_dtype(values.dtype), ["?"] * values.ndim)
            for name, values in constants.items()
        ],
        [numpy_helper.from_array(values, f"{name}/value") for name, values in constants.items()],
    )
    for node in nodes[-1:]:  # it takes the place of the output that it reads
        next(o for o in graph.output if o.name == node.input[0]).name = node.output[0]
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(made, metadata)
    return made.SerializeToString()


def suppressed(table, threshold=0.25, name="output", **more):
    """N×7, with only the rows that its own NonMaxSuppression keeps."""

    def constant(name, values, dtype):
        value = numpy_helper.from_array(np.array(values, dtype))
        return helper.make_node("Constant", [], [name], value=value)

    nodes = [
        constant("b", [table[:, 1:5]], "f4"),
        constant("s", [[np.resize(SCORES, len(table))]], "f4"),
        constant("most", [100], "i8"),
        constant("overlap", [1], "f4"),
        constant("least", [threshold], "f4"),
        constant("third", 2, "i8"),
        helper.make_node("NonMaxSuppression", ["b", "s", "most", "overlap", "least"], ["kept"]),
        helper.make_node("Gather", ["kept", "third"], ["indices"], axis=1),
        helper.make_node("Gather", ["all", "indices"], [name]),
    ]
    return model({"all": table}, nodes=nodes, **more)


def d_fine():
    """Its boxes are scaled to the width and height that it is told."""
    nodes = [
        helper.make_node("Concat", ["orig_target_sizes"] * 2, ["sides"], axis=1),
        helper.make_node("Cast", ["sides"], ["scale"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["shares", "scale"], ["boxes"]),
    ]
    outputs = {
        "labels": rows(LABELS, rest=1).T,
        "shares": [rows(SHARES, rest=(0.1, 0.1, 0.2, 0.2))],
        "scores": rows(SCORES).T,
    }
    return model(outputs, ("orig_target_sizes", TensorProto.INT64, ["N", 2]), nodes=nodes)


QUERIES = [rows(CENTRED, rest=(0.6, 0.6, 0.1, 0.1))]
BY_CLASS = np.eye(3)[LABELS] * SCORES[:, None]
V7 = np.column_stack([[0, 0], PADDED, LABELS, SCORES])
NAS = np.column_stack([[0, 0], PADDED, SCORES, LABELS])
HUB = {"logits": [logits()], "pred_boxes": QUERIES}
PADDLE = [(name, TensorProto.FLOAT, ["n", 2]) for name in ("im_shape", "scale_factor")]
FORMS = {
    "Ultralytics' RT-DETR": (
        model({"output0": [rows(CENTRED, SCORES, LABELS, rest=(0.6, 0.6, 0.1, 0.1, 0.01, 1))]}),
        "RT-DETR; it is fed 96×160 RGB, 0..1, by stretch",
    ),
    "Ultralytics' earlier RT-DETR": (
        model({"output0": [rows(CENTRED, BY_CLASS, rest=(0.6, 0.6, 0.1, 0.1, 0.01, 0.01, 0.01))]}),
        "RT-DETR; it is fed 96×160 RGB, 0..1, by stretch",
    ),
    "Paddle's RT-DETR": (
        model({"rows": rows(LABELS, SCORES, STRETCHED, rest=(1, 0, 5, 5, 9, 9))}, *PADDLE),
        "0..1, by stretch, bicubic",
    ),
    "D-FINE": (d_fine(), "D-FINE; it is fed 96×160 RGB, 0..1, by stretch"),
    "RF-DETR, with as many columns as its boxes": (
        model({"dets": QUERIES, "labels": [logits(spare=True)]}),
        IMAGENET,
    ),
    "RF-DETR with no spare column": (model({"dets": QUERIES, "labels": [logits()]}), IMAGENET),
    "YOLOv7, end to end": (suppressed(V7), "YOLOv7; it is fed 96×160 RGB, 0..1, by pad"),
    "YOLOv7 in a batch": (suppressed(np.vstack([V7, V7 + np.eye(7)[0]])), "YOLOv7"),
    "YOLO-NAS, flat": (
        suppressed(NAS, element=TensorProto.UINT8),
        "YOLO-NAS; it is fed 96×160 RGB, 0..255, by pad",
    ),
    "YOLO-NAS, by picture": (
        model(
            {
                "graph2_num_predictions": [[2]],
                "graph2_pred_boxes": [rows(PADDED, rest=-1)],
                "graph2_pred_scores": rows(SCORES, rest=-1).T,
                "graph2_pred_classes": rows(LABELS, rest=-1).T,
            }
        ),
        "YOLO-NAS",
    ),
    "YOLO-NAS, with no suppression": (
        model({"a": [rows(PADDED, rest=(20, 20, 40, 40))], "b": [rows(BY_CLASS)]}),
        "YOLO-NAS; it is fed 96×160 RGB, 0..1, by pad",
    ),
}


def assert_two_boxes(pool, picture=None):
    found = answer(pool, picture or scene(SIZE, {}))
    assert list(found) == ["person", "dog"]
    assert np.array([box["box"] for box in found.values()]) == pytest.approx(BOXES, abs=0.6)
    assert [box["confidence"] for box in found.values()] == pytest.approx(SCORES, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_told_by_its_values(tmp_path, form):
    data, said = FORMS[form]
    added = pool_of(tmp_path / "pool", Request(classes=NAMES), one=data)
    assert said in added.notes[0]
    assert_two_boxes(tmp_path / "pool")


@pytest.mark.parametrize(("table", "family"), [(V7, "YOLOv7"), (NAS, "YOLO-NAS")])
def test_a_detector_that_finds_nothing_is_told_and_answers_all_the_same(tmp_path, table, family):
    added = pool_of(tmp_path / "pool", Request(classes=NAMES), one=suppressed(table, 0.95))
    assert family in added.notes[0]
    assert answer(tmp_path / "pool", scene(SIZE, {})) == {}


@pytest.mark.parametrize(
    ("data", "presets"),
    [
        (model(HUB), "rtdetr or rfdetr"),
        (suppressed(np.column_stack([[0, 0], PADDED, [1, 1], [0, 1]])), "yolov7 or yolo-nas"),
    ],
    ids=["logits", "rows"],
)
def test_where_two_readings_remain_either_preset_is_taken(tmp_path, data, presets):
    with pytest.raises(BadInput, match=f"does not tell its family. Give --preset {presets},"):
        pool_of(tmp_path / "pool", Request(classes=NAMES), one=data)
    for preset in presets.split(" or "):
        added = pool_of(tmp_path / preset, Request(classes=NAMES, preset=preset), one=data)
        assert preset.replace("-", "") in added.notes[0].lower().replace("-", "")


def test_the_hubs_files_give_family_size_scaling_and_names(tmp_path):
    config = {"model_type": "rt_detr", "id2label": dict(enumerate(NAMES))}
    processor = {"do_normalize": False, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    processor["size"] = {"height": 64, "width": 32}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    data = model(HUB, size=("h", "w"))
    assert "64×32 RGB, 0..1, by stretch" in pool_of(tmp_path / "pool", one=data).notes[0]
    assert_two_boxes(tmp_path / "pool")
    with pytest.raises(BadInput, match="3 classes, and 2 are named"):
        pool_of(tmp_path / "other", Request(classes=NAMES[:2]), one=data)


def test_rf_detrs_ids_may_count_from_1(tmp_path):
    data = model({"dets": QUERIES, "labels": [logits(LABELS + 1, 4)]})
    with pytest.raises(BadInput, match=r"4 classes, and 3 are named.* N/A for a number"):
        pool_of(tmp_path / "pool", Request(classes=NAMES), one=data)
    pool_of(tmp_path / "pool", Request(classes=["N/A", *NAMES]), one=data)
    assert Pool.open(tmp_path / "pool").task["names"] == NAMES
    assert_two_boxes(tmp_path / "pool")


def test_rf_detrs_metadata_names_its_classes_and_its_preprocessing(tmp_path):
    stated = {"class_id_to_name": dict(enumerate(NAMES, 1)), "num_classes": 3}
    stated |= {"means": [0.5] * 3, "stds": [0.5] * 3, "resize_antialias": False}
    outputs = {"dets": QUERIES, "labels": [logits(LABELS + 1, 4)]}
    added = pool_of(tmp_path / "pool", one=model(outputs, rfdetr_inference=json.dumps(stated)))
    assert "-1..1, by stretch, opencv" in added.notes[0]
    assert_two_boxes(tmp_path / "pool")


def test_cocos_80_names_fit_its_91_ids(tmp_path):
    names = ["person", *(f"thing {n}" for n in range(78)), "dog"]
    data = model({"dets": QUERIES, "labels": [logits([1, 90], 91)]})
    pool_of(tmp_path / "pool", Request(classes=names), one=data)
    assert Pool.open(tmp_path / "pool").task["names"] == names
    assert_two_boxes(tmp_path / "pool")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (suppressed(V7), "numbered classes, at least 3, and 2 are named"),
        (
            model({"a": V7}, nodes=[helper.make_node("EfficientNMS_TRT", ["a"], ["b"])]),
            "--max-wh 640",
        ),
        (
            model({"boxes": [rows(SHARES)], "scores": rows(SCORES).T, "classes": rows(LABELS).T}),
            "as no detector does that covey knows",
        ),
    ],
    ids=["too few names", "TensorRT's plug-in", "corners as shares"],
)
def test_what_would_be_misread_is_refused(tmp_path, data, message):
    with pytest.raises(BadInput, match=message):
        pool_of(tmp_path / "pool", Request(classes=NAMES[:2]), one=data)


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("rtdetr_300x6.onnx", None),
        ("hf_rtdetr/onnx/model.onnx", None),
        ("rfdetr.onnx", "names.txt"),
        ("rfdetr_3_classes.onnx", "names_3.txt"),
        ("rfdetr_ids_from_1.onnx", "names_from_1.txt"),
        ("dfine.onnx", "names.txt"),
        ("yolo_nas_flat.onnx", "names.txt"),
        ("yolov7_end2end.onnx", "names.txt"),
    ],
)
def test_the_shared_samples_give_the_two_boxes(shared_data, tmp_path, file, names):
    folder = shared_data / "faults" / "detectors"
    options = ["--classes", folder / names] if names else []
    covey_json("pool", "add", tmp_path / "pool", folder / file, *options)
    assert_two_boxes(tmp_path / "pool", (folder / "picture.png").read_bytes())


def test_a_model_with_no_stated_size_is_advised_a_flag_that_works(tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    (tmp_path / "m.onnx").write_bytes(model(HUB, size=("h", "w")))
    command = ["pool", "add", tmp_path / "pool", tmp_path / "m.onnx"]
    for advice in (["--size", 64], ["--preset", "rtdetr"], ["--classes", tmp_path / "names.txt"]):
        assert advice[0] in refusal(*command)
        command += advice
    covey_json(*command)
    assert_two_boxes(tmp_path / "pool")


@pytest.mark.filterwarnings("ignore")
def test_a_real_rt_detr_answers_as_transformers_does(tmp_path):
    """Its weights are untrained, and it is as small as its code allows."""
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        id2label=dict(enumerate(NAMES)),
        encoder_in_channels=[8] * 3,
        decoder_in_channels=[16] * 3,
        **dict.fromkeys(("encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 16),
        d_model=16,
        decoder_layers=1,
        num_queries=20,
    )
    network = transformers.RTDetrForObjectDetection(config).eval()
    for name, weights in network.named_parameters():  # as initialised, it ignores the picture
        if weights.ndim > 1 and "sampling" not in name:
            torch.nn.init.kaiming_normal_(weights, a=1)
    processor = transformers.RTDetrImageProcessor(size={"height": 64, "width": 64})
    network.save_pretrained(tmp_path / "saved")
    processor.save_pretrained(tmp_path / "saved")
    picture = scene(SIZE, {"red": (20, 30, 100, 110), "blue": (160, 100, 300, 290)})
    pixels = processor(Image.open(io.BytesIO(picture)), return_tensors="pt").pixel_values
    with torch.no_grad():
        own = processor.post_process_object_detection(network(pixels), 0, [SIZE[::-1]])[0]

    covey_json("pool", "add", tmp_path / "pool", tmp_path / "saved")
    pool = Pool.open(tmp_path / "pool")
    fed = np.asarray(Image.open(io.BytesIO(picture)).resize((64, 64), Image.BILINEAR))
    best = pool.runner(pool.members[0]).outputs(fed[None])["boxes"][0, 0]
    corners = (own["boxes"][0].numpy() / (SIZE * 2)).clip(0, 1)
    assert best == pytest.approx(
        [*corners, own["scores"][0].item(), own["labels"][0].item()], abs=2e-3
    )
