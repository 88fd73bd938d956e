"""One input must not hurt the others, the devices or the coordinator."""

import io
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from covey_core.inputs.picture.decoding import to_png
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import edit_pool
from covey_tasks import task_of
from harness.fleet import DEMO, Fleet
from harness.traffic import Traffic, held_out
from tests.parts import wide_pool

PICTURES = held_out()[1]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    options = ("--k", 2, "--max-decode-mb", 300)
    with Fleet(tmp_path_factory.mktemp("harm"), DEMO / "pool", *options) as fleet:
        fleet.add(2, faulty=True)
        yield fleet


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def peak_mb(fleet):
    status = Path(f"/proc/{fleet.processes['coordinator'].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def test_an_input_that_makes_the_members_raise_fails_alone(fleet):
    white, generation = to_png(np.full((28, 28), 255, np.uint8)), fleet.ensemble()["generation"]
    for name in ("d0", "d1"):
        fleet.fault(name, raise_on_white=True)
    files = [("file", ("a.png", picture)) for picture in [*PICTURES[:20], white, *PICTURES[:20]]]
    with Traffic(fleet.url) as traffic:
        results = fleet.http.post("/v1/predict/batch", files=files).json()["results"]
        refusals = [fleet.http.post("/v1/predict", content=white) for _ in range(4)]
    assert [index for index, result in enumerate(results) if "error" in result] == [20]
    assert {(r.status_code, r.json()["code"]) for r in refusals} == {(400, "bad_value")}
    assert (traffic.failed, traffic.wrong, fleet.ensemble()["generation"]) == ([], [], generation)
    assert not any(answer["degraded"] for _, _, answer in traffic.log)


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(Image.new("RGBA", (5000, 5000)), "WEBP", lossless=True, method=0),
        lambda: saved(Image.new("1", (1, 3_000_000)), "PNG"),
    ],
)
def test_a_small_file_of_a_huge_picture_is_refused_from_its_header(fleet, make):
    before, refused = peak_mb(fleet), fleet.http.post("/v1/predict", content=make())
    assert (refused.status_code, refused.json()["code"]) == (413, "too_many_pixels")
    assert peak_mb(fleet) < before + 30


def test_the_smallest_file_of_a_huge_picture_is_refused(fleet, shared_data):
    picture, before = (shared_data / "faults" / "huge_and_tiny.webp").read_bytes(), peak_mb(fleet)
    assert fleet.http.post("/v1/predict", content=picture).status_code == 413
    assert peak_mb(fleet) < before + 30


def test_a_crowd_of_large_pictures_stays_in_the_budget_and_blames_no_member(fleet):
    large, before = saved(Image.new("RGB", (5000, 5000)), "PNG", compress_level=1), peak_mb(fleet)

    def send(_):
        return fleet.http.post("/v1/predict?timeout_ms=500", content=large)

    with Traffic(fleet.url) as traffic, ThreadPoolExecutor(24) as threads:
        responses = list(threads.map(send, range(24)))
        traffic.first(time.monotonic())
    refusals = [response.json()["error"] for response in responses if not response.is_success]
    assert 429 in [response.status_code for response in responses]
    assert sum("decoding" in error for error in refusals) >= len(refusals) - 1
    assert (traffic.failed, traffic.wrong) == ([], []) and peak_mb(fleet) < before + 400
    assert fleet.predict(large, timeout_ms=60_000)["label"]


def test_scoring_many_classes_holds_few_copies_of_one_members_scores(tmp_path):
    pool, count, classes = wide_pool(tmp_path / "pool", 21_000, 3), 300, 21_000
    pictures = np.random.default_rng(0).integers(0, 256, (count, 2, 2), np.uint8)
    tracemalloc.start()
    with edit_pool(pool, task_of) as editor:
        editor.set_samples(Samples.split(pictures, np.arange(count), 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / (4 * count * classes) < 4


def test_a_batch_of_many_classes_keeps_the_devices(tmp_path):
    with Fleet(tmp_path, wide_pool(tmp_path / "pool", 21_000)) as fleet:
        fleet.add(1)
        files = [("file", ("a.png", picture)) for picture in PICTURES[:128]]
        results = fleet.http.post("/v1/predict/batch", files=files).json()["results"]
        assert {len(result.get("probabilities", "")) for result in results} == {21_000}
        assert "lost" not in fleet.log("coordinator")
        refused = fleet.http.post("/v1/predict/batch?explain=true", files=2 * files)
        assert refused.status_code == 413 and "answers as large" in refused.json()["error"]
