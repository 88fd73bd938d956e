"""Getting a backbone as an ONNX file: uint8 N×H×W×C in, float32 features out.

A converted backbone is cached, so only its first use needs torch or the network.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from covey_core.errors import BadInput
from covey_core.files import sha256_file, write_atomically
from covey_core.inputs.specs import InputSpec, PictureSpec
from covey_core.names import LONGEST_NAME
from covey_export.importing.intake import dims_of
from covey_export.named_sets import cache_folder
from covey_export.onnx.graphs import is_quantised
from covey_export.onnx.int8 import to_int8
from covey_export.training.heads import hub
from covey_export.training.heads.converted import Converted, cached
from covey_export.training.heads.from_onnx import as_backbone, trial_pictures, whole_picture

_CACHE_FORMAT = 1


@dataclass(frozen=True)
class Source:
    """`location` is a hub name, a folder or an ONNX file. `side` replaces the model's own size."""

    name: str
    location: str
    side: int | None = None
    int8: bool = False

    def __str__(self) -> str:
        where = (
            Path(self.location).resolve().name if Path(self.location).exists() else self.location
        )
        return where + " in int8" * self.int8


@dataclass(frozen=True)
class Backbone:
    name: str
    path: Path
    sha256: str
    spec: InputSpec
    origin: str
    int8: bool = False


DEFAULTS = (
    Source("dinov2-small-154px-int8", "facebook/dinov2-small", 154, int8=True),
    Source("mobilenetv2", "timm/mobilenetv2_100.ra_in1k"),
    Source("dinov2-base-168px-int8", "facebook/dinov2-base", 168, int8=True),
    Source("resnet50", "timm/resnet50.a1_in1k"),
    Source("dinov2-small", "facebook/dinov2-small"),
    Source("resnet18", "timm/resnet18.a1_in1k"),
)
"""All are under Apache-2.0. A pool of fewer members takes the first."""


def sources_for(locations: Sequence[str]) -> list[Source]:
    """What `--backbone` names, each once, under distinct names."""
    sources: dict[str, Source] = {}
    for location in dict.fromkeys(locations):
        path = Path(location)
        known = [s for s in DEFAULTS if s.name == location.lower() and not path.exists()]
        stem = path.stem if path.is_file() else path.resolve().name
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", stem.partition(".")[0]).strip("-_") or "backbone"
        source = known[0] if known else Source(stem[: LONGEST_NAME - 10], location)
        name, number = source.name, 1
        while name in sources:
            name = f"{source.name}-{(number := number + 1)}"
        sources[name] = replace(source, name=name)
    return list(sources.values())


def obtain(source: Source, say: Callable[[str], None]) -> Backbone:
    """Raises a `CoveyError` that says why, if the backbone cannot be had."""
    local = Path(source.location)
    if local.is_file():  # it may keep its weights in a side file, so it is always read anew
        data, feeding = as_backbone(local)
        say(f"{source}: {feeding}.")
        identity: object = hashlib.sha256(data).hexdigest()
    elif local.is_dir():
        identity = [sha256_file(local / name) for name in hub.FILES if (local / name).is_file()]
    else:
        identity = source.location
    key = hashlib.sha256(repr((identity, source.side, source.int8)).encode()).hexdigest()
    path = _folder() / f"{key[:32]}.onnx"
    converted = cached(path)
    if converted is None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not local.is_file():
            folder = hub.model_folder(source.location)
            say(f"Converting {source} to ONNX. This is done once.")
            data = _from_folder(folder, source)
        write_atomically(path, data)
        converted = Converted(hashlib.sha256(data).hexdigest(), *_examined(path))
        converted.keep(path)
    origin = f"covey train: {source}"
    return Backbone(source.name, path, converted.sha256, converted.spec, origin, converted.int8)


def any_converted() -> bool:
    return any(_folder().glob("*.json"))


def _folder() -> Path:
    return cache_folder() / f"backbones-{_CACHE_FORMAT}"


def _examined(path: Path) -> tuple[PictureSpec, bool]:
    """What a backbone takes, and whether it is in int8."""
    model = onnx.load(path)
    return whole_picture(*(side or 0 for side in dims_of(model)[1:])), is_quantised(model)


def _from_folder(folder: Path, source: Source) -> bytes:
    """torch runs in a process of its own, which gives its memory back before quantising starts."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "float.onnx")
        module = f"{__package__}.from_folder"
        command = [sys.executable, "-m", module, str(folder), str(source.side or 0), str(path)]
        run = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if run.returncode:
            ended = f"its process ended with status {run.returncode}, perhaps for lack of memory"
            cause = run.stdout.strip().rpartition("\n")[2] or ended
            raise BadInput(f"It could not be converted: {cause}", "bad_model")
        if not source.int8:
            return path.read_bytes()
        return to_int8(path, source.name, trial_pictures(_examined(path)[0]), {})
