"""How a foreign model expects to be fed: geometry, channel order and normalisation."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec

Triple = tuple[float, ...]
METADATA_KEY = "covey.wrapping"


class Feed(Struct, frozen=True):
    """`mean` and `std` apply to pixels scaled to 0..1, in the model's own channel order."""

    resize: Literal["stretch", "crop", "pad", "stretch-crop", "pad-corner"] = "stretch"
    crop_fraction: float = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "opencv"] = "bilinear"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    mean: Triple = (0.0,)
    std: Triple = (1.0,)
    crop_rounding: Literal["even", "down"] = "even"

    def spec(self, height: int, width: int, channels: int) -> PictureSpec:
        depth: Literal[1, 3] = 1 if channels == 1 else 3
        geometry = self.resize, self.crop_fraction, self.interpolation, self.crop_rounding
        return PictureSpec(height, width, depth, *geometry)

    def geometry(self) -> str:
        text: str = self.resize
        if "crop" in self.resize:
            text += f" of {self.crop_fraction:.4g}"
            if self.crop_rounding == "down":
                text += " with its offset rounded down"
        return f"{text}, {self.interpolation}"

    def values(self) -> str:
        for name, (mean, std) in RANGES.items():
            if (set(self.mean), set(self.std)) == (set(mean), set(std)):
                return name
        mean_text, std_text = (",".join(f"{v:.4g}" for v in x) for x in (self.mean, self.std))
        return f"mean {mean_text} and deviation {std_text}"

    def affine(self, channels: int) -> tuple[Triple, Triple]:
        """The scale and shift that take 0..255 to the model's values. Grey takes the mean."""
        mean, std = (
            values if len(values) == channels else (sum(values) / len(values),) * channels
            for values in (self.mean, self.std)
        )
        shift = tuple(-m / s for m, s in zip(mean, std, strict=True))
        return tuple(1 / (255 * s) for s in std), shift


class Wrapping(Struct, frozen=True):
    """Stored in a wrapped file. `scale` and `shift` name the tensors that normalise its input."""

    format: Literal[1]
    feed: Feed
    scale: str
    shift: str
    channels_first: bool


def crop_fraction(kept: int, resized: int) -> float:
    """The fraction from which `resized` comes back exactly, though the division is rounded down."""
    fraction = kept / resized
    return fraction if int(kept / fraction) == resized else math.nextafter(fraction, 0)


IMAGENET = Feed("crop", 0.875, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
RANGES: dict[str, tuple[Triple, Triple]] = {
    "0..1": ((0.0,), (1.0,)),
    "0..255": ((0.0,), (1 / 255,)),
    "-1..1": ((0.5,), (0.5,)),
}
PRESETS = {
    "plain": Feed(),
    "torchvision": IMAGENET,
    "torchvision-v2": replace(IMAGENET, crop_fraction=crop_fraction(224, 232)),
    "timm": replace(IMAGENET, interpolation="bicubic"),
    "huggingface": replace(IMAGENET, interpolation="bicubic", crop_rounding="down"),
    "keras": Feed(std=(1 / 255,)),
    "keras-mobilenet-v3": Feed(std=(1 / 255,)),
    "keras-tf": Feed(mean=(0.5,), std=(0.5,)),
    "keras-torch": replace(IMAGENET, resize="stretch", crop_fraction=1.0),
    "keras-caffe": Feed(
        channel_order="bgr", mean=(103.939 / 255, 116.779 / 255, 123.68 / 255), std=(1 / 255,)
    ),
    "teachable-machine": Feed("crop", interpolation="lanczos", mean=(0.5,), std=(0.5,)),
    "ultralytics": Feed("crop"),
    "yolov5": replace(IMAGENET, crop_fraction=1.0, crop_rounding="down"),
}
_FAMILIES = (
    "yolov5",
    "yolov7",
    "yolov8",
    "yolov10",
    "yolox",
    "yolo-nas",
    "detr",
    "rtdetr",
    "rfdetr",
)
DETECTOR_PRESETS = {name: name for name in _FAMILIES}
DETECTOR_PRESETS |= {"yolo11": "yolov8", "yolo26": "yolov10", "dfine": "rtdetr"}


def feed_flags(
    pixel_range: str | None = None,
    mean: str | None = None,
    std: str | None = None,
    **geometry: str | float | None,
) -> dict[str, Any]:
    """The fields of a feed that the user's flags set."""
    given: dict[str, Any] = {name: value for name, value in geometry.items() if value is not None}
    if pixel_range and (mean or std):
        raise BadInput(
            "Give --pixel-range or --mean and --std, not both: "
            "--mean and --std apply to pixels scaled to 0..1."
        )
    if pixel_range:
        given["mean"], given["std"] = RANGES[pixel_range]
    if mean:
        given["mean"] = _numbers("--mean", mean)
    if std:
        given["std"] = _numbers("--std", std)
        if min(given["std"]) <= 0:
            raise BadInput(f"--std is {std}; its values must be above 0.")
    if "crop_fraction" in given and "crop" not in given.get("resize", "crop"):
        raise BadInput("--crop-fraction goes only with --resize crop or stretch-crop.")
    if not 0.1 <= given.get("crop_fraction", 1) <= 1:
        raise BadInput(f"--crop-fraction is {given['crop_fraction']}; it must be from 0.1 to 1.")
    return given


def overridden(feed: Feed, flags: Mapping[str, Any]) -> Feed:
    if "crop_fraction" in flags and "crop" not in feed.resize:
        feed = replace(feed, resize="crop")
    feed = replace(feed, **flags)
    return feed if "crop" in feed.resize else replace(feed, crop_fraction=1.0, crop_rounding="even")


def _numbers(flag: str, text: str) -> Triple:
    try:
        values = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise BadInput(f"{flag} is {text!r}; give one number or three, such as 0.485,0.456,0.406.")
    if max(map(abs, values)) > 2:
        raise BadInput(
            f"{flag} is {text!r}, but it applies to pixels scaled to 0..1. Divide it by 255."
        )
    return values
