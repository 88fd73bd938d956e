import json

import numpy as np
import pytest
from PIL import Image

from covey_core.datasets.boxes.labels import size_of, true_boxes
from covey_core.datasets.boxes.reading import read_boxes
from covey_core.errors import BadInput
from harness.detectors import NAMES, scene

PICTURE = scene((200, 100), {})
EXPECTED = np.array([[0.1, 0.2, 0.5, 0.8, 0, 2]])
YOLO = "0 0.3 0.5 0.4 0.6\n"


def voc(name="Blue", size=(200, 100), corners=(20, 20, 100, 80), more=""):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    thing = f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object>"
    return f"<annotation>{sides}{thing}</annotation>"


def coco(*files, bbox=(20, 20, 80, 60)):
    images = [{"id": n, "file_name": file} for n, file in enumerate(files)]
    boxes = [{"image_id": 0, "category_id": 7, "bbox": bbox}]
    names = [{"id": 7, "name": "blue"}]
    return json.dumps({"images": images, "annotations": boxes, "categories": names})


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
LAYOUTS = {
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
