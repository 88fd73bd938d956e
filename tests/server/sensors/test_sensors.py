"""From a camera to Home Assistant, on one machine: real processes, broker and stream."""

import io
import json
import queue

import numpy as np
import psutil
import pytest
from onnx import TensorProto, helper
from PIL import Image

from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.specs import SoundSpec
from covey_core.pool.transactions import new_pool
from covey_tasks import SeveralLabels
from harness import broker, streams
from harness.fleet import DEMO, Fleet, until
from harness.history import call, get
from harness.programs import free_port
from harness.traffic import held_out
from tests.parts import onnx_bytes, web_server
from tests.sounds import quiet, tone, wav

PIXELS, FILES, _ = held_out()
LEFT, RIGHT = [0, 0, 0.5, 1], [0.5, 0, 1, 1]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("sensors"), DEMO / "pool", "--k", 1, "--agent") as fleet:
        fleet.settle(1)
        yield fleet


@pytest.fixture(scope="module")
def looks(fleet):
    """Pixels that the pool calls by each of three names."""
    answers = [fleet.predict(file) for file in FILES[:30]]
    found = {a["label"]: p for a, p in zip(answers, PIXELS, strict=False) if not a["unfamiliar"]}
    return dict(list(found.items())[:3])


@pytest.fixture(autouse=True)
def tidy(fleet):
    yield
    for sensor in fleet.http.get("/v1/sensors").json():
        fleet.admin("DELETE", f"sensors/{sensor['name']}")
    for camera in fleet.admin("GET", "cameras"):
        fleet.admin("DELETE", f"cameras/{camera['name']}")
    until(lambda: not decoders(fleet))


def sensor(fleet, name):
    return fleet.http.get(f"/v1/sensors/{name}").json()


def events(fleet, name):
    return fleet.http.get("/v1/events", params={"sensor": name}).json()["items"][::-1]


def children(fleet, word):
    found = psutil.Process(fleet.processes["coordinator"].pid).children()
    try:
        return [child for child in found if word in child.cmdline()]
    except psutil.NoSuchProcess:
        return children(fleet, word)


def decoders(fleet):
    return children(fleet, "covey_cameras.worker")


