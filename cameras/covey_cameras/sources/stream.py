"""The newest frame of a video: RTSP, MJPEG, a file or a USB camera.

A thread reads all the while and keeps one frame, so a slow fleet builds up no backlog.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from covey_cameras.sources import addresses
from covey_cameras.sources.addresses import SILENT_SECONDS
from covey_cameras.sources.network import NetworkCamera
from covey_core.errors import BadInput, CoveyError, Unavailable
from covey_core.inputs.sound.decoding import open_media

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

_RETRY_SECONDS = 1.0
_BEHIND_SECONDS = 0.5
# A playlist would have FFmpeg open whatever it names, so only these containers are tried.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,dv,dhav,ivf,obu,nut,yuv4mpegpipe,"
    "h264,hevc,m4v,mjpeg,mpjpeg,gif,apng,image2,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe"
)


class Frame(NamedTuple):
    picture: "VideoFrame"
    arrived: float
    seconds: float | None  # into a file

    def upright(self) -> Image.Image:
        """As a phone's video is shown."""
        image: Image.Image = self.picture.to_image()  # type: ignore[no-untyped-call]
        return image.rotate(self.picture.rotation, expand=True) if self.picture.rotation else image


class Stream:
    """A file plays at its own pace, once. Anything else is opened again whenever it fails."""

    def __init__(self, source: str, ca_file: Path | None) -> None:
        try:
            import av  # noqa: F401
        except ImportError as error:
            raise BadInput(
                "Video needs the 'stream' extra. In a checkout of covey, run: "
                'pip install ".[stream]"'
            ) from error
        self._source = source
        self._camera = NetworkCamera(source, ca_file) if addresses.is_url(source) else None
        self._is_file = not self._camera and Path(source).is_file()
        self.name = self._camera.name if self._camera else source
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._newest: Frame | None = None
        self._problem: Exception | None = None
        self._worked = False
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def newest(self) -> Frame:
        """One not given before. Raises `Unavailable` in an outage, and `EOFError` after a file."""
        if self._thread.ident is None:
            self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._problem, 2 * SILENT_SECONDS)
            frame, self._newest = self._newest, None
            if frame:
                return frame
            problem = self._problem or addresses.outage(self.name, "sends no frame")
        raise problem.with_traceback(None)

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                for frame in self._read():
                    self._tell(frame, None)
                    self._worked = True
                    if self._closed.is_set():
                        return
                problem = EOFError() if self._is_file and self._worked else self._failed(None)
            except Exception as error:  # whatever it is, the waiting thread must hear of it
                problem = self._failed(error)
            self._tell(None, problem)
            if not isinstance(problem, Unavailable):
                return
            self._closed.wait(_RETRY_SECONDS)

    def _read(self) -> Iterator[Frame]:
        if self._camera:
            yield from self._camera.read(self._frames)
            return
        path = str(Path(self._source).absolute())
        if self._is_file:
            container = open_media(path, options={"format_whitelist": _CONTAINERS})
        else:
            container = open_media(path, format="v4l2", timeout=SILENT_SECONDS)
        with container:
            yield from self._frames(container)

    def _frames(self, container: "InputContainer") -> Iterator[Frame]:
        """If decoding falls behind the video's clock, it skips to the next key frame."""
        import av

        if not container.streams.video or container.format.name == "tty":  # FFmpeg can play text
            return
        start, skipping, done = None, False, time.monotonic()
        for packet in container.demux(container.streams.video[0]):
            if self._closed.is_set():
                return
            now, stamp = time.monotonic(), packet.pts if packet.dts is None else packet.dts
            if stamp is not None and packet.time_base:
                at = float(stamp * packet.time_base)
                if start is None or (not self._is_file and now - done > 0.005):
                    start = now - at  # having had to wait for it, it is not behind
                if self._is_file:
                    self._closed.wait(max(0.0, start + at - now))
                behind = not self._is_file and now - start - at > _BEHIND_SECONDS
                skipping = (skipping or behind) and not packet.is_keyframe
            with suppress(av.InvalidDataError):  # a damaged packet spoils only its own frames
                for picture in () if skipping else packet.decode():
                    yield Frame(picture, time.monotonic(), picture.time if self._is_file else None)
            done = time.monotonic()

    def _tell(self, frame: Frame | None, problem: Exception | None) -> None:
        with self._changed:
            if frame or not self._is_file:
                self._newest = frame
            self._problem = problem
            self._changed.notify_all()

    def _failed(self, error: Exception | None) -> CoveyError:
        if isinstance(error, BadInput) and not self._worked:
            return error
        why = addresses.cause_of(error)
        if self._is_file:
            why = why if error else "it holds no frame"
            return BadInput(f"{self.name} cannot be read as a video ({why}).")
        if addresses.is_refused_login(error) and not self._worked:
            return addresses.refused_login(self._source)
        return addresses.outage(self.name, f"sends no video ({why})")
