"""A camera on loopback: MediaMTX, fed with frames that show their own numbers."""

import io
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
from PIL import Image

from harness.detectors import scene
from harness.fleet import until
from harness.programs import free_port, program

PASSWORD = "hunter2@"
SIZE, RATE = (320, 320), 25


def numbered(number):
    """Red's place gives the units of 32, and green's the 32s."""
    units, more = 8 * (number % 32), 8 * (number // 32 % 32)
    patches = {"red": (units, 0, units + 64, 96), "green": (more, 160, more + 64, 256)}
    return Image.open(io.BytesIO(scene(SIZE, patches, "BMP")))


def number_of(answer):
    lefts = {box["label"]: round(box["box"][0] / 8) for box in answer["boxes"]}
    return lefts["red"] + 32 * lefts["green"]


def write_video(container, numbers):
    options = {"preset": "ultrafast", "tune": "zerolatency", "g": "10", "crf": "10"}
    stream = container.add_stream("libx264", RATE, options=options)
    stream.width, stream.height = SIZE
    for position, number in enumerate(numbers):
        frame = av.VideoFrame.from_image(numbered(number))
        frame.pts, frame.time_base = position, Fraction(1, RATE)
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


class RtspCamera:
    """It can be entered again, as after a power cut. `sent` has each frame's time, by number.

    `more` are further settings of MediaMTX's.
    """

    def __init__(self, folder, transport="tcp", **more):
        self._transport = transport
        self.port, self.settings, self.sent = free_port(), folder / "mediamtx.yml", {}
        self.url = f"rtsp://cam:{PASSWORD.replace('@', '%40')}@127.0.0.1:{self.port}/yard"
        rights = [{"action": "publish"}, {"action": "read"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": [transport],
            "authInternalUsers": [{"user": "cam", "pass": PASSWORD, "permissions": rights}],
            "paths": {"yard": {}},
        }
        self.settings.write_text(json.dumps(settings | more))

    def __enter__(self):
        self._server = subprocess.Popen([program("mediamtx"), self.settings])
        until(self._listening)
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()
        self._thread.join()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _publish(self):
        def numbers():
            started, count = time.monotonic(), 0
            while self._server.poll() is None:
                time.sleep(max(0, started + count / RATE - time.monotonic()))
                self.sent[count % 1024] = time.time()
                yield count % 1024
                count += 1

        options = {"rtsp_transport": self._transport}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options) as container:
            write_video(container, numbers())
