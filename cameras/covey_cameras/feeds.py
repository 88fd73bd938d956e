"""Any source, as its latest frame or its latest sound. Each call may block, or raise its outage."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from covey_cameras.looks import LONGEST_SOUND, MOST_PIXELS
from covey_cameras.sources.addresses import SILENT_SECONDS, outage
from covey_cameras.sources.folder import WatchedFolder, pictures_in
from covey_cameras.sources.microphone import Listener
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_cameras.sources.stream import Stream
from covey_core.arrays import Array
from covey_core.datasets.pictures import PICTURES
from covey_core.errors import BadInput, CoveyError, TooLarge, Unavailable
from covey_core.inputs.picture import decoding
from covey_core.inputs.sound.decoding import to_wav
from covey_core.inputs.specs import SoundSpec

_HEARD = SoundSpec(rate=48_000, samples=9_600)  # each pool resamples it to its own rate
_HOP = _HEARD.samples // 2
_MOST_DUE = 20  # files of a folder; older ones are passed over
_LARGEST_FILE = 32 << 20


class Picture(NamedTuple):
    """Its pixels are made only if they are wanted."""

    size: tuple[int, int]
    upright: Callable[[], Image.Image]


def _picture_of(data: bytes) -> Picture:
    image = decoding.decode(decoding.open_picture(data, MOST_PIXELS), decoding.LONGEST_SIDE)
    return Picture(image.size, lambda: image)


class VideoFeed:
    """A snapshot URL, a stream, a USB camera, or a recording, which starts again at its end."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._stream: Stream | None = None
        # Only its reply tells a snapshot URL from an MJPEG stream.
        is_http = source.lower().startswith(("http://", "https://"))
        self._snapshots = SnapshotUrl(source, None) if is_http else None

    def picture(self) -> Picture | None:
        if self._snapshots:
            try:
                return self._snapshot(self._snapshots)
            except BadInput as error:
                if error.code != "video_stream":
                    raise
                self._snapshots = None
        try:
            return self._newest()
        except EOFError:
            self.close()
            return self._newest()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _snapshot(self, camera: SnapshotUrl) -> Picture:
        data = camera.snapshot()
        try:
            return _picture_of(data)
        except TooLarge:
            raise
        except CoveyError as error:
            raise outage(camera.name, f"sends no picture ({str(error).rstrip('.')})") from error

    def _newest(self) -> Picture:
        self._stream = self._stream or Stream(self._source, None)
        frame = self._stream.newest()
        size = frame.picture.width, frame.picture.height
        if size[0] * size[1] > MOST_PIXELS:
            raise TooLarge(
                f"Its frames are {size[0]}×{size[1]}, and the limit is {MOST_PIXELS:,} pixels. "
                "Use the camera's smaller stream."
            )
        return Picture(size[::-1] if frame.picture.rotation % 180 else size, cache(frame.upright))


class FolderFeed:
    """Its newest file at first, and then each new one in turn. The last stays until the next."""

    def __init__(self, folder: Path) -> None:
        self._folder = WatchedFolder(folder, new_only=True)
        self._picture: Picture | None = None
        self._sound: bytes | None = None
        there = pictures_in(folder)
        for name in sorted(there, key=there.__getitem__, reverse=True)[:_MOST_DUE]:
            if self._read(name):
                break

    def picture(self) -> Picture | None:
        due = self._folder.look()
        for name in due[:-_MOST_DUE]:
            self._folder.done(name)
        for name in due[-_MOST_DUE:]:
            if self._read(name):
                self._folder.done(name)
                break
            if not self._folder.postpone(name):
                self._folder.done(name)
        return self._picture

    def sound(self, seconds: float) -> bytes | None:
        return self._sound

    def close(self) -> None:
        pass

    def _read(self, name: str) -> bool:
        path = Path(name)
        try:
            if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
                return False
            if PICTURES.seems_one(path):
                self._picture = _picture_of(path.read_bytes())
            else:
                self._sound = path.read_bytes()
        except (OSError, CoveyError):
            return False
        return True


class SoundFeed:
    """A microphone, or the sound of a stream or a recording. A thread keeps the latest."""

    def __init__(self, source: str) -> None:
        self._listener = Listener(source, None, _HEARD)
        self._parts: deque[Array] = deque(maxlen=round(LONGEST_SOUND * _HEARD.rate / _HOP))
        self._problem: CoveyError | None = None
        self._begun = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def sound(self, seconds: float) -> bytes | None:
        """A WAV of so many seconds, once there are that many."""
        if not self._begun.wait(2 * SILENT_SECONDS):
            raise outage(self._listener.name, "gives no sound")
        if self._problem:
            raise self._problem.with_traceback(None)
        count = max(1, round(min(seconds, LONGEST_SOUND) * _HEARD.rate / _HOP))
        parts = list(self._parts.copy())[-count:]
        return to_wav(np.concatenate(parts), _HEARD.rate) if len(parts) == count else None

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                self._listen()
            except EOFError:
                self._closed.wait(_HOP / _HEARD.rate)
            except CoveyError as error:
                self._problem = error
                self._parts.clear()
                self._begun.set()
                if not isinstance(error, Unavailable):
                    return
                self._closed.wait(1.0)

    def _listen(self) -> None:
        opened = time.monotonic()
        with closing(self._listener.windows()) as windows:
            for start, samples in windows:
                ahead = opened + start - time.monotonic() if self._listener.is_file else 0.0
                if self._closed.wait(max(0.0, ahead)):
                    return
                self._parts.append(samples[:_HOP])
                self._problem = None
                self._begun.set()
