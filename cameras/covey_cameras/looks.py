"""What a coordinator and a camera's process say to one another, and which sources it may open.

A message is its length and then MessagePack. The first is the source; after it, each `Look` gets
one `Seen`. So the coordinator sets the pace, and no backlog can form.
"""

import re
import struct
from pathlib import Path

import msgspec
from msgspec import Struct

from covey_cameras.regions import WHOLE, Region
from covey_cameras.sources.addresses import camera_url, is_url
from covey_core.datasets.sounds import SOUNDS
from covey_core.errors import BadInput

LENGTH = struct.Struct("<I")
MOST_PIXELS = 16_800_000
LONGEST_SOUND = 30.0  # seconds

# ALSA's `file` and `tee` devices write files and run commands.
_MICROPHONE = re.compile(r"mic(:(?!.*\b(file|tee)\b)[\w.,=:-]+)?", re.IGNORECASE)
_USB_CAMERA = re.compile(r"/dev/(video\d+|v4l/by-(id|path)/[^/]+)")


class Want(Struct, frozen=True):
    """A region of the frame or, with `seconds`, the latest sound.

    It is left out of the reply if it is still like `known`, the sketch of an earlier `Cut`.
    """

    region: Region = WHOLE
    seconds: float = 0.0
    known: bytes = b""


class Look(Struct, frozen=True):
    """`wants` is by sensor. A `snapshot` gives the last frame whole, and moves on to no other."""

    wants: dict[str, Want]
    snapshot: bool = False


class Cut(Struct, frozen=True):
    data: bytes = b""
    sketch: bytes = b""
    problem: str | None = None


class Seen(Struct, frozen=True):
    """With a `problem`, the camera is offline, and may be opened anew after `pause` seconds."""

    cuts: dict[str, Cut] = {}
    snapshot: bytes = b""
    size: tuple[int, int] | None = None
    problem: str | None = None
    pause: float = 0.0


def framed(message: object) -> bytes:
    data = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(data)) + data


def checked_source(source: str) -> str:
    """Refuse all but the listed kinds. No message repeats it, since it may hold a password."""
    source = source.strip()
    if is_url(source):
        camera_url(source)
    elif not (_MICROPHONE.fullmatch(source) or _USB_CAMERA.fullmatch(source) or _is_here(source)):
        raise BadInput(
            "A camera's source is an rtsp://, rtsps://, http:// or https:// URL; a USB camera "
            "such as /dev/video0; mic or mic:DEVICE; or the full path of a folder or recording "
            "that exists on the coordinator's machine."
        )
    return source


def gives_only_sound(source: str) -> bool:
    path = Path(source)
    is_recording = path.is_absolute() and path.is_file() and SOUNDS.seems_one(path)
    return bool(_MICROPHONE.fullmatch(source)) or (is_recording and path.suffix.lower() != ".webm")


def _is_here(source: str) -> bool:
    path = Path(source)
    try:
        return path.is_absolute() and (path.is_dir() or path.is_file())
    except (OSError, ValueError):
        return False
