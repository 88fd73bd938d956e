"""One camera's process. It decodes once, and cuts out what each sensor wants.

Whatever a stream does to its decoder, it does to this process alone. It ends when its input does.
"""

import hashlib
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from covey_cameras import regions
from covey_cameras.feeds import FolderFeed, Picture, SoundFeed, VideoFeed
from covey_cameras.looks import LENGTH, Cut, Look, Seen, Want, framed, gives_only_sound
from covey_core.errors import BadInput, CoveyError, Unauthorized, Unavailable

_PAUSE_SECONDS = 10.0
_LOGIN_PAUSE_SECONDS = 1800.0  # cameras lock an account after a few wrong logins


class Watcher:
    def __init__(self, source: str) -> None:
        path = Path(source)
        if path.is_absolute() and not path.exists():  # as a share that is not mounted yet
            raise Unavailable(f"{source} is not there.")
        self._source = source
        self._folder = FolderFeed(path) if path.is_absolute() and path.is_dir() else None
        self._video = self._folder or VideoFeed(source)
        self._sound: SoundFeed | None = None
        self._picture: Picture | None = None
        self._is_blind = gives_only_sound(source)

    def look(self, look: Look) -> Seen:
        if look.snapshot:
            return Seen(snapshot=regions.as_jpeg(self._frame().upright()))
        listens = any(want.seconds for want in look.wants.values())
        only_listens = listens and all(want.seconds for want in look.wants.values())
        if self._folder or not (self._is_blind or only_listens):
            self._picture = self._video.picture()
        else:
            self._video.close()
            self._picture = None
            self._latest_sound(0.0)  # the camera is online if this works
        if self._sound and not (listens or self._is_blind):
            self._sound.close()
            self._sound = None
        return Seen(self._cuts(look.wants), size=self._picture.size if self._picture else None)

    def _cuts(self, wants: Mapping[str, Want]) -> dict[str, Cut]:
        cuts = {}
        for sensor, want in wants.items():
            try:
                cut = self._heard(want) if want.seconds else self._region(want)
            except CoveyError as error:
                cut = Cut(problem=str(error))
            if cut:
                cuts[sensor] = cut
        return cuts

    def _frame(self) -> Picture:
        if self._is_blind:
            raise BadInput("This camera gives sound, and no picture.")
        self._picture = self._picture or self._video.picture()
        if self._picture is None:
            raise Unavailable("The camera's folder holds no picture yet.")
        return self._picture

    def _region(self, want: Want) -> Cut | None:
        part = regions.cut(self._frame().upright(), want.region)
        sketch = regions.sketch(part)
        return Cut(regions.encoded(part), sketch) if regions.differ(sketch, want.known) else None

    def _heard(self, want: Want) -> Cut | None:
        data = self._latest_sound(want.seconds)
        if data is None:
            raise Unavailable("The camera has not given enough sound yet.")
        digest = hashlib.sha256(data).digest()
        return None if digest == want.known else Cut(data, digest)

    def _latest_sound(self, seconds: float) -> bytes | None:
        if self._folder:
            return self._folder.sound(seconds)
        self._sound = self._sound or SoundFeed(self._source)
        return self._sound.sound(seconds)


def _failure(error: CoveyError) -> Seen:
    if isinstance(error, Unavailable):  # the source itself keeps trying
        return Seen(problem=str(error))
    if isinstance(error, Unauthorized):
        again = "Unless you change it, it is tried again only in 30 minutes."
        return Seen(problem=f"{error} {again}", pause=_LOGIN_PAUSE_SECONDS)
    return Seen(problem=str(error), pause=_PAUSE_SECONDS)


def _receive() -> bytes:
    head = sys.stdin.buffer.read(LENGTH.size)
    if not head:
        os._exit(0)  # a reader's thread may be stuck in FFmpeg
    return sys.stdin.buffer.read(LENGTH.unpack(head)[0])


def main() -> None:
    with suppress(AttributeError, OSError):
        os.nice(10)  # answers come first
    source = msgspec.msgpack.decode(_receive(), type=str)
    watcher = None
    while True:
        look = msgspec.msgpack.decode(_receive(), type=Look)
        try:
            watcher = watcher or Watcher(source)
            seen = watcher.look(look)
        except CoveyError as error:
            seen = _failure(error)
        sys.stdout.buffer.write(framed(seen))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
