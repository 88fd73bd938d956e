"""How many pixels an AVIF file codes. Its decoder makes them all, whatever size the file states.

The boxes are those of ISO/IEC 14496-12, and the sequence header is in section 5.5 of AV1.
"""

from collections.abc import Iterator

_MOST_PARTS = 4096  # boxes, items, extents or units in one list
_SEQUENCE_HEADER = 1


class _Bits:
    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def take(self, count: int) -> int:
        start, self._at = self._at // 8, self._at + count
        end = -(-self._at // 8)
        if end > len(self._data):
            raise ValueError("it ends too soon")
        return int.from_bytes(self._data[start:end], "big") >> (-self._at % 8) & (1 << count) - 1


def coded_pixels(data: bytes) -> int:
    """Over all its pictures: tiles, transparency and thumbnails. ValueError if it is damaged."""
    file = memoryview(data)
    if data[8:12] != b"avif" and any(name == b"moov" for name, _ in _boxes(file)):
        raise ValueError("it is an animation of no known brand")
    meta = _box(file, b"meta")[4:]
    infos = _box(meta, b"iinf")
    coded = set()
    for _, info in _boxes(infos[6 if infos[0] == 0 else 8 :]):
        end = 6 if info[0] == 2 else 8
        if bytes(info[end + 2 : end + 6]) == b"av01":
            coded.add(int.from_bytes(info[4:end], "big"))
    total, left = 0, 4 * len(data)  # items may overlap, but not without end
    for item, is_inner, extents in _places(_Bits(_box(meta, b"iloc"))):
        if item in coded:
            source = _box(meta, b"idat") if is_inner else file
            parts = [
                source[start : start + length if length else None] for start, length in extents
            ]
            if (left := left - sum(map(len, parts))) < 0:
                raise ValueError("its pictures overlap")
            total += max(_frames(memoryview(b"".join(parts))))
    return total


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    for _ in range(_MOST_PARTS):
        if len(data) < 8:
            return
        size, start = int.from_bytes(data[:4], "big") or len(data), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16], "big"), 16
        yield bytes(data[4:8]), data[start:size]
        data = data[max(size, start) :]
    raise ValueError("it has too many boxes")


def _box(data: memoryview, name: bytes) -> memoryview:
    for found, content in _boxes(data):
        if found == name and len(content):
            return content
    raise ValueError(f"it has no {name.decode()} box")


def _places(bits: _Bits) -> Iterator[tuple[int, bool, list[tuple[int, int]]]]:
    """Each item's number, whether it lies in the `idat` box, and its offsets and lengths."""
    version, left = bits.take(32) >> 24, _MOST_PARTS
    offset, length, base, index = (8 * bits.take(4) for _ in range(4))
    number = 32 if version == 2 else 16
    for _ in range(bits.take(number)):
        item, method = bits.take(number), bits.take(16) & 15 if version else 0
        bits.take(16)
        start, count, extents = bits.take(base), bits.take(16), []
        if (left := left - 1 - count) < 0:
            raise ValueError("it has too many parts")
        for _ in range(count):
            bits.take(index if version else 0)
            extents.append((start + bits.take(offset), bits.take(length)))
        yield item, method == 1, extents


def _frames(data: memoryview) -> Iterator[int]:
    """The largest frame that each sequence header in an item allows."""
    for _ in range(256):
        if not len(data):
            return
        header, at = data[0], 2 if data[0] & 4 else 1
        size = 0 if header & 2 else len(data)
        for shift in range(0, 56, 7) if header & 2 else ():
            size, at = size | (data[at] & 127) << shift, at + 1
            if data[at - 1] < 128:
                break
        if header >> 3 & 15 == _SEQUENCE_HEADER:
            yield _largest_frame(_Bits(data[at : at + size]))
        data = data[at + size :]
    raise ValueError("a picture has too many parts")


def _largest_frame(bits: _Bits) -> int:
    if bits.take(5) & 1:  # the short form of a still picture
        bits.take(5)
    else:
        delay = 0
        if bits.take(1):  # timing
            bits.take(64)
            if bits.take(1):
                bits.take(next(zeros for zeros in range(33) if zeros == 32 or bits.take(1)))
            if bits.take(1):
                delay = bits.take(5) + 1
                bits.take(42)
        has_display_delay = bits.take(1)
        for _ in range(bits.take(5) + 1):  # operating points
            if bits.take(17) & 31 > 7:
                bits.take(1)
            if delay and bits.take(1):
                bits.take(2 * delay + 1)
            if has_display_delay and bits.take(1):
                bits.take(4)
    width, height = bits.take(4) + 1, bits.take(4) + 1
    return (bits.take(width) + 1) * (bits.take(height) + 1)
