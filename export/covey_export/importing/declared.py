"""The preprocessing that a model declares, in its metadata or in a file beside it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_export.importing.feeds import METADATA_KEY, PRESETS, RANGES, Feed, Wrapping
from covey_export.importing.hub_configs import Size, read_config

_ORDERS = {"rgb8": "rgb", "bgr8": "bgr", "gray8": "rgb", "rgba8": "rgb", "bgra8": "bgr"}
_PIXEL_RANGES = {
    "nominalrange_0_255": RANGES["0..255"],
    "normalized_0_1": RANGES["0..1"],
    "normalized_1_1": RANGES["-1..1"],
    "nominalrange_16_235": ((-16 / 219,), (1 / 219,)),
}
_FLAGS = {
    "resize": "--resize",
    "interpolation": "--interpolation",
    "channel_order": "--channel-order",
    "std": "--pixel-range, --mean and --std",
}


@dataclass(frozen=True)
class Declared:
    """`unclear` says, by the field of a feed, what the source states that covey cannot follow."""

    source: str
    feed: Feed
    size: Size | None = None
    unclear: Mapping[str, str] = field(default_factory=dict)

    def require_clear(self, flags: Mapping[str, Any]) -> None:
        for name, what in self.unclear.items():
            if name not in flags:
                raise BadInput(
                    f"By {self.source}, {what[:200]}, which covey cannot follow. "
                    f"Say how to feed it with {_FLAGS[name]} or --preset."
                )


def declared(path: Path, metadata: Mapping[str, str]) -> Declared | None:
    """What is inside the file comes first: a file beside it may be another model's."""
    if METADATA_KEY in metadata:
        feed = msgspec.json.decode(metadata[METADATA_KEY], type=Wrapping).feed
        found: Declared | None = Declared("the pool that it comes from", feed)
    else:
        lowered = {key.lower(): value.strip() for key, value in metadata.items()}
        found = _image_keys(lowered, _ultralytics(lowered)) or _beside(path)
    if found and "covey.member" in metadata:  # it puts the channels in order by itself
        return Declared(found.source, replace(found.feed, channel_order="rgb"))
    return found


def file_beside(model: Path, name: str) -> Path | None:
    """On the Hugging Face hub, ONNX files lie in `onnx/` under their configuration."""
    folder = model.absolute().parent
    folders = [folder, folder.parent] if folder.name.lower() == "onnx" else [folder]
    return next((f / name for f in folders if (f / name).is_file()), None)


def size_in_metadata(metadata: Mapping[str, str]) -> Size | None:
    """As Ultralytics writes it."""
    sides = [int(side) for side in re.findall("[0-9]{1,5}", metadata.get("imgsz", ""))]
    return (sides[0], sides[-1]) if sides else None


def _beside(model: Path) -> Declared | None:
    for name in ("preprocessor_config.json", "config.json"):
        if (path := file_beside(model, name)) and (found := read_config(path)):
            return Declared(str(path), *found)
    return None


def _ultralytics(metadata: Mapping[str, str]) -> Declared | None:
    signed = "ultralytics" in metadata.get("author", "").lower()
    if not signed and not {"stride", "names"} <= set(metadata):
        return None
    if not signed and {"task", "imgsz"}.isdisjoint(metadata):  # YOLOv5 writes only those two
        return Declared("its YOLOv5 metadata", PRESETS["yolov5"])
    if (task := metadata.get("task", "classify")) != "classify":
        raise BadInput(
            f"It is an Ultralytics model to {task[:20]}, and no classifier.", "bad_model"
        )
    size = size_in_metadata(metadata)
    feed = PRESETS["plain" if size and size[0] != size[1] else "ultralytics"]
    return Declared("its Ultralytics metadata", feed, size)


def _image_keys(metadata: Mapping[str, str], base: Declared | None) -> Declared | None:
    """ONNX's own keys. They state values and channel order, but no geometry."""
    form, span, gamma = (
        metadata.get(f"image.{key}", "").lower()
        for key in ("bitmappixelformat", "nominalpixelrange", "colorspacegamma")
    )
    if not (form or span or gamma):
        return base
    feed, unclear = base.feed if base else Feed(), {}
    if form in _ORDERS:
        feed = replace(feed, channel_order=_ORDERS[form])
    elif form:
        unclear["channel_order"] = f"its pixel format is {form!r}"
    if span in _PIXEL_RANGES:
        feed = replace(feed, mean=_PIXEL_RANGES[span][0], std=_PIXEL_RANGES[span][1])
    elif span:
        unclear["std"] = f"its pixel range is {span!r}"
    if gamma not in ("", "srgb"):
        unclear["std"] = f"its gamma is {gamma!r}"
    return Declared("its Image.* metadata", feed, size_in_metadata(metadata), unclear)
