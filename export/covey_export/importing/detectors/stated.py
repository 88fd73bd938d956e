"""What a detector says of itself: in its metadata, its outputs' names, and files beside it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import onnx

from covey_export.importing.class_lists import classes_in_config, names_in_text
from covey_export.importing.declared import file_beside, size_in_metadata
from covey_export.importing.feeds import Triple
from covey_export.importing.hub_configs import Size, read_config
from covey_export.importing.name_maps import KEYS
from covey_export.onnx.graphs import metadata_of

UNUSED = re.compile(r"N/A( \(\d+\))?")  # a gap in the classes' numbering

_MODEL_TYPES = {
    **dict.fromkeys(("detr", "yolos", "table-transformer"), "detr"),
    **dict.fromkeys(("rt_detr", "rt_detr_v2", "d_fine", "deimv2"), "rtdetr"),
    **dict.fromkeys(("rf_detr", "lw_detr", "conditional_detr", "deformable_detr"), "rfdetr"),
    "dab-detr": "rfdetr",
}
"""The preset that reads each of Hugging Face's."""


class _RfDetr(msgspec.Struct):
    class_id_to_name: dict[int, str]
    num_classes: int
    means: Triple
    stds: Triple
    resize_antialias: bool = False


@dataclass(frozen=True)
class Stated:
    """`feed` holds the fields of a feed that `source` sets."""

    preset: str | None = None
    size: Size | None = None
    feed: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""


def stated(path: Path, model: onnx.ModelProto) -> Stated:
    """What is inside the file comes first: a file beside it may be another model's."""
    metadata = metadata_of(model)
    outputs = [value.name for value in model.graph.output]
    size = size_in_metadata(metadata)
    if own := _rf_detr(metadata):
        interpolation = "bilinear" if own.resize_antialias else "opencv"
        feed = {"mean": own.means, "std": own.stds, "interpolation": interpolation}
        return Stated("rfdetr", size, feed, "its metadata")
    if outputs[:2] == ["dets", "labels"]:
        return Stated("rfdetr", size)
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower():
        return Stated("rtdetr", size)
    if outputs and outputs[0].endswith("flat_predictions"):
        return Stated("yolo-nas", size)
    if "logits" in outputs or len(outputs) == 2:
        return _on_the_hub(path, size)
    return Stated(size=size)


def class_names(path: Path, metadata: Mapping[str, str]) -> Sequence[str] | None:
    if own := _rf_detr(metadata):
        return _with_gaps(own.class_id_to_name, own.num_classes + 1)
    if text := next((value for key, value in metadata.items() if key.lower() in KEYS), None):
        return names_in_text(text)
    with suppress(ValueError, TypeError, AttributeError):
        labels = {int(number): name for number, name in _config(path).get("id2label", {}).items()}
        if labels.get(0) != "LABEL_0":
            return _with_gaps(labels, max(labels) + 1)
    return classes_in_config(file_beside(path, "config.json"))


def _on_the_hub(path: Path, size: Size | None) -> Stated:
    """Pictures are stretched to one size, whatever the processor would do."""
    preset = _MODEL_TYPES.get(str(_config(path).get("model_type")))
    processor = file_beside(path, "preprocessor_config.json")
    found = read_config(processor) if processor else None
    if found is None:
        return Stated(preset, size)
    feed, own_size, unclear = found
    fields = {} if "std" in unclear else {"mean": feed.mean, "std": feed.std}
    return Stated(preset, size or own_size, fields, str(processor))


def _config(model: Path) -> dict[str, Any]:
    path = file_beside(model, "config.json")
    with suppress(ValueError, TypeError, RecursionError):
        return dict(json.loads(path.read_bytes())) if path else {}
    return {}


def _rf_detr(metadata: Mapping[str, str]) -> _RfDetr | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(metadata.get("rfdetr_inference", ""), type=_RfDetr)
    return None


def _with_gaps(names: Mapping[int, str], count: int) -> Sequence[str] | None:
    if not (names and 0 < count <= 100_000):
        return None
    return names_in_text(json.dumps([names.get(number, "N/A") for number in range(count)]))
