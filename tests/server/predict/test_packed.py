"""Devices are sent the caller's JPEG where that is smaller, and nothing else changes."""

import io

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image, ImageOps

from covey_core.errors import BadInput
from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes
from harness.fleet import Fleet
from tests.core.inputs.test_packing import jpeg
from tests.parts import CLASSIFY, FLATTEN, onnx_bytes

SPECS = [PictureSpec(96, 96), PictureSpec(80, 112, 3, "crop", 0.9, "bicubic")]
PHOTO = jpeg((400, 300), orientation=6)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed") / "pool"
    with new_pool(folder, Classes(tuple("abc"))) as editor:
        for seed, spec in enumerate(SPECS):
            w = np.random.default_rng(seed).normal(0, 5e-5, (np.prod(spec.shape), 3))
            source = ("pixels", TensorProto.UINT8, ["n", *spec.shape])
            model = onnx_bytes(FLATTEN + CLASSIFY, source, ["probabilities"], w=w)
            editor.add_member(f"m{seed}", model, spec)
    return folder


@pytest.fixture(scope="module")
def fleet(pool):
    with Fleet(pool.parent / "fleet", pool, "--k", 2) as fleet:
        fleet.add(2)
        yield fleet


def lossless(data):
    return to_png(np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))))


def asked(fleet, picture):
    """The probabilities, and whether devices were sent the file."""
    before, answer = fleet.metric("covey_packed_answers"), fleet.predict(picture)
    assert not answer["degraded"]
    return answer["probabilities"], fleet.metric("covey_packed_answers") > before


def test_the_answer_is_that_of_the_same_pixels(fleet):
    probabilities, packed = asked(fleet, PHOTO)
    assert packed and asked(fleet, lossless(PHOTO)) == (probabilities, False)
    assert asked(fleet, jpeg((400, 300)))[0] != probabilities


def test_a_jpeg_that_devices_cannot_read_fails_alone_and_blames_nobody(fleet):
    tables = PHOTO.index(b"\xff\xc4") + 5
    broken = PHOTO[:tables] + b"\xff" * 16 + PHOTO[tables + 16 :]
    with pytest.raises(BadInput, match="damaged"):
        preprocess(broken, SPECS[0])
    before = fleet.ensemble()["generation"], asked(fleet, PHOTO)[0]
    files = [("file", ("a", data)) for data in 6 * [PHOTO, broken, lossless(PHOTO), PHOTO[:-2]]]
    results = fleet.http.post("/v1/predict/batch", files=files).json()["results"]
    assert [result.get("code") for result in results] == 6 * [None, "bad_picture", None, None]
    for result in filter(lambda result: "code" not in result, results):
        assert result["probabilities"] == pytest.approx(before[1], abs=1e-5)
        assert (result["generation"], result["degraded"]) == (before[0], False)
    assert [(d["state"], d["problem"]) for d in fleet.devices().values()] == 2 * [("voting", None)]


def test_a_device_that_decodes_differently_is_sent_pixels(fleet, pool, tmp_path):
    with Fleet(tmp_path, pool, "--k", 2) as mixed:
        mixed.fault("d0", other_decoder=True)
        mixed.add(2, faulty=True)
        assert asked(mixed, PHOTO) == (asked(fleet, PHOTO)[0], False)
        assert "decodes differently" in mixed.log("d0") and "sent pixels" not in mixed.log("d1")


def test_a_flag_keeps_all_decoding_on_the_coordinator(fleet, pool, tmp_path):
    with Fleet(tmp_path, pool, "--k", 2, "--send-pixels") as plain:
        plain.add(2)
        assert asked(plain, PHOTO) == (asked(fleet, PHOTO)[0], False)
