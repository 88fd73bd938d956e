"""Objects are followed and named, on covey's cameras and on a stand-in for Frigate."""

import asyncio
import hashlib
import json
import signal
import ssl

import numpy as np
import pytest
import zmq
from cryptography import x509
from onnx import TensorProto

from covey_cameras.outputs.frigate import FrigateApi, frigate_url
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.inputs.specs import PictureSpec
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes
from harness.broker import Mosquitto
from harness.detectors import detector, pool_of, scene
from harness.fleet import Fleet, until
from harness.history import call, items
from harness.programs import free_port
from tests.cameras.test_network import certificate
from tests.parts import CLASSIFY, FLATTEN, onnx_bytes, web_server

SIZE = (320, 240)
RED, BLUE = {"red": (40, 60, 120, 160)}, {"blue": (200, 80, 280, 180)}


class StandIn:
    """Frigate's routes, behind its login. `snapshots` are by object, `sub_labels` as they came."""

    def __init__(self):
        self.snapshots, self.sub_labels = {}, []
        self.token, self.is_away, self.logins = "first", False, 0

    def respond(self, request):
        if self.is_away:
            return 502, {}, b""
        if request.path == "/api/login":
            self.logins += 1
            known = json.loads(request.body) == {"user": "admin", "password": "hunter#2"}
            cookie = {"set-cookie": f"frigate_token={self.token}; HttpOnly; Secure"}
            return (200, cookie, b"") if known else (401, {}, b"{}")
        if request.headers["authorization"] != f"Bearer {self.token}":
            return 401, {}, b"{}"
        if request.path == "/api/version":
            return 200, {}, b"0.18.0"
        _, _, _, number, what = request.path.split("/")
        if what == "sub_label":
            self.sub_labels.append((number, json.loads(request.body)))
            return 200, {}, b'{"success": true}'
        assert "crop=1" in what and "bbox=0" in what
        return (200, {}, self.snapshots[number]) if number in self.snapshots else (404, {}, b"{}")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """`things` finds patches of colour, and `birds` calls red a robin and blue a jay."""
    folder, frigate = tmp_path_factory.mktemp("objects"), StandIn()
    pool_of(folder / "things", one=detector("yolov8", 160))
    with new_pool(folder / "birds", Classes(("robin", "finch", "jay"))) as editor:
        source = ("pixels", TensorProto.UINT8, ["n", 1, 1, 3])
        model = onnx_bytes(FLATTEN + CLASSIFY, source, ["probabilities"], w=np.eye(3) / 50)
        editor.add_member("m", model, PictureSpec(1, 1))
    certificate(folder / "frigate", x509.DNSName("frigate.example"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "frigate.pem", folder / "frigate.key")
    pin = hashlib.sha256(ssl.PEM_cert_to_DER_cert((folder / "frigate.pem").read_text())).hexdigest()
    with Mosquitto(folder) as broker, web_server(frigate.respond, context) as host:
        address = f"127.0.0.1:{free_port()}"
        options = ["--frigate", f"https://admin:hunter%232@{host}#sha256={pin}", "--zmq", address]
        options += ["--mqtt", broker.url, "--k", 1]
        with Fleet(folder, folder / "things", folder / "birds", *options) as fleet:
            fleet.add(2)
            until(lambda: all(pool["ready"] for pool in fleet.http.get("/v1/pools").json()))
            fleet.broker, fleet.frigate, fleet.zmq = broker, frigate, f"tcp://{address}"
            yield fleet
            assert "hunter" not in fleet.log("coordinator")


@pytest.fixture
def shown(fleet):
    """The patches that the camera `yard` shows. Each frame differs a little from the last."""
    patches, count = {}, [0]

    def respond(_):
        count[0] += 1
        nudge = 2 * (count[0] % 2)
        moved = {
            name: (a + nudge, b, c + nudge, d) for name, (a, b, c, d) in patches.copy().items()
        }
        return 200, {}, scene(SIZE, moved)

    with web_server(respond) as host:
        fleet.admin("PUT", "cameras/yard", source=f"http://{host}/", interval=0.05)
        yield patches
        for each in fleet.http.get("/v1/sensors").json():
            fleet.admin("DELETE", f"sensors/{each['name']}")
        fleet.admin("DELETE", "cameras/yard")


def sensor(fleet, name="feeder"):
    return fleet.http.get(f"/v1/sensors/{name}").json()


def events(fleet, count, name="feeder"):
    """Its events, once there are so many."""

    def listed():
        found = fleet.http.get("/v1/events", params={"sensor": name}).json()["items"][::-1]
        return len(found) >= count and found

    return until(listed)


def told(found):
    return [(event["type"], event["object"], event["label"], event["name"]) for event in found]


def after_more_looks(fleet, count=10):
    name = 'covey_sensor_looks_total{sensor="feeder"}'
    before = fleet.metric(name)
    until(lambda: fleet.metric(name) >= before + count)


def test_each_visit_is_two_named_events_through_a_lost_device_and_a_restart(fleet, shown):
    settings = ["--objects", "Red,blue", "--pool", "birds", "--hold", 0.3]
    fleet.covey("sensor", "add", "feeder", "--camera", "yard", *settings)
    until(lambda: sensor(fleet)["count"] == 0)
    shown |= RED
    (arrived,) = events(fleet, 1)
    assert arrived["box"] == pytest.approx(RED["red"], abs=4)
    shown |= BLUE
    events(fleet, 2)
    assert (sensor(fleet)["count"], sensor(fleet)["state"]) == (2, "jay, robin")
    for figure, value in {"count": "2", "presence": "ON"}.items():
        fleet.broker.wait_for(f"covey/sensors/feeder/{figure}", value)

    victim = next(n for n, d in fleet.devices().items() if "things" in d["voting_for"])
    fleet.kill(victim)
    after_more_looks(fleet)
    fleet.agent(victim, join=False)
    fleet.kill("coordinator", signal.SIGTERM)
    fleet.processes["coordinator"].communicate()
    fleet.start()
    until(lambda: sensor(fleet)["count"] == 2)
    after_more_looks(fleet, 20)
    del shown["red"]
    events(fleet, 3)
    shown.clear()
    assert told(events(fleet, 4)) == [
        ("arrived", 1, "red", "robin"),
        ("arrived", 2, "blue", "jay"),
        ("left", 1, "red", "robin"),
        ("left", 2, "blue", "jay"),
    ]
    assert (sensor(fleet)["count"], sensor(fleet)["total"]) == (0, 2)
    for figure, value in {"total": "2", "presence": "OFF", "last_name": "jay"}.items():
        fleet.broker.wait_for(f"covey/sensors/feeder/{figure}", value)
    configs = [
        json.loads(text) for topic, text in fleet.broker.heard if "/feeder_" in topic and text
    ]
    assert {each["name"] for each in configs} == {"Count", "Presence", "Total", "Last name"}
    assert fleet.covey("sensor", "list").stdout.split()[-3:] == ["0", "2", "jay"]
    assert "red 1 (robin) left" in fleet.covey("events").stdout
    assert call(fleet, "GET", "pools/things/history").json()["code"] == "history_off"


def test_only_objects_in_the_region_count_and_their_boxes_are_in_the_frames_pixels(fleet, shown):
    shown |= RED | BLUE
    fleet.admin(
        "PUT", "sensors/feeder", camera="yard", objects=["red", "blue"], region=[0.5, 0.25, 1, 1]
    )
    after_more_looks(fleet)
    (arrived,) = events(fleet, 1)
    assert told([arrived]) == [("arrived", 1, "blue", None)]
    assert arrived["box"] == pytest.approx(BLUE["blue"], abs=4)


def test_review_shows_an_object_once_and_its_label_goes_to_all_its_looks(fleet, shown):
    fleet.admin("PUT", "sensors/feeder", camera="yard", objects=["red"], pool="birds", hold=0.3)
    before = len(items(fleet, "pools/birds/history"))
    shown |= RED
    (arrived,) = events(fleet, 1)

    def looks():
        return items(fleet, "pools/birds/history")[
            : len(items(fleet, "pools/birds/history")) - before
        ]

    queue = [each["id"] for each in items(fleet, "pools/birds/review")]
    assert [each["id"] for each in looks() if each["id"] in queue] == [arrived["id"]]
    crop = call(fleet, "GET", f"pools/birds/history/{arrived['id']}/input").content
    assert decode(open_picture(crop)).size == pytest.approx((80, 100), abs=4)
    fleet.covey("label", arrived["id"], "finch", "--pool", "birds")
    count = len(looks())
    until(lambda: len(looks()) > count)
    assert {each["label"] for each in looks()} == {"finch"}
    fleet.covey("label", looks()[0]["id"], "--undo", "--pool", "birds")
    assert {each["label"] for each in looks()} == {None}


def test_an_untaught_pool_keeps_its_objects_and_names_none(fleet, shown):
    fleet.admin("PUT", "sensors/feeder", camera="yard", objects=["red"], classes=["ours", "theirs"])
    shown |= RED
    (arrived,) = events(fleet, 1)
    assert arrived["name"] is None and "yet to be taught" in sensor(fleet)["problem"]
    assert arrived["id"] in [each["id"] for each in items(fleet, "pools/feeder/history")]
    fleet.admin("DELETE", "sensors/feeder")
    fleet.admin("DELETE", "pools/feeder")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"objects": ["blu"]}, "finds no 'blu'. The nearest of its 3 labels are blue"),
        ({"camera": "Frigate:porch", "objects": ["a"]}, "in small letters"),
        ({"objects": ["red"], "detector": "birds"}, "These are served: things"),
        ({"objects": ["red"], "pool": "things"}, "cannot name objects"),
        ({"objects": ["red"], "on": "red"}, "Leave out `on`"),
        ({"detector": "things"}, "needs `objects`"),
        ({"camera": "frigate:porch"}, "needs `objects`"),
        ({"camera": "frigate:porch", "objects": ["a"], "region": [0, 0, 1, 1]}, "no region"),
    ],
)
def test_a_mistake_is_named(fleet, shown, settings, words):
    response = call(fleet, "PUT", "sensors/feeder", {"camera": "yard"} | settings)
    assert response.is_client_error and words in response.json()["error"]


