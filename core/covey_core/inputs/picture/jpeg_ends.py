"""A JPEG that lacks only its end marker, as some cameras send, is whole. One cut short is not."""

import io
import re

from PIL import Image

_FILLERS = (b"\x00" * 16, b"\xa5\x5a\xc3\x3c" * 4)  # the decoder reads up to 8 bytes ahead
_SCAN = re.compile(
    rb"\xff\xda\x00(?:\x08\x01(..)|\x0a\x02(.{4})|\x0c\x03(.{6})|\x0e\x04(.{8}))(...)", re.S
)


def decode_unended(data: bytes, side: int) -> Image.Image | None:
    """The picture, if its pixels do not depend on what is put after its last byte."""
    histograms = []
    for filler in _FILLERS:
        image = Image.open(io.BytesIO(data.rstrip(b"\xff") + filler), formats=["JPEG"])
        if image.info.get("progressive"):  # it gives no pixels before the marker
            if not _has_every_scan(data, len(image.getbands())):
                return None
            image = Image.open(io.BytesIO(data.rstrip(b"\xff") + filler + b"\xff\xd9"))
        image.draft(None, (side, side))
        try:
            histograms.append(image.histogram())
        except OSError:
            return None
    return image if histograms[0] == histograms[1] else None


def _has_every_scan(data: bytes, channels: int) -> bool:
    """Whether some scan gives the last bit of each of each channel's 64 coefficients."""
    finished = set()
    for scan in _SCAN.finditer(data, max(0, data.rfind(b"\xff\xc2\x00"))):
        *channel_lists, (first, last, bits) = scan.groups(b"")
        if not bits & 0x0F:
            named = b"".join(channel_lists)[::2]
            finished |= {(channel, k) for channel in named for k in range(first, last + 1)}
    return len(finished) == 64 * channels
