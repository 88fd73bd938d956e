"""However a picture was saved, a member sees the pixels of the same picture saved plainly."""

import io

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from covey_core.errors import CoveyError, TooLarge, Unsupported
from covey_core.inputs.picture import decoding
from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec

pillow_heif.register_heif_opener()

SPEC = PictureSpec(24, 32)
Y, X = np.mgrid[:96, :128]
PLAIN = Image.fromarray(np.stack([2 * X, 2.5 * Y, 255 - X - Y], axis=2).astype(np.uint8))
GREY = PLAIN.convert("L")
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def distance(data, image, spec=SPEC):
    expected = np.asarray(image.convert("RGB").resize((spec.width, spec.height), Image.BILINEAR))
    return np.abs(preprocess(data, spec).astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("image", "form", "options", "same_as", "most"),
    [
        *[(PLAIN, form, {}, PLAIN, 0) for form in ("PNG", "BMP", "TIFF")],
        *[(GREY, form, {}, GREY, 0) for form in ("PNG", "BMP", "TIFF")],
        *[
            (PLAIN.quantize(), form, {}, PLAIN.quantize(), 0)
            for form in ("PNG", "BMP", "TIFF", "GIF")
        ],
        *[(DEEP, form, {}, GREY, 0) for form in ("PNG", "TIFF")],
        (DEEP.convert("I"), "TIFF", {}, GREY, 0),
        (Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF", {}, GREY, 0),
        (PLAIN.convert("CMYK"), "TIFF", {}, PLAIN, 0),
        (PLAIN, "WEBP", {"lossless": True}, PLAIN, 0),
        (PLAIN, "JPEG", {"quality": 95, "progressive": True}, PLAIN, 1),
        (PLAIN.convert("CMYK"), "JPEG", {"quality": 95}, PLAIN, 1),
        (
            PLAIN,
            "MPO",
            {"save_all": True, "append_images": [PLAIN.rotate(180)], "quality": 95},
            PLAIN,
            1,
        ),
        (PLAIN, "HEIF", {"quality": 95}, PLAIN, 2),
        (DEEP, "HEIF", {"quality": 95}, GREY, 2),
    ],
)
def test_every_form_gives_the_plain_picture(image, form, options, same_as, most):
    assert distance(saved(image, form, **options), same_as) <= most


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_a_rotated_photo_is_turned_upright(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if form == "TIFF" else {"quality": 95}
    data = saved(PLAIN.transpose(STORED_AS[orientation]), form, exif=exif.tobytes(), **quality)
    assert distance(data, PLAIN) <= 2


def test_real_rotated_photos_agree(shared_data):
    files = sorted((shared_data / "pictures" / "exif").glob("*.jpg"))
    seen = np.array([preprocess(file.read_bytes(), SPEC) for file in files], int)
    assert len(files) == 8 and np.abs(seen - seen[0]).mean(axis=(1, 2, 3)).max() < 3


@pytest.mark.parametrize(
    ("mode", "form"),
    [("RGBA", "PNG"), ("RGBA", "TIFF"), ("RGBA", "WEBP"), ("LA", "PNG"), ("P", "PNG")],
)
def test_what_is_transparent_becomes_white(mode, form):
    base = GREY.convert("RGB") if mode == "LA" else PLAIN.quantize(64).convert("RGB")
    clear, white = base.convert("RGBA"), base.copy()
    clear.paste((9, 9, 9, 0), (0, 0, 64, 96))
    white.paste("white", (0, 0, 64, 96))
    image = clear.quantize(255) if mode == "P" else clear.convert(mode)
    assert distance(saved(image, form, lossless=True), white) <= (2 if mode == "P" else 0)


def test_a_large_jpeg_is_decoded_small_and_looks_the_same():
    large = PLAIN.resize((4000, 3000))
    data = saved(large, "JPEG")
    assert decoding.decode(decoding.open_picture(data), 224).size == (500, 375)
    assert distance(data, large, PictureSpec(224, 224)) < 1


def test_a_huge_picture_is_refused_from_its_header():
    with pytest.raises(TooLarge, match="64,000,000"):
        decoding.open_picture(saved(Image.new("1", (9000, 9000)), "PNG")[:100])


def test_formats_that_would_start_a_program_are_not_opened():
    with pytest.raises(Unsupported):
        decoding.open_picture(saved(GREY, "EPS"))


@given(
    st.integers(1, 700),
    st.integers(1, 700),
    st.sampled_from(["stretch", "crop", "pad"]),
    st.floats(0.1, 1),
)
def test_any_shape_fits_any_spec(width, height, resize, fraction):
    spec = PictureSpec(20, 30, 1, resize, fraction)
    pixels = preprocess(np.full((height, width), 114, np.uint8), spec)
    assert pixels.shape == (20, 30, 1) and (pixels == 114).all()


FILES = [
    saved(PLAIN.resize((16, 12)), f) for f in ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "HEIF")
]


@given(st.sampled_from(FILES), st.integers(0, 400), st.binary(max_size=4), st.booleans())
def test_damage_gives_pixels_or_a_clear_error(file, offset, noise, cut):
    damaged = file[:offset] + noise + (b"" if cut else file[offset + len(noise) :])
    try:
        assert preprocess(damaged, SPEC).shape == SPEC.shape
    except CoveyError as error:
        assert error.status in (400, 413, 415)
