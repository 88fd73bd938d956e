"""`memory_needed` is what decoding really takes, for the dearest form of each format."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from covey_core.inputs.picture.decoding import memory_needed, open_picture

MEASURE = """
import re, sys
from pathlib import Path
from covey_core.inputs.picture.fitting import PictureSpec, preprocess

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

small, large = (Path(name).read_bytes() for name in sys.argv[1:])
preprocess(small, PictureSpec(224, 224))  # loads the decoder
before = peak()
preprocess(large, PictureSpec(224, 224))
print(peak() - before)
"""
FORMS = {
    "progressive.jpg": ("RGB", {"progressive": True, "subsampling": 0}),
    "clear.png": ("LA", {"compress_level": 1}),
    "deep.png": ("I;16", {"compress_level": 1}),
    "opaque.webp": ("RGB", {"method": 0}),
    "strip.tif": ("CMYK", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
    "clear.avif": ("RGBA", {"speed": 10, "subsampling": "4:4:4"}),
    "photo.heic": ("RGB", {"enc_params": {"preset": "ultrafast"}}),
}


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
@pytest.mark.parametrize("name", FORMS)
def test_the_header_tells_the_peak(tmp_path, name):
    (mode, options), exif = FORMS[name], Image.Exif()
    exif[0x0112] = 6
    paths = [tmp_path / f"{side}-{name}" for side in (64, 1600)]
    for path, side in zip(paths, (64, 1600), strict=True):
        image = Image.fromarray(np.full((side, side, 4), 99, np.uint8))
        image = image.convert("L").convert(mode) if mode == "I;16" else image.convert(mode)
        image = pillow_heif.from_pillow(image) if name.endswith("heic") else image
        image.save(path, exif=exif.tobytes(), **options)
    result = subprocess.run(
        [sys.executable, "-c", MEASURE, *paths], capture_output=True, check=True
    )
    said = memory_needed(open_picture(paths[1].read_bytes()))
    assert said / 4 < int(result.stdout) < said + (2 << 20)
