"""Detectors that are given by name: covey's own choices, and those of the Hugging Face hub."""

import hashlib
import json
import re
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import helper

from covey_core.errors import BadInput, Unavailable
from covey_core.files import sha256_file, write_atomically
from covey_export.importing.hub_configs import Size
from covey_export.named_sets import cache_folder
from covey_export.onnx.graphs import load_onnx
from covey_export.training.heads import hub


class Release(NamedTuple):
    url: str
    sha256: str


_MEGVII = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
RELEASES = {
    "yolox-nano": Release(
        f"{_MEGVII}/yolox_nano.onnx",
        "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    ),
    "yolox-tiny": Release(
        f"{_MEGVII}/yolox_tiny.onnx",
        "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    ),
}
"""Megvii's own exports, under Apache-2.0. They find COCO's classes."""

COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear,
zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball,
kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup,
fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
hair drier, toothbrush"""

_LARGEST_BYTES = 100 << 20
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDINGS = (".onnx", ".pt", ".pth", ".bin", ".safetensors", ".tflite")


def by_name(given: Path, size: Size | None) -> tuple[Path, onnx.ModelProto] | None:
    """The model, and a path beside its configuration. None if a file is meant."""
    name = given.as_posix()
    if given.is_file() or given.suffix.lower() in _FILE_ENDINGS:
        return None
    if release := RELEASES.get(name.lower().replace("_", "-")):
        path = _downloaded(release)
        model = load_onnx(path)
        helper.set_model_props(model, {"classes": json.dumps(re.split(r",\s", COCO))})
        return path, model
    if not (given.is_dir() or _HUB_NAME.fullmatch(name)):
        raise BadInput(
            f"There is no such file. The detectors with a name are {' and '.join(RELEASES)}, and "
            "those of the Hugging Face hub, such as facebook/detr-resnet-50."
        )
    hub.require_torch()
    from covey_export.importing.detectors.from_transformers import exported

    try:
        folder = hub.model_folder(name)
    except Unavailable as error:
        raise Unavailable(str(error).replace("--backbone", "MODEL"), error.code) from error
    return folder / "model.onnx", exported(folder, size)


def _downloaded(release: Release) -> Path:
    path = cache_folder() / "detectors" / release.url.rpartition("/")[2]
    if path.is_file() and sha256_file(path) == release.sha256:
        return path
    advice = f"Fetch {release.url} elsewhere, and save it as {path}."
    try:
        with urllib.request.urlopen(release.url, timeout=60) as response:
            data = response.read(_LARGEST_BYTES)
    except (OSError, HTTPException) as error:
        raise Unavailable(f"It could not be downloaded ({error}). {advice}") from error
    if hashlib.sha256(data).hexdigest() != release.sha256:
        raise Unavailable(f"What was downloaded has not the SHA-256 {release.sha256}. {advice}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    return path
