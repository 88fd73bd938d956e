"""Reading a Hugging Face `preprocessor_config.json`, or timm's `config.json`, as a feed."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from covey_export.importing.feeds import Feed, Triple, crop_fraction

Size = tuple[int, int]
Reading = tuple[Feed, Size | None, dict[str, str]]
"""A feed, its size, and by a feed's field what covey cannot follow."""

Side = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
# A tuple of fixed length in this union crashes msgspec 0.23.
Sides = Side | list[Side] | dict[str, Side | None] | None

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
# Older files leave much to the processor's class: what a bare size means, and the filter.
_BY_SHORTER_SIDE = {"convnext", "bit", "clip", "levit", "poolformer", "mobilevit"}
_BY_SHORTER_SIDE |= {"mobilenetv1", "mobilenetv2"}
_SQUARE = {"vit", "deit", "beit", "efficientnet", "siglip", "segformer"}
_BILINEAR = {"vit", "mobilenetv1", "mobilenetv2", "segformer"}


class _Processor(Struct):
    image_processor_type: str | None = None
    feature_extractor_type: str | None = None
    do_resize: bool | None = True
    size: Sides = None
    resample: int | None = None
    do_center_crop: bool | None = None
    crop_size: Sides = None
    crop_pct: Positive | None = None
    do_pad: bool | None = None
    do_rescale: bool | None = True
    rescale_factor: Positive = 1 / 255
    rescale_offset: bool | None = False
    do_normalize: bool | None = None
    image_mean: float | Triple | None = None
    image_std: Positive | tuple[Positive, ...] | None = None
    include_top: bool | None = True
    do_flip_channel_order: bool | None = None
    do_flip_channels: bool | None = None

    @property
    def family(self) -> str:
        name = self.image_processor_type or self.feature_extractor_type or ""
        return re.sub("(ImageProcessor|FeatureExtractor).*", "", name).lower()


class _Timm(Struct):
    input_size: tuple[int, Side, Side]
    mean: Annotated[Triple, Meta(min_length=1)]
    std: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    interpolation: str = "bicubic"
    crop_pct: Positive = 0.875
    crop_mode: str = "center"


def read_config(path: Path) -> Reading | None:
    """None for a `config.json` that is not timm's."""
    is_processor = path.name != "config.json"
    try:
        config = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if timm := config.get("pretrained_cfg") or config.get("data_config"):
            return _from_timm(msgspec.convert(timm, _Timm))
        return _from_processor(msgspec.convert(config, _Processor)) if is_processor else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        unread = f"its preprocessing is in a form that cannot be read ({error})"
        return (Feed(), None, dict.fromkeys(("resize", "std"), unread)) if is_processor else None


def _from_timm(config: _Timm) -> Reading:
    resize = {"center": "crop", "squash": "stretch-crop"}.get(config.crop_mode)
    fields: dict[str, Any] = {"mean": config.mean, "std": config.std}
    unclear = {}
    if resize and 0.1 <= config.crop_pct <= 1:
        fields |= {"resize": resize, "crop_fraction": config.crop_pct}
    else:
        unclear["resize"] = f"it takes a {config.crop_mode!r} crop of {config.crop_pct}"
    if config.interpolation in _FILTERS.values():
        fields["interpolation"] = config.interpolation
    else:
        unclear["interpolation"] = f"it is resized with {config.interpolation!r}"
    return Feed(**fields), config.input_size[1:], unclear


