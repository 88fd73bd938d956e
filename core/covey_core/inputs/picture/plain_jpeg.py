"""Recognising the JPEGs that cameras send: whole, 8-bit, grey or colour, and in one scan.

Their decoding takes time and memory in proportion to their stated size, whatever else they hold.
Pillow takes longer to read a header than to decode a small picture, so this walks the segments.
"""

import struct
from typing import NamedTuple

from PIL import ExifTags, Image

_SEGMENT = struct.Struct(">HH")
_FRAME = struct.Struct(">BHHB")
_BASELINE, _EXTENDED, _SCAN, _APP1 = 0xFFC0, 0xFFC1, 0xFFDA, 0xFFE1
_PASSED_OVER = frozenset({0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)})
_MODES = {1: "L", 3: "RGB"}
_MOST_SEGMENTS = 32


class PlainJpeg(NamedTuple):
    """`size` is as stored, before any turn by the EXIF `orientation`."""

    size: tuple[int, int]
    mode: str
    orientation: int


def plain_jpeg(data: bytes) -> PlainJpeg | None:
    """None for all that is unusual, which `open_picture` then judges."""
    if not data.startswith(b"\xff\xd8"):
        return None
    at, frame, exif = 2, None, b""
    try:
        for _ in range(_MOST_SEGMENTS):
            marker, length = _SEGMENT.unpack_from(data, at)
            start, at = at + 4, at + 2 + length
            if marker == _APP1:
                if exif or not data.startswith(b"Exif\0\0", start):
                    return None  # XMP can turn a picture too
                exif = data[start:at]
            elif marker in (_BASELINE, _EXTENDED) and frame is None:
                frame = _FRAME.unpack_from(data, start)
            elif marker == _SCAN and frame:
                bits, height, width, channels = frame
                whole = data[start] == channels and data.rfind(b"\xff\xd9") > at
                if whole and bits == 8 and width and height:
                    return PlainJpeg((width, height), _MODES[channels], _orientation(exif))
                return None
            elif marker not in _PASSED_OVER:
                return None
    except Exception:  # damaged EXIF data raises many kinds of error
        return None
    return None


def _orientation(segment: bytes) -> int:
    if not segment:
        return 1
    exif = Image.Exif()
    exif.load(segment)
    return int(exif.get(ExifTags.Base.Orientation, 1))
