import base64
import hashlib
import json
import os
import queue
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import parse_http_list, parse_keqv_list

import jinja2
import pytest
from click.testing import CliRunner
from paho.mqtt import client as paho
from paho.mqtt import subscribe

from covey import Client
from covey.main import cli
from covey.predicting.asking import Asker
from covey.predicting.watching import FolderFollower, Watched
from harness.fleet import environment, until
from harness.programs import free_port, program
from harness.traffic import held_out
from tests.parts import web_server

FILES = held_out()[1]
ODD_DIGEST = 'Digest realm="camera", nonce="n", algorithm=ROT13'
LOGIN = "admin:hunter%232"


def predict(fleet, *arguments):
    arguments = ["predict", "--url", fleet.url, *map(str, arguments)]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


class Watch:
    def __init__(self, folder, url, *arguments):
        self.out, self.err = folder / "out", folder / "err"
        command = [sys.executable, "-m", "covey", "predict", "--watch", "--interval", "0.1"]
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                [*command, "--url", url, *arguments], stdout=out, stderr=err, env=environment()
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        assert "Traceback" not in self.err.read_text()
        assert "hunter" not in self.err.read_text() + self.out.read_text()

    def results(self):
        return [json.loads(line) for line in self.out.read_text().split("\n")[:-1]]

    def more(self, count=1):
        wanted = len(self.results()) + count
        until(lambda: len(self.results()) >= wanted)

    def says(self, words, times=1):
        until(lambda: self.err.read_text().count(words) >= times)


@pytest.fixture
def look(demo_fleet, tmp_path):
    """Look at the folder so many times, and give each result's file and label or error."""
    (tmp_path / "old.png").write_bytes(FILES[0])
    with Client(demo_fleet.url) as client:
        watched = Watched(str(tmp_path), None, interval=0, motion=0, new_only=True)
        follower = FolderFollower(Asker(client, {}, watching=True), watched)
        yield lambda times: [
            (os.path.relpath(result["file"], tmp_path), result.get("label") or result["code"])
            for _ in range(times)
            for result in follower.one_round()
        ]


def test_a_file_being_written_is_answered_once_it_is_whole(look, demo_fleet, tmp_path):
    for size in (0, 3, 90):
        (tmp_path / "a.png").write_bytes(FILES[1][:size])
        assert look(5) == []
    (tmp_path / "a.png").write_bytes(FILES[1])
    assert look(15) == [("a.png", demo_fleet.predict(FILES[1])["label"])]