def publish(fleet, what, number, label="bird", camera="porch"):
    thing = {"id": number, "camera": camera, "label": label, "score": 0.8, "box": [1, 2, 30, 40]}
    message = json.dumps({"type": what, "before": thing, "after": thing})
    fleet.broker.client.publish("frigate/events", message, qos=1)


def test_frigates_objects_are_named_and_written_back(fleet, shown):
    frigate = fleet.frigate
    fleet.covey(
        "sensor", "add", "feeder", "--camera=frigate:Porch", "--objects=bird", "--pool=birds"
    )
    until(lambda: sensor(fleet)["count"] == 0)
    frigate.snapshots["1.5-a"] = scene((40, 40), {"red": (0, 0, 40, 40)}, "JPEG")
    fleet.broker.client.publish("frigate/events", b"not JSON", qos=1)
    publish(fleet, "new", "other", label="cat")
    publish(fleet, "new", "elsewhere", camera="drive")
    until(lambda: "only of bird on drive, cat on porch" in str(sensor(fleet)["problem"]))
    for what in ("new", "update", "end"):
        publish(fleet, what, "1.5-a")
    assert told(events(fleet, 2)) == [("arrived", 1, "bird", "robin"), ("left", 1, "bird", "robin")]
    ((number, body),) = frigate.sub_labels
    assert (number, body["subLabel"], body["camera"]) == ("1.5-a", "robin", "porch")
    assert 0.9 < body["subLabelScore"] <= 1

    publish(fleet, "new", "2.5-b")
    assert events(fleet, 3)[-1]["name"] is None and "no snapshot" in sensor(fleet)["problem"]
    frigate.is_away = True
    publish(fleet, "update", "2.5-b")
    until(lambda: "status 502" in sensor(fleet)["problem"])
    frigate.snapshots["2.5-b"] = scene((40, 40), {"blue": (0, 0, 40, 40)}, "JPEG")
    frigate.token, frigate.is_away, frigate.logins = "renewed", False, 0
    publish(fleet, "update", "2.5-b")
    until(lambda: sensor(fleet)["state"] == "jay" and not sensor(fleet)["problem"])
    assert frigate.sub_labels[-1][1]["subLabel"] == "jay" and frigate.logins == 1

    fleet.broker.client.publish("frigate/available", "offline", qos=1)
    assert told(events(fleet, 4)[3:]) == [("left", 2, "bird", "jay")]
    assert (sensor(fleet)["state"], sensor(fleet)["problem"]) == (None, "Frigate is offline.")
    fleet.broker.client.publish("frigate/available", "online", qos=1)
    until(lambda: sensor(fleet)["state"] == "none")


