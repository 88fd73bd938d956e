"""Boxes as callers, people and Home Assistant get them."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import numpy as np
from typing_extensions import TypedDict

from covey_core.arrays import Array
from covey_core.inputs.base import Geometry
from covey_core.names import printable
from covey_selector.boxes.fusion import MOST_BOXES
from covey_tasks.answers import AnswerView, Box, flags_of
from covey_tasks.shown import Entity, Region, Summary

USUAL_CONFIDENCE = 0.25
_USUALLY_WATCHED = ("person", "bicycle", "car", "motorcycle", "bus", "truck", "bird", "cat", "dog")
_FEW_CLASSES = 20


class BoxAnswer(TypedDict):
    boxes: Annotated[
        list[Box], "The most confident first: left, top, right, bottom in the upright picture."
    ]
    width: Annotated[int, "Of the upright picture, in pixels."]
    height: int


def as_answer(boxes: Array, names: Sequence[str], geometry: Geometry) -> BoxAnswer:
    width, height = geometry.width, geometry.height
    corners = (boxes[:, :4] * (width, height, width, height)).round(1).tolist()
    listed: list[Box] = [
        {"label": names[int(label)], "confidence": round(score, 6), "box": box}
        for box, (score, label) in zip(corners, boxes[:, 4:].tolist(), strict=True)
    ]
    return {"boxes": listed, "width": width, "height": height}


def as_rows(answer: BoxAnswer, names: Sequence[str]) -> Array:
    """The reverse of `as_answer`."""
    rows = [[*b["box"], b["confidence"], names.index(b["label"])] for b in answer["boxes"]]
    found: Array = np.reshape(rows, (-1, 6)) / (*(answer["width"], answer["height"]) * 2, 1, 1)
    return found


def counted(labels: Iterable[str]) -> str:
    counts = Counter(labels).most_common()
    return ", ".join(f"{count} {printable(label)}" for label, count in counts) or "nothing"


class BoxView(AnswerView[BoxAnswer]):
    tensor_name = "boxes"

    def summarise(self, answer: BoxAnswer) -> Summary:
        boxes, sides = answer["boxes"], (answer["width"], answer["height"]) * 2
        regions = tuple(
            Region(
                f"{box['label']} {box['confidence']:.0%}",
                *(round(value / side, 4) for value, side in zip(box["box"], sides, strict=True)),
            )
            for box in boxes
        )
        # Faint boxes come only when asked for, and would drown the rest.
        sure = [box for box in boxes if box["confidence"] >= USUAL_CONFIDENCE]
        title = counted(box["label"] for box in sure)
        note = f"surest of {printable(regions[0].label)}" if sure else ""
        flags = flags_of(answer)
        text = title + (f" ({', '.join(filter(None, (note, *flags)))})" if note or flags else "")
        return Summary(title, text, note, flags, regions=regions)

    def announced(self) -> Sequence[Entity]:
        return list(_entities(self.names))

    def findings(self, answer: BoxAnswer) -> dict[str, float]:
        sure = (box for box in reversed(answer["boxes"]) if box["confidence"] >= USUAL_CONFIDENCE)
        return {box["label"]: box["confidence"] for box in sure}

    def as_tensor(self, answer: BoxAnswer) -> Sequence[list[float]]:
        """Rows of corners, confidence and class; those left over are 0."""
        rows = [[*b["box"], b["confidence"], self.names.index(b["label"])] for b in answer["boxes"]]
        return rows + [[0.0] * 6] * (MOST_BOXES - len(rows))

    def columns(self, coverage: float | None) -> list[str]:
        return ["boxes", "width", "height"]

    def objects(self, answer: BoxAnswer) -> list[Box]:
        return answer["boxes"]


def _entities(names: Sequence[str]) -> Iterator[Entity]:
    """A count and a presence for each class. Of many, most start switched off."""
    attributes = ("time", "degraded", "generation")
    measured = {"state_class": "measurement"}
    yield Entity("sensor", "objects", "{{ value_json.boxes | count }}", measured, attributes)
    slugs = [re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") for name in names]
    for name, slug in zip(names, slugs, strict=True):
        if not slug or slugs.count(slug) > 1:
            slug += "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
        text = json.dumps(name, ensure_ascii=False)
        count = f"value_json.boxes | selectattr('label', 'eq', {text}) | list | count"
        on = {"enabled_by_default": len(names) <= _FEW_CLASSES or name in _USUALLY_WATCHED}
        yield Entity(
            "sensor",
            f"{slug}_count",
            f"{{{{ {count} }}}}",
            {"name": f"{name} count", **measured, **on},
        )
        yield Entity(
            "binary_sensor",
            f"{slug}_presence",
            f"{{{{ 'ON' if {count} else 'OFF' }}}}",
            {"name": f"{name} presence", "device_class": "occupancy", **on},
        )
