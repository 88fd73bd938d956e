"""How a foreign model expects to be fed: geometry, channel order and normalisation."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec

Triple = tuple[float, ...]
METADATA_KEY = "covey.wrapping"


class Feed(Struct, frozen=True):
    """`mean` and `std` apply to pixels scaled to 0..1, in the model's own channel order."""

    resize: Literal["stretch", "crop", "pad"] = "stretch"
    crop_fraction: float = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    mean: Triple = (0.0,)
    std: Triple = (1.0,)

    def spec(self, height: int, width: int, channels: int) -> PictureSpec:
        depth: Literal[1, 3] = 1 if channels == 1 else 3
        return PictureSpec(
            height, width, depth, self.resize, self.crop_fraction, self.interpolation
        )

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


IMAGENET = Feed("crop", 0.875, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_RANGES = {
    "0..1": ((0.0,), (1.0,)),
    "0..255": ((0.0,), (1 / 255,)),
    "-1..1": ((0.5,), (0.5,)),
}
PRESETS = {
    "plain": Feed(),
    "torchvision": IMAGENET,
    "timm": replace(IMAGENET, interpolation="bicubic"),
    "keras": Feed(std=(1 / 255,)),
    "keras-tf": Feed(mean=(0.5,), std=(0.5,)),
    "keras-caffe": Feed(
        channel_order="bgr", mean=(103.939 / 255, 116.779 / 255, 123.68 / 255), std=(1 / 255,)
    ),
    "ultralytics": Feed("crop"),
}


def choose_feed(
    preset: str | None,
    pixel_range: str | None,
    mean: str | None,
    std: str | None,
    **geometry: str | float | None,
) -> Feed:
    """A preset, with whatever else was given in place of its own values."""
    feed = PRESETS[preset or "plain"]
    if pixel_range and (mean or std):
        raise BadInput(
            "Give --pixel-range or --mean and --std, not both: "
            "--mean and --std apply to pixels scaled to 0..1."
        )
    if pixel_range:
        feed = replace(feed, mean=_RANGES[pixel_range][0], std=_RANGES[pixel_range][1])
    if mean:
        feed = replace(feed, mean=_numbers("--mean", mean))
    if std:
        feed = replace(feed, std=_numbers("--std", std))
    if min(feed.std) <= 0:
        raise BadInput(f"--std is {std}; its values must be above 0.")
    given = {name: value for name, value in geometry.items() if value is not None}
    if "crop_fraction" in given and given.setdefault("resize", "crop") != "crop":
        raise BadInput("--crop-fraction goes only with --resize crop.")
    feed = replace(feed, **given)
    if not 0.1 <= feed.crop_fraction <= 1:
        raise BadInput(f"--crop-fraction is {feed.crop_fraction}; it must be from 0.1 to 1.")
    return feed if feed.resize == "crop" else replace(feed, crop_fraction=1.0)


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
