import hashlib

import pytest

from covey_core.pool import Pool
from covey_export.importing.detectors import named
from harness.detectors import detector
from tests.export.toys import covey_json, refusal
from tests.parts import web_server

MODEL = detector("yolox", names=[f"class {n}" for n in range(80)], named=False)


@pytest.fixture
def release(tmp_path, monkeypatch):
    """What a stand-in for the makers' server sends for yolox-nano. It is first the right file."""
    replies = [(200, {}, MODEL)]
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    with web_server(lambda _: replies[-1]) as host:
        found = named.Release(f"http://{host}/nano.onnx", hashlib.sha256(MODEL).hexdigest())
        monkeypatch.setitem(named.RELEASES, "yolox-nano", found)
        yield replies


def test_it_is_downloaded_once_and_knows_cocos_classes(release, tmp_path):
    assert covey_json("pool", "add", tmp_path / "one", "yolox-nano")["added"] == ["yolox-nano"]
    release.append((503, {}, b""))
    covey_json("pool", "add", tmp_path / "two", "YOLOX_Nano")
    names = Pool.open(tmp_path / "two").task["names"]
    assert (len(names), names[0], names[14], names[79]) == (80, "person", "bird", "toothbrush")


@pytest.mark.parametrize(
    ("reply", "words"),
    [((200, {}, MODEL[:-1]), "has not the SHA-256"), ((404, {}, b""), "could not be downloaded")],
)
def test_a_failed_download_gives_advice_that_works(release, tmp_path, reply, words):
    release.append(reply)
    path = tmp_path / "cache" / "detectors" / "nano.onnx"
    said = refusal("pool", "add", tmp_path / "pool", "yolox-nano")
    assert words in said and f"save it as {path}" in said and not path.exists()
    path.parent.mkdir(parents=True)
    path.write_bytes(MODEL)
    covey_json("pool", "add", tmp_path / "pool", "yolox-nano")


def test_an_unknown_name_is_told_the_known_ones(tmp_path):
    assert "yolox-nano" in refusal("pool", "add", tmp_path / "pool", "yolo")
    assert "No such file" in refusal("pool", "add", tmp_path / "pool", "models/yolo.onnx")
