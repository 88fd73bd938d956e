"""However a picture was saved, a member sees the pixels of the same picture saved plainly."""

import io
import re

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
    if (
        form == "HEIF"
    ):  # by an encoder that covey does not ship, and that must not take over reading
        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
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
        (PLAIN, "AVIF", {"quality": 95}, PLAIN, 2),
        (PLAIN, "HEIF", {"quality": 95}, PLAIN, 2),
        (DEEP, "HEIF", {"quality": 95}, GREY, 2),
    ],
)
def test_every_form_gives_the_plain_picture(image, form, options, same_as, most):
    assert distance(saved(image, form, **options), same_as) <= most


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_a_rotated_photo_is_turned_upright(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if form == "TIFF" else {"quality": 95}
    data = saved(PLAIN.transpose(STORED_AS[orientation]), form, exif=exif.tobytes(), **quality)
    assert distance(data, PLAIN) <= 2


def with_exif(data, exif):
    return (
        data[:2] + b"\xff\xe1" + (len(exif) + 8).to_bytes(2, "big") + b"Exif\0\0" + exif + data[2:]
    )


TAGS = Image.Exif()
TAGS.update({0x0112: 6, 0x011A: 72.0, 0x0128: 2, 0x010F: "A maker", 0x8769: {0x9003: "today"}})
EXIF = TAGS.tobytes()[6:]
SIDEWAYS = saved(PLAIN.transpose(STORED_AS[6]), "JPEG", quality=95)


def test_a_photo_is_turned_though_another_tag_has_the_wrong_type():
    resolution_as_text = EXIF.replace(b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02")
    assert resolution_as_text != EXIF
    assert distance(with_exif(SIDEWAYS, resolution_as_text), PLAIN) <= 2


@given(st.integers(0, len(EXIF)), st.binary(max_size=6), st.booleans())
def test_damaged_exif_never_loses_the_picture(offset, noise, cut):
    exif = EXIF[:offset] + noise + (b"" if cut else EXIF[offset + len(noise) :])
    image = decoding.decode(decoding.open_picture(with_exif(SIDEWAYS, exif)))
    assert sorted(image.size) == [96, 128]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_junk_in_place_of_exif_is_passed_over(form):
    tags = Image.Exif()
    tags[0x010F] = "A maker"
    data = saved(PLAIN, form, exif=tags.tobytes(), quality=95)
    if form == "PNG":  # its chunks have checksums
        data = saved(PLAIN, form, exif=b"Exif\0\0junk")
    assert form == "PNG" or b"MM\0*" in data
    assert distance(data.replace(b"MM\0*", b"junk"), PLAIN) <= 2


@pytest.mark.parametrize("options", [{}, {"save_all": True, "append_images": [PLAIN.rotate(180)]}])
def test_an_avif_costs_what_it_codes_whatever_size_it_states(options):
    data = saved(PLAIN, "AVIF", quality=95, **options)
    assert distance(data, PLAIN) <= 2
    size = data.index(b"ispe") + 8
    small = data[:size] + (8).to_bytes(4, "big") * 2 + data[size + 8 :]
    image = decoding.open_picture(small)
    assert image.size == (8, 8) and decoding.memory_needed(image) > 6 * 96 * 128
    with pytest.raises(TooLarge, match="12,288 coded"):
        decoding.open_picture(small, max_pixels=1000)


@pytest.mark.parametrize("size", [(40, 24), (900, 700)])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(size, options):
    noise = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
    data = saved(Image.fromarray(noise).resize(size), "JPEG", **options)
    whole = decoding.decode(decoding.open_picture(data)).tobytes()
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xda\xd0]", data)]
    for length in (-1, -2):
        assert decoding.decode(decoding.open_picture(data[:length])).tobytes() == whole
    for length in (*markers, *range(len(data) // 2, len(data) - 8, len(data) // 20)):
        with pytest.raises(CoveyError):
            decoding.decode(decoding.open_picture(data[:length]))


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
    saved(PLAIN.resize((16, 12)), f)
    for f in ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "HEIF", "AVIF")
]


@given(st.sampled_from(FILES), st.integers(0, 400), st.binary(max_size=4), st.booleans())
def test_damage_gives_pixels_or_a_clear_error(file, offset, noise, cut):
    damaged = file[:offset] + noise + (b"" if cut else file[offset + len(noise) :])
    try:
        assert preprocess(damaged, SPEC).shape == SPEC.shape
    except CoveyError as error:
        assert error.status in (400, 413, 415)
