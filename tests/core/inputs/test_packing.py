"""However a JPEG becomes a tensor, quickly, on a device or the long way, it is the same one."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.picture import decoding, packing
from covey_core.inputs.picture.fitting import fit, side_needed
from covey_core.inputs.picture.kind import Pictures
from covey_core.inputs.specs import PictureSpec

LARGE, MOST = [PictureSpec(224, 224)], decoding.MAX_PIXELS
SPECS = st.builds(
    PictureSpec,
    st.integers(160, 400),
    st.integers(160, 400),
    st.just(3),
    st.sampled_from(["stretch", "crop", "pad", "pad-corner", "stretch-crop"]),
    st.sampled_from([1.0, 0.875]),
    st.sampled_from(["bilinear", "bicubic", "opencv"]),
)


def jpeg(size=(200, 120), mode="RGB", orientation=None, **options):
    noise = np.random.default_rng(0).integers(256, size=(4, 5, 3)).astype(np.uint8)
    buffer, exif = io.BytesIO(), Image.Exif()
    if orientation is not None:
        exif[274] = orientation
        options["exif"] = exif
    Image.fromarray(noise).resize(size).convert(mode).save(buffer, "JPEG", quality=40, **options)
    return buffer.getvalue()


def the_long_way(data, specs):
    image = decoding.open_picture(data)
    size, turned = image.size, image.getexif().get(274) in (5, 6, 7, 8)
    decoded = decoding.decode(image, side_needed(specs))
    return [fit(decoded, spec, size[::-1] if turned else size) for spec in specs]


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 783), st.integers(1, 783)) | st.just((781, 783)),
    st.sampled_from(["L", "RGB"]),
    st.none() | st.integers(0, 9),
    st.integers(0, 2),
    st.lists(SPECS, min_size=1, max_size=2, unique=True),
)
def test_every_way_gives_the_same_tensors_and_geometry(size, mode, orientation, sampling, specs):
    data = jpeg(size, mode, orientation, subsampling=sampling)
    here, packed = Pictures().open(data, specs, MOST).prepare(), packing.pack(data, specs, MOST)
    ways = zip(the_long_way(data, specs), here, packed, packing.recipes(specs), strict=True)
    for right, prepared, sent, recipe in ways:
        assert np.array_equal(prepared.tensor, right.tensor)
        assert np.array_equal(packing.unpack(recipe, [sent.payload])[0], right.tensor)
        assert sent.geometry == prepared.geometry == right.geometry


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(2, 1100), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_jpeg_is_refused_by_a_device_or_read_as_the_coordinator_reads_it(changes):
    data = bytearray(jpeg(orientation=6))
    for place, value in changes:
        data[place] = value
    if packed := packing.pack(bytes(data), LARGE, MOST):
        try:
            there = packing.unpack(packing.recipes(LARGE)[0], [packed[0].payload])
        except BadInput:
            return
        (here,) = Pictures().open(bytes(data), LARGE, MOST).prepare()
        assert np.array_equal(there[0], here.tensor) and packed[0].geometry == here.geometry


def claiming(width, height):
    data = jpeg()
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + height.to_bytes(2, "big") + width.to_bytes(2, "big") + data[at + 4 :]


@pytest.mark.parametrize(
    "data",
    [
        jpeg(progressive=True),
        jpeg(mode="CMYK"),
        jpeg(xmp=b'<x tiff:Orientation="6"/>'),
        jpeg()[:-2],
        jpeg()[:900],
        claiming(60_000, 60_000),
        claiming(2000, 1500),
        claiming(0, 10),
        decoding.to_png(np.zeros((9, 9), np.uint8)),
        b"",
    ],
    ids=range(10),
)
def test_what_is_unusual_or_heavy_is_neither_sent_to_a_device_nor_taken_by_it(data):
    assert packing.pack(data, LARGE, MOST) is None
    with pytest.raises(CoveyError):
        packing.unpack(packing.recipes(LARGE)[0], [data])


def test_a_file_is_sent_only_if_it_is_smaller_and_within_the_limit_of_pixels():
    assert packing.pack(jpeg(), LARGE, MOST)
    assert packing.pack(jpeg(), LARGE, 200 * 120 - 1) is None
    assert packing.pack(jpeg() + bytes(150_000), LARGE, MOST) is None
    assert packing.recipes([PictureSpec(28, 28, 1)]) == []