def test_a_region_becomes_a_state_an_event_and_an_entity(fleet, looks, tmp_path):
    first, second, third = looks
    shown, posted = [first], queue.Queue()

    def respond(request):
        if request.command == "POST":
            posted.put(json.loads(request.body))
        elif shown[-1]:
            return 200, {}, to_png(np.hstack([looks[third], looks[shown[-1]]]))
        return 200 if request.command == "POST" else 503, {}, b""

    with web_server(respond) as host, broker.Mosquitto(tmp_path) as mqtt:
        fleet.covey("output", "set", "mqtt", mqtt.url)
        fleet.admin("PUT", "outputs/webhook", url=f"http://{host}/hook")
        added = fleet.covey("camera", "add", "yard", f"http://{host}/a.png", "--interval", 0.05)
        assert "online, at 56×28" in added.stdout
        fleet.covey("sensor", "add", "gate", "--camera=yard", "--region=0.5,0,1,1", "--hold=0.2")
        fleet.admin("PUT", "sensors/bin", camera="yard", region=LEFT, hold=0, on=third.upper())
        mqtt.wait_for("covey/sensors/gate/state", first)
        mqtt.wait_for("covey/sensors/bin/state", "ON")
        shown.append(second)
        mqtt.wait_for("covey/sensors/gate/state", second)
        assert [event["state"] for event in events(fleet, "gate")] == [first, second]
        latest = events(fleet, "gate")[-1]
        assert sensor(fleet, "gate")["since"] == latest["time"]
        assert latest in [posted.get(timeout=60) for _ in range(3)]
        kept = Image.open(io.BytesIO(call(fleet, "GET", f"history/{latest['id']}/input").content))
        assert np.array_equal(kept, looks[second])
        assert second in fleet.covey("events", "--sensor=gate", "--since=1h").stdout

        until(lambda: fleet.metric('covey_sensor_looks_total{sensor="bin"}') > 30)
        assert (
            fleet.metric('covey_sensor_asks_total{sensor="bin"}') <= 2 and len(decoders(fleet)) == 1
        )

        shown.append(None)
        mqtt.wait_for("covey/sensors/gate/status", "offline")
        assert (
            sensor(fleet, "gate")["state"] is None and "offline" in sensor(fleet, "gate")["problem"]
        )
        assert "status 503" in fleet.covey("camera", "list").stdout
        assert 'covey_camera_up{camera="yard"} 0' in fleet.http.get("/metrics").text
        shown.append(second)
        mqtt.wait_for("covey/sensors/gate/status", "online")

        left_behind = children(fleet, "agent") + decoders(fleet)
        fleet.kill("coordinator")
        until(lambda: all(map(is_dead, left_behind)))
        config = next(topic for topic, _ in mqtt.heard if topic.endswith("/gate/config"))
        fleet_status = json.loads(mqtt.latest(config))["availability"][0]["topic"]
        mqtt.wait_for(fleet_status, "offline")
        fleet.start()
        mqtt.wait_for(fleet_status, "online")
        until(lambda: sensor(fleet, "gate")["state"] == second)
        assert events(fleet, "gate")[1:] == [latest] and len(fleet.devices()) == 1

        moved = fleet.admin("PUT", "sensors/gate", camera="yard", region=LEFT)
        assert "old region" in moved["notes"][0]
        assert "gate" in fleet.covey("camera", "remove", "yard", check=False).stderr
        fleet.covey("sensor", "remove", "gate")
        mqtt.wait_for(config, "")
        assert "hunter" not in json.dumps(get(fleet, "outputs")) + fleet.log("coordinator")
        for kind in ("mqtt", "webhook"):
            fleet.admin("DELETE", f"outputs/{kind}")


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_sensor_says_nothing_without_its_fleet_and_ignores_the_unfamiliar(fleet, looks, tmp_path):
    first, second, _ = looks
    (tmp_path / "0.png").write_bytes(to_png(looks[first]))
    fleet.admin("PUT", "cameras/drop", source=str(tmp_path), interval=0.05)
    fleet.admin("PUT", "sensors/gate", camera="drop", hold=0)
    until(lambda: sensor(fleet, "gate")["state"] == first)

    noises = (np.random.default_rng(s).integers(0, 256, (28, 28), np.uint8) for s in range(200))
    odd = (to_png(noise // 16 * (noise > 250) * 16) for noise in noises)
    answers = ((file, fleet.predict(file, keep=False)) for file in odd)
    (tmp_path / "1.png").write_bytes(
        next(f for f, a in answers if a["unfamiliar"] and a["label"] != first)
    )
    until(lambda: get(fleet, "history", unfamiliar=True)["items"])
    (tmp_path / "2.png").write_bytes(to_png(looks[second]))
    until(lambda: sensor(fleet, "gate")["state"] == second)
    assert [event["state"] for event in events(fleet, "gate")] == [first, second]

    (device,) = fleet.devices()
    fleet.admin("POST", f"devices/{device}/drain")
    until(lambda: sensor(fleet, "gate")["state"] is None)
    assert "devices" in fleet.covey("sensor", "list").stdout
    fleet.admin("POST", f"devices/{device}/resume")
    children(fleet, "agent")[0].kill()
    until(lambda: "The local agent has ended" in fleet.log("coordinator"))
    until(lambda: sensor(fleet, "gate")["state"] == second)


def test_a_stream_outlives_its_decoder_and_its_password_is_never_shown(fleet, tmp_path):
    def online():
        return fleet.admin("GET", "cameras")[0]["online"]

    with streams.RtspCamera(tmp_path) as camera:
        fleet.admin("PUT", "cameras/yard", source=camera.url)
        until(online)
        snapshot = call(fleet, "GET", "cameras/yard/snapshot")
        assert Image.open(io.BytesIO(snapshot.content)).size == streams.SIZE
        assert fleet.http.get("/v1/admin/cameras/yard/snapshot").status_code == 401
        (decoder,) = decoders(fleet)
        told = [decoder.cmdline(), decoder.environ()]
        decoder.kill()
        until(lambda: "Its decoder stopped" in fleet.log("coordinator"))
        until(online)
        shown = fleet.admin("GET", "cameras")[0]["source"]
        fleet.admin("PUT", "cameras/yard", source=shown, interval=2)  # which keeps the password
        until(online)
        wrong = fleet.admin("PUT", "cameras/wrong", source=camera.url.replace("hunter2", "hunter3"))
        assert "refuses the login" in wrong["problem"]
    until(lambda: not online())
    assert call(fleet, "GET", "cameras/yard/snapshot").json()["code"] == "camera_unavailable"
    assert "hunter" not in str([told, get(fleet, "cameras"), fleet.log("coordinator")])
    assert fleet.predict(FILES[0])["label"]


def test_mistakes_are_refused_with_their_cause(fleet, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    for source, cause in (
        (str(tmp_path / "text.mp4"), "cannot be read as a video"),
        (f"rtsp://127.0.0.1:{free_port()}/a", "refused"),
    ):
        assert cause in fleet.admin("PUT", "cameras/bad", source=source)["problem"]
    for path, body, cause in (
        ("cameras/a", {"source": "/no/such/folder"}, "full path"),
        ("cameras/a", {}, "needs a `source`"),
        ("cameras/a%2Fb", {"source": "mic"}, "cannot name a camera"),
        ("sensors/a%2Fb", {"camera": "bad"}, "cannot name a sensor"),
        ("cameras/a", {"source": "http://a:b#c@127.0.0.1/"}, "look like http://"),
        ("cameras/a+b", {"source": "mic"}, "cannot name a camera"),
        ("sensors/a", {"camera": "none"}, "There are: bad"),
        ("sensors/a", {"camera": "bad", "pool": "none"}, "no pool 'none'"),
        ("sensors/a", {"camera": "bad", "region": [10, 10, 200, 300]}, "not in pixels"),
        ("sensors/a", {"camera": "bad", "region": [0.5, 0.5, 0.2, 0.2]}, "not a corner and a size"),
        ("sensors/a", {"camera": "bad", "on": "hat"}, "'hat' is not among"),
        ("sensors/a", {"camera": "bad", "classes": ["a", "b"], "on": "c"}, "'c' is not among"),
        ("sensors/a", {"camera": "bad", "classes": ["a", "b"], "pool": "pool"}, "not both"),
        ("sensors/pool", {"camera": "bad", "classes": ["a", "b"]}, "a pool pool already"),
        ("outputs/mqtt", {"url": "http://127.0.0.1"}, "must look like mqtt://"),
        ("outputs/mail", {"url": "a"}, "mqtt and webhook"),
    ):
        assert cause in call(fleet, "PUT", path, body).json()["error"]
    assert len(fleet.http.get("/v1/pools").json()) == 1
    for number in range(64):
        fleet.admin("PUT", f"sensors/s{number}", camera="bad")
    assert "64 sensors at most" in call(fleet, "PUT", "sensors/more", {"camera": "bad"}).text
    assert "offline" in until(lambda: "waiting" not in (p := sensor(fleet, "s0")["problem"]) and p)


def test_classes_make_an_untaught_pool_that_keeps_the_region_and_says_what_it_needs(
    fleet, tmp_path
):
    (tmp_path / "0.png").write_bytes(to_png(np.hstack(PIXELS[:2])))
    fleet.admin("PUT", "cameras/drop", source=str(tmp_path))
    for _ in range(2):
        fleet.covey("sensor", "add", "bay", "--camera=drop", "--region=0 0 .5 1", "--classes=a, b")
    until(lambda: "yet to be taught" in sensor(fleet, "bay")["problem"])
    assert (sensor(fleet, "bay")["state"], sensor(fleet, "bay")["classes"]) == (None, ["a", "b"])
    kept = until(lambda: get(fleet, "pools/bay/history")["items"])[0]["id"]
    crop = call(fleet, "GET", f"pools/bay/history/{kept}/input").content
    assert np.array_equal(Image.open(io.BytesIO(crop)), PIXELS[0])
    fleet.admin("DELETE", "pools/bay")
    until(lambda: "not served" in sensor(fleet, "bay")["problem"])


def test_a_pool_of_several_sounds_makes_a_sensor(fleet, tmp_path):
    nodes = [
        helper.make_node("Abs", ["sound"], ["sizes"]),
        helper.make_node("ReduceMean", ["sizes"], ["level"], axes=[1]),
        helper.make_node("Gemm", ["level", "w", "b"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["probabilities"]),
    ]
    source = ("sound", TensorProto.FLOAT, ["n", 4000])
    model = onnx_bytes(nodes, source, ["probabilities"], w=[[200, 200]], b=[-10, -30])
    with new_pool(tmp_path / "levels", SeveralLabels(("heard", "loud"))) as editor:
        editor.add_member("level", model, SoundSpec(rate=16_000, samples=4000))
    (tmp_path / "a.wav").write_bytes(wav(tone(440) / 2, tone(440), quiet(1)))
    fleet.covey("deploy", tmp_path / "levels", "--pool=levels")
    assert fleet.admin("PUT", "cameras/hall", source=str(tmp_path / "a.wav"), interval=0.1)[
        "online"
    ]
    settings = {"camera": "hall", "pool": "levels", "hold": 0}
    assert "no region" in call(fleet, "PUT", "sensors/noise", settings | {"region": LEFT}).text
    fleet.admin("PUT", "sensors/noise", **settings)
    until(lambda: {e["state"] for e in events(fleet, "noise")} == {"heard", "heard, loud", "none"})
    fleet.admin("DELETE", "pools/levels")
