"""The families of detector: how each is fed and read, and which of them a model is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_export.importing.detectors import grids, lists, queries
from covey_export.importing.detectors.trial import Reading, Trial
from covey_export.importing.feeds import IMAGENET, Feed

_LETTERBOX = Feed("pad", interpolation="opencv")
_YOLOX = Feed("pad-corner", interpolation="opencv", channel_order="bgr", std=(1 / 255,))
_STRETCHED = Feed()
_NORMALISED = replace(IMAGENET, resize="stretch", crop_fraction=1.0)
_OPENCV = Feed(interpolation="opencv")


@dataclass(frozen=True)
class Family:
    """One form in which a maker exports. `overlap` is where its own code suppresses a box.

    `also` are the presets of other makers that may export this form.
    """

    preset: str
    title: str
    feed: Feed
    read: Callable[[Trial], Reading | None]
    overlap: float = 1.0
    also: tuple[str, ...] = ()


FAMILIES = (
    Family("yolov5", "YOLOv5", _LETTERBOX, grids.yolov5, 0.45, also=("yolov7",)),
    Family("yolov7", "end-to-end YOLOv7", _LETTERBOX, partial(lists.flat, score=6, label=5)),
    Family("yolov8", "YOLOv8 and later", _LETTERBOX, grids.yolov8, 0.7, also=("yolov10",)),
    Family("yolov10", "end-to-end YOLOv10 or YOLO26", _LETTERBOX, lists.corner_rows),
    Family("yolox", "YOLOX", _YOLOX, grids.yolox, 0.45),
    Family("yolo-nas", "YOLO-NAS", _LETTERBOX, partial(lists.flat, score=5, label=6)),
    Family("yolo-nas", "YOLO-NAS", _LETTERBOX, partial(lists.separate, takes_size=False)),
    Family("yolo-nas", "YOLO-NAS", _LETTERBOX, grids.yolo_nas, 0.7),
    Family("detr", "DETR", _NORMALISED, queries.detr),
    Family("rtdetr", "RT-DETR", _OPENCV, lists.centre_rows),
    Family("rtdetr", "RT-DETR", _OPENCV, queries.scored_queries),
    Family("rtdetr", "RT-DETR", Feed(interpolation="bicubic"), lists.paddle_rows),
    Family("rtdetr", "RT-DETR or D-FINE", _STRETCHED, partial(lists.separate, takes_size=True)),
    Family("rtdetr", "RT-DETR or D-FINE", _STRETCHED, queries.sigmoids),
    Family("rfdetr", "RF-DETR", _NORMALISED, queries.rf_detr),
)

Found = tuple[Family, Reading]


def recognise(trial: Trial, preset: str | None, stated: str | None) -> Found:
    """The user's `preset` decides; then the one that the model states; then the values alone."""
    possible = [(family, reading) for family in FAMILIES if (reading := family.read(trial))]
    likely = [(family, reading) for family, reading in possible if reading.likely]
    chosen = _of_preset(possible, preset or stated)
    if not chosen and not preset:
        chosen = likely
    if len(chosen) == 1:
        return chosen[0]

    shapes = " and ".join(
        "×".join(map(str, values.shape[1:] if values.ndim == 3 else values.shape))
        for values in list(trial.outputs.values())[:4]
    )
    if not possible:
        titles = dict.fromkeys(family.title for family in FAMILIES if family.title != "RT-DETR")
        raise BadInput(
            f"It gives {shapes or 'no table of boxes'}, as no detector does that covey knows: "
            f"{', '.join(titles)}. docs/detection.md says how to export each.",
            "bad_model",
        )
    why = f"which is not the layout of {preset}" if preset else "which does not tell its family"
    presets = dict.fromkeys(family.preset for family, _ in likely or possible)
    raise BadInput(f"It gives {shapes}, {why}. Give --preset {' or '.join(presets)}, if it is one.")


def _of_preset(possible: Sequence[Found], preset: str | None) -> list[Found]:
    own = [(family, reading) for family, reading in possible if family.preset == preset]
    return own or [(family, r) for family, r in possible if preset in family.also and r.likely]
