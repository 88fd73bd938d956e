"""A point of a member's input leads back to the same point of the picture that was sent."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from covey_core.inputs.kinds import kind_of
from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec


@settings(max_examples=60)
@given(
    st.tuples(st.integers(300, 1500), st.integers(300, 1500)),
    st.sampled_from(["stretch", "crop", "pad", "pad-corner", "stretch-crop"]),
    st.tuples(st.floats(0.47, 0.53), st.floats(0.47, 0.53)),
    st.booleans(),
)
def test_a_spot_is_found_again_through_any_crop_padding_turn_or_reduction(size, how, at, turned):
    upright, exif, file = Image.new("L", size), Image.Exif(), io.BytesIO()
    x, y = (round(share * side) for share, side in zip(at, size, strict=True))
    upright.paste(255, (x - 30, y - 30, x + 30, y + 30))
    exif[0x0112] = 6 if turned else 1
    (upright.rotate(90, expand=True) if turned else upright).save(file, "JPEG", exif=exif)
    spec = PictureSpec(192, 256, 1, how, 0.875 if "crop" in how else 1)
    ((tensor, geometry, *_),) = kind_of(spec).open(file.getvalue(), [spec], 10**8).prepare()
    rows, columns = np.nonzero(tensor[..., 0] > 180)
    found = (
        np.interp(columns.mean() + 0.5, (0, 256), (geometry.left, geometry.right)),
        np.interp(rows.mean() + 0.5, (0, 192), (geometry.top, geometry.bottom)),
    )
    assert (geometry.width, geometry.height) == size
    assert found == pytest.approx((x, y), abs=max(size) / 192)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("times", [2, 6])
def test_shrinking_rounds_as_opencv_does(channels, times):
    """By an even factor, it takes the mean of the four middle pixels, with halves rounded up."""
    pixels = np.random.default_rng(0).integers(0, 256, (70 * times, 9 * times, channels), np.uint8)
    middle = slice(times // 2 - 1, times // 2 + 1)
    sums = pixels.reshape(70, times, 9, times, -1)[:, middle, :, middle].sum(axis=(1, 3))
    spec = PictureSpec(70, 9, channels, "stretch", interpolation="opencv")
    assert np.array_equal(preprocess(pixels.squeeze(), spec), (sums + 2) // 4)
