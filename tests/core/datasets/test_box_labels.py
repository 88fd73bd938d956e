import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from covey_core.datasets.boxes.labels import size_of, true_boxes
from covey_core.datasets.boxes.reading import read_boxes
from covey_core.errors import BadInput
from harness.detectors import NAMES, scene
from tests.export.toys import covey_json

PICTURE = scene((200, 100), {})
EXPECTED = np.array([[0.1, 0.2, 0.5, 0.8, 0, 2]])
YOLO = "0 0.3 0.5 0.4 0.6\n"


def voc(name="Blue", size=(200, 100), corners=(20, 20, 100, 80), more=""):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    thing = f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object>"
    return f"<annotation>{sides}{thing}</annotation>"


def coco(*files, bbox=(20, 20, 80, 60), **more):
    images = [{"id": n, "file_name": file} for n, file in enumerate(files)]
    boxes = [{"image_id": 0, "category_id": 7, "bbox": bbox, **more}]
    names = [{"id": 7, "name": "blue"}]
    return json.dumps({"images": images, "annotations": boxes, "categories": names})


def labelme(*shapes, path="a.png"):
    fields = ("shape_type", "points", "group_id")
    shapes = [{"label": "blue", **dict(zip(fields, shape, strict=False))} for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": path, "imageWidth": 200, "imageHeight": 100})


def read(folder, files, given="", **options):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = PICTURE if content is None else content
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_boxes(folder / given, NAMES, **options)


SPLITS = {f"images/{split}/a.png": None for split in ("train", "val")} | {
    "labels/train/a.txt": "0 0.5 0.5 1 1",
    "labels/val/a.txt": YOLO,
    "data.yaml": "names:\n  0: blue\n  1: no",
}
ROBOFLOW = {f"{split}/images/a.png": None for split in ("train", "valid")} | {
    "train/labels/a.txt": "0 0.5 0.5 1 1",
    "valid/labels/a.txt": YOLO,
    "data.yaml": "names: ['blue']",
}
COCO = {"train2017/a.png": scene((50, 50), {}), "val2017/a.png": None} | {
    "annotations/instances_train2017.json": coco("a.png", bbox=(0, 0, 9, 9)),
    "annotations/instances_val2017.json": coco("a.png"),
    "annotations/captions_val2017.json": '{"images": [], "annotations": []}',
}
WHOLE = "2 0.5 0.5 1 1"
BLUE = "2" + YOLO[1:]
FLAT = {"images/a.png": None, "labels/a.txt": BLUE, "images/b.png": None, "labels/b.txt": WHOLE}
RECTANGLE = ("rectangle", [[100, 80], [20, 20]])
ROTATION = "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
ROLABELIMG = "<robndbox><cx>60</cx><cy>50</cy><w>60</w><h>80</h><angle>1.5707963</angle></robndbox>"
LAYOUTS = {
    "labelme": ({"a.png": None, "a.json": labelme(RECTANGLE, ("point", [[1, 1]]))}, ""),
    "labelme, in two parts": (
        {
            "a.png": None,
            "a.json": labelme(
                ("polygon", [[20, 20], [30, 20], [20, 30]], 1), ("circle", [[90, 70], [96, 78]], 1)
            ),
        },
        "",
    ),
    "turned in CVAT's coco": (
        {
            "a.png": None,
            "l.json": coco("a.png", bbox=(30, 10, 60, 80), attributes={"rotation": 90}),
        },
        "",
    ),
    "turned in CVAT's voc": (
        {"a.png": None, "a.xml": voc(corners=(30, 10, 90, 90), more=ROTATION)},
        "",
    ),
    "turned in roLabelImg": ({"a.png": None, "a.xml": voc(corners="    ", more=ROLABELIMG)}, ""),
    "percent-encoded": ({"images/café 1.png": None, "labels/caf%C3%A9%201.txt": BLUE}, ""),
    "decomposed by macOS": ({"cafe\u0301.png": None, "l.json": coco("caf%C3%A9.png")}, ""),
    "named with its ending": ({"a.png": None, "a.png.txt": BLUE}, ""),
    "folders of its own naming": ({"photos/a.png": None, "marks/a.txt": BLUE}, ""),
    "beside other files of its name": (
        {"images/a.png": None, "labels/a.txt": BLUE, "images/a.txt": "a photo of a yard"}
        | {"images/a.xml": "<exif/>", "images/a.json": '{"title": "a"}'},
        "",
    ),
    "splits as lists": (
        FLAT
        | {"data.yaml": "train: one.txt\nval: two.txt\ntest: gone"}
        | {"one.txt": "./images/b.png", "two.txt": "C:\\mine\\images\\a.png\r\n\r\n"},
        "data.yaml",
    ),
    "darknet's lists": (FLAT | {"train.txt": "data/images/b.png", "valid.txt": "images/a.png"}, ""),
    "splits against their folders' names": (
        SPLITS
        | {"labels/train/a.txt": YOLO, "labels/val/a.txt": "0 0.5 0.5 1 1"}
        | {"data.yaml": "train: images/val\nval: [images/train]\nnames: [blue]"},
        "",
    ),
    "roboflow's paths": (
        ROBOFLOW | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [blue]"},
        "data.yaml",
    ),
    "a path that leads elsewhere": (
        {f"sets/yard/{name}": content for name, content in SPLITS.items()}
        | {"work/data.yaml": "path: ../sets/yard\nval: images/val\nnames: [blue]"},
        "work/data.yaml",
    ),
    "another machine's path": (
        SPLITS | {"data.yaml": "path: /content/gone\nval: images/val\nnames: [blue]"},
        "data.yaml",
    ),
    "voc's image sets": (
        {f"JPEGImages/{name}.png": None for name in "ab"}
        | {"Annotations/a.xml": voc(), "Annotations/b.xml": voc(corners=(0, 0, 9, 9))}
        | {"ImageSets/Main/val.txt": "a\n", "ImageSets/Main/trainval.txt": "a\nb\n"},
        "",
    ),
    "a tool's outputs": (
        {"images/a.png": None, "labels/a.txt": BLUE}
        | {"runs/detect/predict/a.png": None, "runs/detect/predict/labels/a.txt": WHOLE}
        | {"tries/one/confusion_matrix.png": None, "tries/one/BoxPR_curve.png": None},
        "",
    ),
    "coco": (COCO, ""),
    "coco by its file": (COCO, "annotations/instances_val2017.json"),
    "coco from Windows": ({"x/A.PNG": None, "l.json": "\ufeff" + coco("C:\\x\\a.png")}, ""),
    "ultralytics": (SPLITS, ""),
    "ultralytics by its file": (SPLITS, "data.yaml"),
    "roboflow": (ROBOFLOW, ""),
    "one split": (ROBOFLOW, "valid"),
    "labelImg": ({"a.png": None, "a.txt": f"\r\n{YOLO}\r\n", "classes.txt": "BLUE\r\n"}, ""),
    "decimal commas": ({"a.png": None, "a.txt": "2\t0,3\t0,5\t0,4\t0,6"}, ""),
    "outline": ({"a.png": None, "a.txt": "2 0.1 0.2 0.5 0.3 0.2 0.8"}, ""),
    "voc": (
        {"JPEGImages/a.png": None, "SegmentationClass/a.png": None, "Annotations/a.xml": voc()},
        "",
    ),
    "voc, scaled": ({"a.png": None, "a.xml": voc("blue", (400, 200), (40, 40, 200, 160))}, ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(tmp_path, layout):
    (label,) = read(tmp_path, *LAYOUTS[layout]).labels.packed
    assert size_of(label) == (200, 100)
    assert true_boxes(label) == pytest.approx(EXPECTED)


def test_what_is_left_out_is_said(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    files = {f"{name}.png": None for name in ("hard", "bare", "strange")}
    files |= {"hard.xml": voc(more="<difficult>1</difficult>"), "strange.xml": voc("pink")}
    files |= {"turned.png": scene((200, 100), {}, exif=exif), "turned.xml": voc()}
    found = read(tmp_path, files | {"cut.png": PICTURE[:60], "cut.xml": voc()})
    assert [true_boxes(label)[:, 4].tolist() for label in found.labels.packed] == [[], [1], []]
    said = " ".join(map(str, (*found.notes, *found.skipped)))
    for text in ("no label file", "left out: pink", "upright it has 100×200", "cut short"):
        assert text in said


def boxes_by_picture(found, folder):
    names = (Path(place).relative_to(folder).as_posix() for place in found.places)
    return {
        name: len(true_boxes(label)) for name, label in zip(names, found.labels.packed, strict=True)
    }


@pytest.mark.parametrize(
    ("files", "expected", "said"),
    [
        (
            {"images/one/a.png": None, "images/two/a.png": None, "labels/one/a.txt": BLUE},
            {"images/one/a.png": 1, "images/two/a.png": 0},
            "no label file",
        ),
        (
            {"one/b.png": None, "one/b.txt": BLUE, "one/a.txt": BLUE, "two/a.png": None},
            {"one/b.png": 1, "two/a.png": 0},
            "no label file",
        ),
        (
            {"a.png": None, "a.jpg": None, "a.txt": BLUE, "b.png": None, "b.txt": BLUE},
            {"b.png": 1},
            r"a.txt could be its labels, or those of .*a.png",
        ),
        (
            {"a.png": None, "a.jpg": None, "a.json": labelme(RECTANGLE, path="..\\a.jpg")},
            {"a.jpg": 1},
            "holds another picture's labels",
        ),
        (
            {"a.png": None, "A.png": None, "a.txt": BLUE, "A.txt": BLUE * 2},
            {"A.png": 2, "a.png": 1},
            "Reading YOLO",
        ),
        (
            {"a.png": None, "a.xml": voc(), "b.png": None, "b.txt": BLUE * 2},
            {"a.png": 1, "b.png": 2},
            "Reading Pascal VOC and YOLO",
        ),
        (
            {"one/a.png": None, "two/b.png": None, "l.json": coco("one/a.png", "two/a.png")},
            {"one/a.png": 1},
            "it is missing",
        ),
        (
            {
                "a.png": None,
                "a.txt": BLUE * 3 + "2 1.6 0.4 0.3 0.2\n2 1.3 0.4 0.3 0.2\n7 .5 .5 1 1",
            },
            {"a.png": 3},
            "a.txt, line 4, is .* line 5, lies outside .* line 6, has the class 7",
        ),
        (
            {"a.png": None, "a.xml": voc(corners=(100, 20, 20, 80))},
            {"a.png": 1},
            "Mended a box: .*a.xml, object 1",
        ),
        (
            {"a.png": None, "a.xml": voc(), "b.png": None, "b.xml": voc()[:40]},
            {"a.png": 1},
            "b.xml is not Pascal VOC",
        ),
        (
            {"a.png": None, "a.txt": BLUE, "b.png": None, "b.txt": "2 nan 0.5 0.1 0.1"},
            {"a.png": 1},
            "None of its boxes can be read",
        ),
    ],
    ids=range(11),
)
def test_a_picture_gets_only_its_own_good_boxes(tmp_path, files, expected, said):
    found = read(tmp_path, files)
    assert boxes_by_picture(found, tmp_path) == expected
    assert re.search(said, " ".join(map(str, (*found.notes, *found.skipped))))


@given(st.floats(-720, 720), st.integers(1, 40), st.integers(1, 40))
def test_a_turned_box_becomes_the_upright_one_around_its_corners(tmp_path, degrees, width, height):
    bbox = (100 - width / 2, 50 - height / 2, width, height)
    files = {"a.png": None, "l.json": coco("a.png", bbox=bbox, attributes={"rotation": degrees})}
    corners = np.array([complex(x * width, y * height) / 2 for x in (-1, 1) for y in (-1, 1)])
    turned = corners * np.exp(1j * np.radians(degrees)) + complex(100, 50)
    expected = [turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()]
    (box,) = true_boxes(read(tmp_path, files).labels.packed[0])
    assert box[:4] * (200, 100, 200, 100) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("data", "pictures"),
    [
        ("control", 6),
        ("stem_two_suffixes", 5),
        ("yaml_val_list/data.yaml", 6),
        ("voc_image_sets", 6),
        ("runs_beside/data.yaml", 6),
        ("yaml_path_key/project/data.yaml", 6),
        ("one_box_reversed", 7),
        ("one_box_outside", 7),
        ("labelme", 6),
        ("cvat_rotation", 6),
        ("label_studio_yolo", 6),
    ],
)
def test_a_detector_that_is_right_scores_100_on_the_shared_sets(
    shared_data, tmp_path, data, pictures
):
    folder = shared_data / "faults" / "box_sets"
    covey_json("pool", "add", tmp_path / "pool", folder / "colours.onnx")
    scored = covey_json("pool", "score", tmp_path / "pool", folder / data)
    assert (scored["samples"], scored["members"][0]["ap"]) == (pictures, pytest.approx(1))


def test_labels_cannot_name_a_picture_outside_their_folder(tmp_path):
    files = {"out.png": None, "data/a.png": None, "data/l.json": coco("a.png", "../out.png")}
    found = read(tmp_path, files, "data")
    assert (len(found.inputs), [each.reason for each in found.skipped]) == (1, ["it is missing"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no pictures with boxes"),
        ({"a.txt": "0 60 50 80 60"}, r"a.txt, line 1, .* shares of the picture"),
        ({"a.txt": "0 0.3 0.5 0.4 0.6 0.9"}, "line 1"),
        ({"a.txt": "\n3 0.3 0.5 0.4 0.6"}, "line 2, has the class 3"),
        ({"a.txt": YOLO.encode("utf-16")}, "not UTF-8"),
        ({"a.txt": YOLO, "data.yaml": "names: {1: blue}"}, "numbered from 0"),
        ({"a.txt": YOLO, "data.yaml": "names:\n\t0: blue"}, "line 2, is not YAML"),
        ({"a.txt": YOLO, "data.yaml": "names: [blue]\nkpt_shape: [1, 2]"}, "labels are poses"),
        ({"a.txt": YOLO, "classes.txt": "pink"}, "Rename its classes: pink"),
        ({"a.xml": voc()[:40]}, "not Pascal VOC"),
        ({"a.xml": voc(corners=(9, 9, 1, "nan"))}, "object 1, has no box"),
        ({"l.json": coco("a.png", bbox=(1, 2))}, r"annotations\[0\].bbox"),
        ({"l.json": coco("a.png"), "m.json": coco("a.png")}, "labelled twice"),
    ],
)
def test_bad_labels_are_refused_with_their_place(tmp_path, files, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, {"a.png": None, **files})
