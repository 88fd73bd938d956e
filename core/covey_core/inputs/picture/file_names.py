"""Telling, without decoding it, whether a file is meant to be a picture."""

import re
from pathlib import Path

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".heic", ".heif", ".hif", ".bmp", ".tif", ".tiff", ".gif"),
    # covey does not read these, and says so.
    *(".jxl", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".qoi", ".psd", ".exr"),
    *(".svg", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", "~")
_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}"
    rb"|....ftyp(?:avi[fs]|hei[cx]|mif1)|\xff\x0a|\0\0\0\x0c(?:JXL|jP)",
    re.DOTALL,
)


def seems_a_picture(path: Path) -> bool:
    """By its name or, as cameras write `snapshot.cgi` or no extension, by its first bytes."""
    name = path.name.lower()
    if name.endswith(_SUFFIXES):
        return True
    if name.endswith(_UNFINISHED) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_START.match(file.read(16)))
    except OSError:
        return False
