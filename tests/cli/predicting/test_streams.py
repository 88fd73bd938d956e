import io
import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest

from covey_cameras.sources.stream import Stream
from covey_core.errors import BadInput, Unavailable
from harness.detectors import detector, pool_of
from harness.fleet import Fleet, environment, until
from harness.streams import RtspCamera, number_of, numbered, write_video


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    pool_of(folder / "pool", one=detector("yolov8", 320))
    with Fleet(folder, folder / "pool") as fleet:
        fleet.add(1, faulty=True)
        yield fleet


@contextmanager
def watching(fleet, source):
    command = [sys.executable, "-m", "covey", "predict", "--watch", source, "--interval", "0.05"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    said = []

    def lines():
        for line in watch.stdout:
            said.append(line)
            yield line

    with subprocess.Popen([*command, "--url", fleet.url], env=environment(), **pipes) as watch:
        try:
            yield lines()
        finally:
            watch.terminate()
        said += watch.stdout
    assert watch.returncode == 0 and "hunter" not in "".join(said), said


def answer(lines):
    return json.loads(next(line for line in lines if line.startswith("{")))


def test_rtsp_skips_to_the_newest_frame_and_outlasts_a_power_cut(fleet, tmp_path):
    camera = RtspCamera(tmp_path)
    fleet.fault("d0", delay_ms=300)
    with watching(fleet, camera.url) as lines:
        assert "sends no video" in next(line for line in lines if "Warning" in line)
        with camera:
            numbers = [number_of(answer(lines)) for _ in range(5)]
        assert numbers[-1] - numbers[0] >= 20  # in turn, they would be 4 apart
        next(line for line in lines if "Warning" in line)
        with camera:
            assert answer(lines)["url"] == f"rtsp://127.0.0.1:{camera.port}/yard"
            wrong = camera.url.replace("hunter2", "hunter3")
            refused = fleet.covey("predict", "--watch", wrong, check=False)
    fleet.fault("d0")
    assert refused.returncode and "refuses the login. Check the user" in refused.stderr
    assert "hunter" not in refused.stderr


def test_mjpeg_is_told_from_a_snapshot_by_its_reply(fleet):
    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["authorization"] == "Basic YTpodW50ZXIy"
            self.send_response(200 if known else 401)
            self.send_header("www-authenticate", 'Basic realm="camera"')
            self.send_header("content-type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            numbered(37).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            with suppress(OSError):
                while known:
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n")
                    self.wfile.write(jpeg.getvalue() + b"\r\n")
                    time.sleep(0.04)

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with watching(fleet, f"http://a:hunter2@127.0.0.1:{server.server_port}/video") as lines:
            assert [number_of(answer(lines)) for _ in range(2)] == [37, 37]
        server.shutdown()


def test_a_file_plays_once_and_still_frames_are_skipped(fleet, tmp_path):
    with av.open(tmp_path / "a: clip.mp4", "w") as container:
        write_video(container, [3] * 40 + [50] * 10)
    flags = ("--watch", "--interval", 0.05, "--motion", 1)
    printed = fleet.covey("predict", tmp_path / "a: clip.mp4", *flags).stdout
    first, second = map(json.loads, printed.splitlines())
    assert (number_of(first), number_of(second)) == (3, 50)
    assert first["seconds"] < 1.6 <= second["seconds"]
    assert "Add --watch" in fleet.covey("predict", tmp_path / "a: clip.mp4", check=False).stderr


def test_what_is_no_video_gets_its_cause(tmp_path):
    for name in ("a.mp4", "a.txt"):
        (tmp_path / name).write_bytes(b"nothing\n" * 100)
        with pytest.raises(BadInput, match="cannot be read as a video"):
            Stream(str(tmp_path / name), None).newest()
    with av.open(tmp_path / "real.mp4", "w") as container:
        write_video(container, [1, 2])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(BadInput, match="cannot be read as a video"):
        Stream(str(tmp_path / "list.mp4"), None).newest()
    unplugged = Stream(str(tmp_path / "video0"), None)
    with closing(unplugged), pytest.raises(Unavailable, match="No such file"):
        unplugged.newest()
    until(lambda: not unplugged._thread.is_alive())


@pytest.mark.parametrize("joint", "&_")
def test_a_password_in_the_path_is_hidden(joint):
    url = "rtsp://127.0.0.1/" + joint.join(["user=a", "password={}", "channel=1", "stream=0.sdp"])
    assert Stream(url.format("hunter_2"), None).name == url.format("***")