def test_a_damaged_file_is_reported_once_and_strays_never(look, tmp_path):
    for name in ("._a.jpg", "a.jpg.part", "clip.mp4", "Thumbs.db", "@eaDir/a.jpg", "day/BAD.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"text")
    assert look(30) == [("day/BAD.JPG", "not_a_picture")]


def test_a_file_replaced_under_the_same_name_is_answered_again(look, demo_fleet, tmp_path):
    for file in FILES[1:4]:
        (tmp_path / "next.tmp").write_bytes(file)
        (tmp_path / "next.tmp").replace(tmp_path / "old.png")
        assert look(3) == [("old.png", demo_fleet.predict(file)["label"])]


def test_a_folders_pictures_wait_out_an_outage_of_the_coordinator(demo_fleet, tmp_path):
    down = [True]

    def proxy(request):
        if down:
            return 502, {}, b"Bad Gateway"
        return (
            200,
            {},
            demo_fleet.http.request(request.command, request.path, content=request.body).content,
        )

    frames = tmp_path / "frames"
    frames.mkdir()
    for age, name in enumerate("abc"):
        (frames / f"{name}.png").write_bytes(FILES[age])
        os.utime(frames / f"{name}.png", (1e9 - age, 1e9 - age))
    with web_server(proxy) as host, Watch(tmp_path, host, frames) as watch:
        watch.says("Trying again")
        down.clear()
        until(lambda: len(watch.results()) == 3)
    assert [result["file"][-5] for result in watch.results()] == ["c", "b", "a"]
    assert watch.process.returncode == 0 and watch.err.read_text().count("Warning") == 1


def basic(request):
    if request.headers["authorization"] == f"Basic {base64.b64encode(b'admin:hunter#2').decode()}":
        return 200, {}, FILES[0]
    return 401, {"www-authenticate": 'Basic realm="camera"'}, b""


def digest(request):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    scheme, _, fields = request.headers.get("authorization", "").partition(" ")
    assert scheme != "Basic"
    if scheme:
        sent = parse_keqv_list(parse_http_list(fields))
        secret, asked = md5("admin", "camera", "hunter#2"), md5("GET", request.path)
        if sent["response"] == md5(secret, "n", sent["nc"], sent["cnonce"], "auth", asked):
            return 200, {}, FILES[0]
    return 401, {"www-authenticate": 'Digest realm="camera", nonce="n", qop="auth"'}, b""


@pytest.mark.parametrize("camera", [basic, digest])
def test_a_cameras_login_is_used_and_never_shown(demo_fleet, camera):
    with web_server(camera) as host:
        good = predict(demo_fleet, f"http://{LOGIN}@{host}/a.jpg?pw=hunter2", "--json")
        bad = predict(demo_fleet, f"http://admin:hunter3@{host}/a.jpg", "--watch")
    (result,) = json.loads(good.stdout)
    assert result["url"] == f"http://{host}/a.jpg"
    assert result["label"] == demo_fleet.predict(FILES[0])["label"]
    assert bad.exit_code == 1 and "refuses the login" in bad.stderr
    assert "hunter" not in good.output + bad.output


@pytest.mark.parametrize(
    ("login", "reply", "words"),
    [
        ("rtsp://a:hunter2", None, "RTSP needs --watch"),
        ("http://a:hunter/2", None, "%2F"),
        ("http://a:hunter#2", None, "%23"),
        ("http://a:hunter2", (200, {"content-type": "multipart/x-mixed-replace"}, b""), "stream"),
        ("http://a:hunter2", (200, {}, b"<html>"), "no usable picture"),
        ("http://a:hunter2", (404, {}, b""), "status 404"),
        ("http://a:hunter2", (401, {"www-authenticate": ODD_DIGEST}, b""), "kind of Digest"),
    ],
)
def test_what_is_no_snapshot_gets_its_cause(demo_fleet, login, reply, words):
    with web_server(lambda _: reply) as host:
        done = predict(demo_fleet, f"{login}@{host}/a.jpg")
    assert done.exit_code == 1 and words in done.stderr and "hunter" not in done.output


def test_a_folder_is_answered_in_name_order_and_a_bad_file_fails_alone(demo_fleet, tmp_path):
    for name, data in {"c.png": FILES[0], "b.jpg": b"text", "a.PNG": FILES[1]}.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "d.jpg").touch()
    done = predict(demo_fleet, tmp_path, "--json")
    assert done.exit_code == 1 and "d.jpg: The file is empty." in done.stderr
    codes = [r.get("code") for r in json.loads(done.stdout)]
    assert codes == [None, "not_a_picture", None, "empty_body"]


def test_a_mistake_that_every_picture_would_meet_ends_a_watch(demo_fleet, tmp_path):
    (tmp_path / "a.png").write_bytes(FILES[0])
    options = ("--watch", "--interval", 0.05, "--mode", "early", "--coverage", 0.9)
    done = predict(demo_fleet, tmp_path, *options)
    assert done.exit_code == 1 and "mode=all" in done.stderr


@contextmanager
def mosquitto(folder, port):
    """A broker that wants a password. Yields a function that waits for a topic's next message."""
    passwords, settings = folder / "passwords", folder / "mosquitto.conf"
    passwords.write_text("admin:hunter#2\n")
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
    settings.write_text(f"listener {port} 127.0.0.1\npassword_file {passwords}\nuser root\n")
    broker = subprocess.Popen([program("mosquitto"), "-c", settings], stderr=subprocess.DEVNULL)
    listener, inbox, latest = paho.Client(paho.CallbackAPIVersion.VERSION2), queue.Queue(), {}
    listener.username_pw_set("admin", "hunter#2")
    listener.on_connect = lambda *_: listener.subscribe("#")
    listener.on_message = lambda _, __, message: inbox.put(message)
    listener.reconnect_delay_set(0.1, 0.1)
    listener.connect_async("127.0.0.1", port)
    listener.loop_start()

    def wait_for(topic, payload=None):
        while topic not in latest or payload not in (None, latest[topic]):
            message = inbox.get(timeout=60)
            latest[message.topic] = message.payload.decode()
        return latest[topic]

    try:
        until(listener.is_connected)
        yield wait_for
    finally:
        listener.disconnect()
        listener.loop_stop()
        broker.terminate()
        broker.wait()