def _from_processor(config: _Processor) -> Reading:
    family, unclear = config.family, {}
    fields, size = _geometry(config) or ({}, None)
    if not fields:
        unclear["resize"] = f"pictures are brought to {config.size} and {config.crop_size}"
    if values := _values(config):
        fields["mean"], fields["std"] = values
    else:
        unclear["std"] = "it is normalised by values that are not stated for 1 or 3 channels"
    bicubic = family in (_BY_SHORTER_SIDE | _SQUARE) - _BILINEAR
    resample = 2 + bicubic if config.resample is None else config.resample
    if resample in _FILTERS:
        fields["interpolation"] = _FILTERS[resample]
    else:
        unclear["interpolation"] = f"it is resized with Pillow's filter {resample}"
    flips = [f for f in (config.do_flip_channel_order, config.do_flip_channels) if f is not None]
    if flips[0] if flips else family == "mobilevit":
        fields["channel_order"] = "bgr"
        fields |= {name: fields[name][::-1] for name in ("mean", "std") if name in fields}
    return Feed(**fields), size, unclear


def _geometry(config: _Processor) -> tuple[dict[str, Any], Size | None] | None:
    family, crops = config.family, config.do_center_crop
    if crops is None:
        crops = config.crop_size is not None and family not in ("beit", "efficientnet")
    crop = _sides(config.crop_size, shorter=False) if crops else None
    if not config.do_resize:
        return None if crops else ({"resize": "stretch"}, None)
    shorter = family in _BY_SHORTER_SIDE or config.crop_pct is not None
    size = _sides(config.size, shorter)
    unknown = crops and isinstance(config.size, int) and not shorter and family not in _SQUARE
    if size is None or config.do_pad or (crops and crop is None) or unknown:
        return None
    if family == "convnext" or (config.crop_pct and not crops):
        side = size if isinstance(size, int) else size[0]
        size, crop = int(side / (config.crop_pct or 0.875)), (side, side)
        if side >= 384:  # from this size on, ConvNeXt's processor does not crop
            size, crop = crop, None
    elif config.crop_pct or family == "poolformer":
        size = int((size if isinstance(size, int) else size[0]) / (config.crop_pct or 0.9))
    elif family == "levit" and isinstance(size, int):
        size = int(256 / 224 * size)
    if not isinstance(crop, tuple) or crop == size:
        return ({"resize": "stretch"}, size) if isinstance(size, tuple) else None
    resized = size if isinstance(size, tuple) else (size, size)
    fraction = crop_fraction(crop[0], resized[0])
    if not 0.1 <= fraction <= 1 or int(crop[1] / fraction) != resized[1]:
        return None
    resize = "stretch-crop" if isinstance(size, tuple) else "crop"
    return {"resize": resize, "crop_fraction": fraction, "crop_rounding": "down"}, crop


def _sides(stated: Sides, shorter: bool) -> Size | int | None:
    """A height and width, or the length of the shorter side."""
    if isinstance(stated, list):
        return (stated[0], stated[1]) if len(stated) == 2 else None
    if isinstance(stated, dict):
        given = {key: side for key, side in stated.items() if side}
        if set(given) == {"height", "width"}:
            return given["height"], given["width"]
        return given["shortest_edge"] if set(given) == {"shortest_edge"} else None
    return (stated, stated) if isinstance(stated, int) and not shorter else stated


def _values(config: _Processor) -> tuple[Triple, Triple] | None:
    """The mean and deviation, for pixels in 0..1, that do as all its steps do."""
    stated = config.image_mean is not None and config.family != "mobilevit"
    mean: Triple = (0.0,)
    std: Triple = (1.0,)
    if stated if config.do_normalize is None else config.do_normalize:
        if config.image_mean is None or config.image_std is None:
            return None
        mean, std = (
            v if isinstance(v, tuple) else (v,) for v in (config.image_mean, config.image_std)
        )
    if not {len(mean), len(std)} <= {1, 3}:
        return None
    if config.family == "efficientnet" and config.include_top:  # it divides once more
        again = config.image_std if isinstance(config.image_std, tuple) else ()
        if len(again) != 3:
            return None
        std = tuple(a * b for a, b in zip(std * (3 // len(std)), again, strict=True))
    scale = round(255 * config.rescale_factor, 9) if config.do_rescale else 255
    offset = bool(config.do_rescale and config.rescale_offset)
    return tuple((m + offset) / scale for m in mean), tuple(s / scale for s in std)
