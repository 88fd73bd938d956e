"""From a camera with no labels to a Home Assistant sensor, on a phone, with no command."""

import itertools
import json

import numpy as np
import pytest

from covey_core.inputs.picture.decoding import to_png
from harness.broker import Mosquitto
from harness.fleet import ADMIN_TOKEN, Fleet, until
from harness.history import get, items
from tests.parts import MARKUP, web_server
from tests.server.dashboard.pages import button, confirm, expect, polls

WIDTH = 360


def yard(gate, seed):
    """Stripes, whose right half a dark gate may cover."""
    picture = np.tile(np.array([90, 160]).repeat(8), (144, 16))[..., None] + (0, 30, 0)
    if gate == "closed":
        picture[30:120, 140:240] = 20
    noise = np.random.default_rng(seed).integers(-6, 7, picture.shape)
    return to_png((picture + noise).astype(np.uint8))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("first-run"), None, "--agent") as fleet:
        yield fleet


def add_camera(page, name, source):
    button(page, "Add a camera").click()
    page.fill("#camera-form [name=name]", name)
    page.fill("#camera-form [name=source]", source)
    button(page, "Connect").click()


def drag(page, left, top, right, bottom):
    page.wait_for_function("() => document.querySelector('#region-area img')?.naturalWidth")
    box = page.locator("#region-area").bounding_box()
    page.mouse.move(box["x"] + right * box["width"], box["y"] + bottom * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + left * box["width"], box["y"] + top * box["height"], steps=3)
    page.mouse.up()


def label_what_is_offered(page):
    """By the shade of each tile's middle."""
    page.wait_for_function("() => document.querySelector('#tiles .at img')?.naturalWidth")
    shade = page.locator("#tiles .at img").evaluate("""image => {
        const drawing = new OffscreenCanvas(3, 3).getContext("2d");
        drawing.drawImage(image, 0, 0, 3, 3);
        return drawing.getImageData(1, 1, 1, 1).data[0];
    }""")
    expect(page.locator("#choices button span")).to_have_text(["open", "closed"])
    page.keyboard.press("2" if shade < 60 else "1")


def test_the_first_run(visit, fleet, tmp_path):
    shown, looks = ["open", "closed"], itertools.count()

    def camera(_):
        look = next(looks)
        return 200, {}, yard(shown[look % len(shown)], look)

    with web_server(camera) as host, Mosquitto(tmp_path) as broker:
        page = visit(fleet, ADMIN_TOKEN)
        page.set_viewport_size({"width": WIDTH, "height": 700})
        page.get_by_role("link", name="Make a sensor").click()
        add_camera(page, "yard", f"http://me:secret@{host}/now.png")
        expect(page.locator("#cameras img")).to_be_visible()
        assert "secret" not in page.content() + page.input_value("[name=source]")

        button(page, "Add a sensor").click()
        drag(page, 0.5, 0.1, 0.98, 0.9)
        page.fill("#sensor-form [name=name]", "gate")
        page.fill("[name=classes]", "open, closed")
        page.select_option("[name=on]", "closed")
        button(page, "Save").click()
        expect(page.locator("#sensor-list .pill")).to_have_text("needs labels")
        region = fleet.http.get("/v1/sensors/gate").json()["region"]
        assert region == pytest.approx([0.5, 0.1, 0.98, 0.9], abs=0.01)

        until(lambda: get(fleet, "history")["history"]["count"] >= 6)
        page.get_by_role("link", name="Label frames").click()
        expect(page.locator("#teaching")).to_contain_text("Label more examples of open, closed")
        expect(button(page, "Accept")).to_have_count(0)
        for _ in range(6):
            label_what_is_offered(page)
        page.get_by_role("link", name="See the sensors").click(timeout=180_000)

        button(page, "Set the MQTT broker").click()
        page.fill("[name=url]", broker.url)
        button(page, "Save").click()
        for state in ("open", "closed"):
            shown[:] = [state]
            expect(page.locator("#sensor-list .value")).to_have_text(state)
            broker.wait_for("covey/sensors/gate/state", state)
        (entity,) = {text for topic, text in broker.heard if "binary_sensor" in topic}
        assert json.loads(entity)["payload_on"] == "closed"
        assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH

        newest = page.locator("#timeline li").first
        expect(newest.locator("strong")).to_have_text("closed")
        expect(newest.locator("img")).to_be_visible()
        button(newest, "open").click()
        expect(button(newest, "open")).to_have_attribute("aria-pressed", "true")
        number = fleet.http.get("/v1/events").json()["items"][0]["id"]
        assert (number, "open") in [(item["id"], item["label"]) for item in items(fleet)]

        button(page, "Change the sensor gate").click()
        drag(page, 0.4, 0, 0.9, 0.9)
        button(page, "Save").click()
        expect(page.locator("#toast")).to_contain_text("show the old region")
        assert fleet.http.get("/v1/sensors/gate").json()["on"] == "closed"

        button(page, "Sign out").click()
        expect(page.locator("#sensor-list strong")).to_have_text("gate")
        polls(page)
        assert page.locator("#sensors :is(img, .actions, #cameras *)").count() == 0
        visit(fleet, ADMIN_TOKEN, "/?view=sensors")
        for kind, name in (("sensor", "gate"), ("camera", "yard")):
            button(page, f"Remove the {kind} {name}").click()
            confirm(page, "")
            expect(page.locator("#toast")).to_contain_text(f"{name} was removed")


def test_a_wrong_address_is_explained_in_the_form(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN, "/?view=sensors")
    add_camera(page, "shed/door", f"gopher://{MARKUP}")
    expect(page.locator("#camera-error")).to_contain_text("A name may hold")
    page.fill("#camera-form [name=name]", "shed")
    button(page, "Connect").click()
    expect(page.locator("#camera-error")).to_contain_text("rtsp")
    with web_server(lambda _: (401, {}, b"")) as host:
        page.fill("[name=source]", f"http://{host}/now.jpg")
        button(page, "Connect").click()
        expect(page.locator("#camera-error")).to_contain_text("stored all the same")
    button(page, "Close").click()
    (camera,) = fleet.admin("GET", "cameras")
    expect(page.locator("#cameras")).to_contain_text(camera["problem"].replace("`", ""))
    fleet.admin("DELETE", "cameras/shed")


def test_a_sensor_of_objects_shows_its_count_and_who_came(visit, fleet):
    sensor = dict.fromkeys(("since", "confidence", "problem", "region", "pool", "on"))
    sensor |= {"name": "feeder", "camera": "frigate:garden", "state": "1", "classes": []}
    sensor |= {"objects": ["bird"], "count": 1, "total": 7, "last_name": MARKUP}
    event = {"sensor": "feeder", "time": 1, "type": "arrived", "state": "robin", "name": "robin"}
    page = visit(fleet, path="/?view=sensors")
    page.route("**/v1/sensors", lambda route: route.fulfill(json=[sensor]))
    page.route("**/v1/events?*", lambda route: route.fulfill(json={"items": [event]}))
    expect(page.locator("#sensor-list .value")).to_have_text("1 here")
    expect(page.locator("#sensor-list")).to_contain_text(f"7 in all · last: {MARKUP}")
    expect(page.locator("#timeline strong")).to_have_text("robin arrived")