def test_results_reach_home_assistant_through_outages_of_broker_and_camera(demo_fleet, tmp_path):
    program("mosquitto")
    port, replies, status = free_port(), [(200, {}, FILES[0])], "covey/porch/status"
    broker = ("--mqtt", f"mqtt://{LOGIN}@127.0.0.1:{port}", "--mqtt-name", "porch")
    with (
        web_server(lambda _: replies[-1]) as host,
        Watch(tmp_path, demo_fleet.url, f"http://{host}/a.jpg", *broker) as watch,
    ):
        watch.more(3)
        with mosquitto(tmp_path, port) as wait_for:
            wait_for(status, "online")
            replies.append((503, {}, b""))
            wait_for(status, "offline")
            replies.pop()
            wait_for(status, "online")
        watch.more(3)
        with mosquitto(tmp_path, port) as wait_for:
            entities = {
                name: json.loads(wait_for(f"homeassistant/{kind}/covey_porch/{name}/config"))
                for kind, name in [
                    ("sensor", "label"),
                    ("sensor", "confidence"),
                    ("binary_sensor", "unfamiliar"),
                ]
            }
            result = json.loads(wait_for(entities["label"]["state_topic"]))
            wait_for(entities["label"]["availability_topic"], "online")
            watch.process.kill()
            wait_for(status, "offline")

    def render(name, key="value_template"):
        return jinja2.Template(entities[name][key]).render(value_json=result)

    assert result in watch.results()
    assert render("label") == demo_fleet.predict(FILES[0])["label"]
    assert float(render("confidence")) == pytest.approx(100 * result["confidence"], abs=0.05)
    assert render("unfamiliar") == ("ON" if result["unfamiliar"] else "OFF")
    assert json.loads(render("label", "json_attributes_template"))["time"] == result["time"]


@contextmanager
def relay(port):
    """Yields its port, and for each caller so far the two ends, which it never closes itself."""
    links = []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                links.append([stack.enter_context(end) for end in ends])
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], links


@pytest.mark.parametrize("event", ["dropped", "restarted", "moved"])
def test_a_half_open_connection_does_not_leave_the_camera_offline(demo_fleet, tmp_path, event):
    port, status = free_port(), "covey/camera/status"

    def stored():
        login = {"username": "admin", "password": "hunter#2"}
        return subscribe.simple(status, hostname="127.0.0.1", port=port, auth=login).payload

    with ExitStack() as stack:
        wait_for = stack.enter_context(mosquitto(tmp_path, port))
        near, links = stack.enter_context(relay(port))
        host = stack.enter_context(web_server(lambda _: (200, {}, FILES[0])))
        arguments = (demo_fleet.url, f"http://{host}/", "--mqtt", f"{LOGIN}@127.0.0.1:{near}")
        watch = stack.enter_context(Watch(tmp_path, *arguments))
        wait_for(status, "online")
        if event == "dropped":
            links[0][0].shutdown(socket.SHUT_RDWR)
            watch.says("is back")
        else:
            watch.process.kill()
            source = arguments[1] + "new" * (event == "moved")
            watch = stack.enter_context(Watch(tmp_path, arguments[0], source, *arguments[2:]))
        watch.more(10)
        until(lambda: len(links) == 2 and stored() == b"online")
        with suppress(OSError):  # only now would the broker have noticed
            links[0][1].shutdown(socket.SHUT_RDWR)
        watch.more(5)
        if event == "moved":  # it has another client id, so the old will comes and is corrected
            until(lambda: stored() == b"online", 20)
        assert stored() == b"online"


def test_one_answer_is_published_before_the_command_ends(demo_fleet, tmp_path):
    picture, port = tmp_path / "a.png", free_port()
    picture.write_bytes(FILES[0])
    with mosquitto(tmp_path, port) as wait_for:
        done = predict(demo_fleet, picture, "--mqtt", f"{LOGIN}@127.0.0.1:{port}")
        assert json.loads(wait_for("covey/camera/result"))["label"] in done.stdout
        refused = predict(demo_fleet, picture, "--mqtt", f"admin:hunter3@127.0.0.1:{port}")
    assert done.stderr == "" and refused.stdout == done.stdout
    assert "refuses" in refused.stderr and "hunter" not in refused.stderr


def test_a_broker_that_never_replies_holds_up_no_answer(demo_fleet, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        web_server(lambda _: (200, {}, FILES[0])) as host,
    ):
        broker = f"127.0.0.1:{silent.getsockname()[1]}"
        with Watch(tmp_path, demo_fleet.url, f"http://{host}/", "--mqtt", broker) as watch:
            watch.more(5)
            assert "Warning" not in watch.err.read_text()  # it is still waiting for the broker
    assert watch.process.returncode == 0 and "did not reach" in watch.err.read_text()
