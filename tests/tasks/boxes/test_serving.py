"""Detectors from `covey pool add` to every way of asking."""

import json

import httpx
import jinja2
import pytest
from deepstack.core import DeepstackException, DeepstackObject

from covey.client import Client
from covey_cameras.outputs.mqtt import announcements
from covey_core.errors import BadInput, Unavailable
from covey_tasks import Boxes
from harness.detectors import NAMES, coco_folder, detector, pool_of, scene
from harness.fleet import ADMIN_TOKEN, Fleet, covey
from harness.programs import program

PATCHES = {"red": (20, 30, 130, 140), "blue": (160, 10, 300, 120)}
PICTURE = scene((320, 160), PATCHES)
KEY = "a-key-for-cameras"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two members err in opposite directions, so together they are right."""
    folder = tmp_path_factory.mktemp("boxes")
    (folder / "early.onnx").write_bytes(detector("yolov8", 96, shift=-1.75))
    (folder / "late.onnx").write_bytes(detector("yolox", 128, NAMES[::-1], shift=2.33))
    covey("pool", "add", folder / "yard", folder / "early.onnx", folder / "late.onnx")
    covey("pool", "score", folder / "yard", coco_folder(folder / "data", 18))
    return folder


@pytest.fixture(scope="module")
def fleet(folder):
    with Fleet(folder, folder / "yard", "--api-key", KEY) as fleet:
        fleet.http.headers["authorization"] = f"Bearer {KEY}"
        fleet.add(2)
        yield fleet


def test_fused_boxes_are_in_the_pictures_pixels_and_name_their_voters(fleet):
    with Client(fleet.url, api_key=KEY) as client:
        answer = client.predict(PICTURE, explain=True)
        assert len(client.predict(PICTURE, min_voters=2).boxes) == 2
        with pytest.raises(Unavailable, match="only 2 voted"):
            client.predict(PICTURE, min_voters=3)
        with pytest.raises(BadInput, match="no coverage"):
            client.predict(PICTURE, coverage=0.9)
        assert not client.predict(PICTURE, min_confidence=1).boxes
    assert {box.label for box in answer.boxes} == PATCHES.keys()
    for box in answer.boxes:
        assert box.box == pytest.approx(PATCHES[box.label], abs=2)
        assert sorted(box.voters) == ["early", "late"]
    lefts = {vote["member"]: min(b["box"][0] for b in vote["boxes"]) for vote in answer.votes}
    assert lefts == pytest.approx({"early": 14.2, "late": 25.8}, abs=1.5)


def test_the_fleet_measures_better_than_either_member(fleet, folder):
    members = json.loads(covey("pool", "show", folder / "yard", "--json").stdout)["members"]
    measured = json.loads(fleet.covey("evaluate", folder / "data", "--json").stdout)
    assert measured["ap"] > 0.85 > 0.7 > max(member["ap"] for member in members)
    assert (measured["recall"], measured["false_alarms"], measured["wrong"]) == (1, 0, [])


def test_training_and_quantising_say_that_they_are_not_for_detectors(folder, tmp_path):
    for name in ("images", "labels"):
        (tmp_path / "yolo" / name).mkdir(parents=True)
    refused = covey("train", tmp_path / "yolo", "--out", tmp_path / "out", check=False)
    assert "does not train detectors" in refused.stderr
    before = (folder / "yard" / "pool.json").read_text()
    assert "Only classifiers" in covey("pool", "quantize", folder / "yard", check=False).stderr
    assert (folder / "yard" / "pool.json").read_text() == before


def test_open_inference_gives_rows(fleet):
    pixels = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [0, 255, 0]}
    (output,) = fleet.http.post("/v2/models/ensemble/infer", json={"inputs": [pixels]}).json()[
        "outputs"
    ]
    assert (output["shape"], len(output["data"])) == ([1, 100, 6], 600)
    assert output["data"][:4] + output["data"][5:7] == [0, 0, 1, 1, 1, 0]


def test_open_inference_filters_boxes_as_asked(fleet):
    def ask(**parameters):
        pixels = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [0, 255, 0]}
        body = {"inputs": [pixels], "parameters": parameters}
        return fleet.http.post("/v2/models/ensemble/infer", json=body)

    assert any(ask(min_confidence=0.1).json()["outputs"][0]["data"])
    assert not any(ask(min_confidence=1).json()["outputs"][0]["data"])
    assert ask(min_voters=3).json()["code"] == "no_quorum"
    assert ask(min_confidence=50).status_code == 400


def test_home_assistants_client_needs_only_an_address(fleet):
    def client(**settings):
        return DeepstackObject("127.0.0.1", httpx.URL(fleet.url).port, **settings)

    for name in ("", "yard"):
        found = client(api_key=KEY, custom_model=name).detect(PICTURE)
        assert {box["label"] for box in found} == PATCHES.keys()
        for box in found:
            corners = [box[side] for side in ("x_min", "y_min", "x_max", "y_max")]
            assert corners == pytest.approx(PATCHES[box["label"]], abs=2)
            assert all(type(corner) is int for corner in corners)
    assert client(api_key=KEY, min_confidence=1).detect(PICTURE) == []
    with pytest.raises(DeepstackException, match="404"):
        client(api_key=KEY, custom_model="shed").detect(PICTURE)
    with pytest.raises(DeepstackException, match="401"):
        client(api_key="wrong", custom_model="shed").detect(PICTURE)


def test_every_vision_route_needs_the_key_and_every_reply_is_json(fleet):
    def post(route, image=None, **data):
        files = image and {"image": image}
        reply = httpx.post(f"{fleet.url}/v1/vision/{route}", data=data, files=files)
        return reply.status_code, reply.json()

    for route in ("detection", "custom/yard", "custom/list"):
        assert post(route, PICTURE)[0] == post(route, PICTURE, api_key="")[0] == 401
        assert "field `api_key`" in post(route, PICTURE)[1]["error"]
    for route in ("custom/list", "detection?timeout_ms=soon", "face/recognize"):
        assert post(route, PICTURE)[1]["success"] is False
    assert post("custom/list", api_key=KEY) == (200, {"success": True, "models": ["yard"]})
    assert post("detection", PICTURE, api_key=KEY, min_confidence="0,3")[1]["count"] == 2
    for image, more in ((None, {}), (b"junk", {}), (PICTURE, {"min_confidence": "40"})):
        status, reply = post("detection", image, api_key=KEY, **more)
        assert status in (400, 415) and reply["success"] is False and "predictions" not in reply


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    """One member is right, and finds 25 classes in a red patch. The other misplaces everything."""
    folder, names = tmp_path_factory.mktemp("lone"), NAMES + [f"thing{n}" for n in range(23)]
    pool_of(folder / "pool", good=detector("yolov10", 128, names), bad=detector("yolov8", shift=9))
    covey("pool", "score", folder / "pool", coco_folder(folder / "data", 12))
    with Fleet(folder, folder / "pool") as fleet:
        fleet.add(2)
        yield fleet


def detect(fleet, **data):
    return fleet.http.post("/v1/vision/detection", data=data, files={"image": PICTURE}).json()


def test_frigate_gets_no_more_boxes_than_it_has_room_for(lone):
    assert len(detect(lone, api_key="")["predictions"]) == 20
    assert len(detect(lone, min_confidence="0.4")["predictions"]) == 25


@pytest.mark.parametrize("path", ["detection/", "custom/list/"])
def test_a_closing_slash_changes_nothing(lone, path):
    assert lone.http.post(f"/v1/vision/{path}", files={"image": PICTURE}).json()["success"]


def test_a_member_that_is_better_alone_gets_replicas_and_outlives_one(lone):
    assert [(d["state"], d["member"]) for d in lone.devices().values()] == [("voting", "good")] * 2
    assert "answers alone, on all spare devices" in lone.covey("status").stdout
    before = detect(lone)["predictions"]
    lone.kill("d0")
    assert [detect(lone)["predictions"] for _ in range(3)] == [before] * 3 and before


def test_the_dashboard_draws_the_answer_and_each_vote(fleet):
    playwright = pytest.importorskip("playwright.sync_api")
    path = program("chromium", "chromium-browser", "google-chrome")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        page = driver.chromium.launch(executable_path=path, args=quiet).new_page()
        page.goto(f"{fleet.url}/#token={ADMIN_TOKEN}")
        page.locator("button.sample").first.click()
        page.locator(".verdict .regions rect").first.wait_for()
        page.set_input_files("#file", {"name": "a.png", "mimeType": "", "buffer": PICTURE})
        page.wait_for_function("() => document.querySelector('.verdict img')?.width == 320")
        red = page.locator(".verdict .regions g", has_text="red").locator("rect").bounding_box()
        whole = page.locator(".verdict img").bounding_box()
        drawn = red["x"] - whole["x"], red["y"] - whole["y"], red["width"], red["height"]
        assert drawn == pytest.approx((20, 30, 110, 110), abs=5)
        assert page.locator(".gallery .regions rect").count() == 4


def test_home_assistant_gets_a_count_and_a_presence_for_each_class():
    names = ("person", 'it\'s {{ 6 * 7 }} "x" \\', "猫", "犬")
    told = announcements("yard", "results", None, Boxes(names).answers.announced())
    answer = {"boxes": [{"label": names[index]} for index in (0, 1, 1, 2)]}
    states = [
        jinja2.Template(json.loads(message)["value_template"]).render(value_json=answer)
        for message in told.values()
    ]
    assert states == ["4", "1", "ON", "2", "ON", "1", "ON", "0", "OFF"]
    assert "homeassistant/binary_sensor/covey_yard/person_presence/config" in told