def test_a_wrong_password_shows_before_any_object_and_is_tried_once():
    async def problem(host):
        api = FrigateApi(frigate_url(f"http://admin:wrong@{host}"))
        await api.try_out()
        await api.close()
        return api.problem

    frigate = StandIn()
    with web_server(frigate.respond) as host:
        assert "refuses the user or the password" in asyncio.run(problem(host))
    assert frigate.logins == 1


@pytest.fixture
def ask(fleet):
    """As Frigate's `zmq` detector does."""
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.connect(fleet.zmq)

        def ask(header, *data):
            socket.send_multipart([json.dumps(header).encode(), *data])
            (reply,) = socket.recv_multipart()
            return reply

        yield ask


@pytest.mark.parametrize(
    "form",
    [lambda x: x, lambda x: x.transpose(0, 3, 1, 2) / np.float32(255), lambda x: x.astype("f4")],
    ids=["nhwc int", "nchw float", "float_denorm"],
)
def test_frigates_zmq_detector_gets_twenty_rows(ask, form):
    ready = json.loads(ask({"model_request": True, "model_name": "covey"}))
    assert ready["model_available"] and ready["model_loaded"]
    tensor = form(np.asarray(decode(open_picture(scene(SIZE, BLUE))))[None])
    reply = ask({"shape": tensor.shape, "dtype": tensor.dtype.name}, tensor.tobytes())
    first, *rest = np.frombuffer(reply, np.float32).reshape(20, 6)
    assert first == pytest.approx([2, 0.9, 80 / 240, 200 / 320, 180 / 240, 280 / 320], abs=0.01)
    assert not np.any(rest)


@pytest.mark.parametrize(
    "request_",
    [
        ["no header"],
        [{}],
        [{"shape": [1, 10**9, 10**9, 3]}, b"abc"],
        [{"shape": [1, -1, -1, 3]}, b"abc"],
        [{"shape": [1, 1, 1, 3], "dtype": "object"}, b"abc"],
    ],
)
def test_a_bad_zmq_request_gets_no_boxes(ask, request_):
    assert ask(*request_) == bytes(20 * 6 * 4)


def test_viserons_and_blue_iriss_usual_requests_are_answered(fleet):
    form = {"image": scene(SIZE, RED)}
    found = fleet.http.post("/v1/vision/custom/ipcam-general", files=form).json()
    assert [each["label"] for each in found["predictions"]] == ["red"]
    status = fleet.http.get("/v1/status/updateavailable").json()
    assert status["success"] and not status["updateAvailable"]
