"""Backbones as ONNX files, from an input to its features. Each is converted once, and cached."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import onnx

from covey_core.errors import BadInput
from covey_core.files import sha256_file, write_atomically
from covey_core.inputs.specs import InputSpec
from covey_core.names import LONGEST_NAME
from covey_core.pool import Pool
from covey_core.pool.editor import FLOAT_TOLERANCE
from covey_core.pool.manifest import Member, member_file
from covey_export.named_sets import cache_folder
from covey_export.onnx.graphs import is_quantised
from covey_export.training.heads import hub

# Processors' int8 kernels differ by roundings, which a backbone's layers then enlarge.
INT8_TOLERANCE = 0.25
_CACHE_FORMAT = 1
_MOST_FEATURES = 16_384


@dataclass(frozen=True)
class Source:
    """`location` is a hub name, a folder or an ONNX file. `side` replaces the model's own size.

    The rest is for those that covey builds itself: the layers that stay float within int8, quarter
    turns of the picture, and which of MobileNetV2's 19 layers give the features. With `two_views`,
    those are averaged with the features of the picture mirrored along its diagonal.
    """

    name: str
    location: str
    side: int | None = None
    int8: bool = False
    float_layers: tuple[str, ...] = ()
    turns: int = 0
    layers: tuple[int, ...] = ()
    two_views: bool = False

    def __str__(self) -> str:
        path = Path(self.location)
        where = path.resolve().name if path.exists() else self.location
        if self.layers:
            return (
                f"{where}, turned by {90 * self.turns}°, layers {','.join(map(str, self.layers))}"
            )
        return f"{where} in int8" if self.int8 else where


@dataclass(frozen=True)
class BackboneFile:
    """`name`, `origin` and `tolerance` are those of the member that is a head on it."""

    name: str
    path: Path
    sha256: str
    spec: InputSpec
    origin: str
    tolerance: float


class _CacheRecord(msgspec.Struct):
    sha256: str
    spec: InputSpec
    int8: bool


DEFAULTS = (
    Source("dinov2-small-154px-int8", "facebook/dinov2-small", 154, int8=True),
    Source("mobilenetv2", hub.MOBILENET),
    # Rounding their inputs would move these two layers' outputs by 31% and 96%.
    Source(
        "dinov2-base-168px-int8",
        "facebook/dinov2-base",
        168,
        int8=True,
        float_layers=("encoder.layer.8.mlp.fc2", "encoder.layer.11.mlp.fc2"),
    ),
)
"""For pictures. All are under Apache-2.0. A pool of fewer members takes the first."""

# Of MobileNetV2: its last layer, and those that end at an eighth and a sixteenth of the side.
USUAL_LAYERS = (18, 6, 13)
MIDDLE_LAYERS = tuple(range(7, 18))
_LATE_LAYERS = (3, 14, 15, 16, 17)
_VIEWS = (
    (224, 0, _LATE_LAYERS),
    (256, 3, MIDDLE_LAYERS),
    (256, 2, USUAL_LAYERS),
    (192, 1, _LATE_LAYERS),
    (160, 1, MIDDLE_LAYERS),
    (224, 2, MIDDLE_LAYERS),
    (192, 0, MIDDLE_LAYERS),
    (256, 1, _LATE_LAYERS),
)
MOBILENETS = tuple(
    Source(f"m{index:02}", hub.MOBILENET, side, turns=turns, layers=layers, two_views=True)
    for index, (side, turns, layers) in enumerate(_VIEWS)
)
"""For --pretrained. Each has its own size, turn and layers, so that they make other mistakes."""

_NAMED = (
    *DEFAULTS,
    Source("dinov2-small", "facebook/dinov2-small"),
    Source("resnet50", "timm/resnet50.a1_in1k"),
    Source("resnet18", "timm/resnet18.a1_in1k"),
)


def sources_for(locations: Sequence[str]) -> list[Source]:
    """What `--backbone` names, each once, under distinct names."""
    sources: dict[str, Source] = {}
    for location in dict.fromkeys(locations):
        path = Path(location)
        known = [s for s in _NAMED if s.name == location.lower() and not path.exists()]
        stem = path.stem if path.is_file() else path.resolve().name
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", stem.partition(".")[0]).strip("-_") or "backbone"
        source = known[0] if known else Source(stem[: LONGEST_NAME - 10], location)
        name, number = source.name, 1
        while name in sources:
            number += 1
            name = f"{source.name}-{number}"
        sources[name] = replace(source, name=name)
    return list(sources.values())


def require_width(width: int) -> None:
    if not 1 < width <= _MOST_FEATURES:
        text = f"It gives {width:,} values an input; a backbone gives 2 to {_MOST_FEATURES:,}."
        raise BadInput(text, "bad_model")


def backbone_of(pool: Pool, head: Member) -> BackboneFile:
    """The backbone of one of a pool's heads, for fitting another head on it."""
    assert head.backbone is not None
    sha256 = head.backbone.sha256
    path = pool.checked(member_file(sha256))
    return BackboneFile(head.name, path, sha256, head.input, head.origin, head.tolerance)


def cached(
    source: Source, settings: tuple[object, ...], convert: Callable[[], tuple[bytes, InputSpec]]
) -> BackboneFile:
    """What `convert` gave for this source and these settings. It is called if need be."""
    local = Path(source.location)
    converted = None
    identity: object = hub.PINS.get(source.location, source.location)
    if local.is_file():  # it may keep its weights in a side file, so it is always read anew
        converted = convert()
        identity = hashlib.sha256(converted[0]).hexdigest()
    elif local.is_dir():
        identity = [sha256_file(local / name) for name in hub.FILES if (local / name).is_file()]
    key = hashlib.sha256(repr((identity, *settings)).encode()).hexdigest()
    path = cache_folder() / f"backbones-{_CACHE_FORMAT}" / f"{key[:32]}.onnx"
    record = _record_of(path) or _store(path, *(converted or convert()))
    tolerance = INT8_TOLERANCE if record.int8 else FLOAT_TOLERANCE
    origin = f"covey train: {source}"
    return BackboneFile(source.name, path, record.sha256, record.spec, origin, tolerance)


def _record_of(path: Path) -> _CacheRecord | None:
    """None unless the record is there, and the file is still the one that it describes."""
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=_CacheRecord)
        if sha256_file(path) == record.sha256:
            return record
    return None


def _store(path: Path, data: bytes, spec: InputSpec) -> _CacheRecord:
    int8 = is_quantised(onnx.load_from_string(data))
    record = _CacheRecord(hashlib.sha256(data).hexdigest(), spec, int8)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    write_atomically(path.with_suffix(".json"), msgspec.json.encode(record))
    return record
