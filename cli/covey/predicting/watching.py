"""`covey predict --watch`: asking about a folder or a camera, round after round."""

import json
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from covey.options import say
from covey.predicting.asking import OUTAGES, Asker, PoolChanged, Result
from covey.predicting.hearing import Hearing, clock
from covey_cameras.motion import Motion
from covey_cameras.outputs.mqtt import Publisher
from covey_cameras.regions import as_jpeg
from covey_cameras.sound_events import events_in
from covey_cameras.sources.folder import WatchedFolder
from covey_cameras.sources.microphone import Listener, is_microphone
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_cameras.sources.stream import Stream
from covey_core.errors import BadInput, CoveyError

_NO_MOTION = "Warning: --motion is for videos and streams, so every picture is answered."


@dataclass(frozen=True)
class Watched:
    source: str
    ca_file: Path | None
    interval: float
    motion: float  # the share of a frame that must change
    new_only: bool


class Follower(ABC):
    @abstractmethod
    def one_round(self) -> Iterator[Result]:
        """What there is to tell now. An empty result only says that the source works."""

    def close(self) -> None:  # noqa: B027
        """Only one that keeps its source open between rounds has anything to do."""


def watch(asker: Asker, watched: Watched, publisher: Publisher | None) -> None:
    """Until the source ends, or Ctrl-C or SIGTERM comes."""

    def emit(result: Result) -> None:
        click.echo(json.dumps(result))
        if publisher and "error" not in result:
            publisher.publish(result)

    follower: Follower
    if Path(watched.source).is_dir():
        follower = FolderFollower(asker, watched)
    else:
        follower = _CameraFollower(asker, watched)
    set_working = publisher.set_working if publisher else lambda _: None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(follower), suppress(KeyboardInterrupt, EOFError):
        keep_asking(follower.one_round, watched.interval, emit, set_working)


def keep_asking(
    one_round: Callable[[], Iterator[Result]],
    interval: float,
    emit: Callable[[Result], None],
    set_working: Callable[[bool], None],
) -> None:
    """Start a round every `interval` seconds, for ever. An outage is told once, as is its end."""
    outage = None
    while True:
        started = time.monotonic()
        try:
            for result in one_round():
                if outage:
                    say("Working again.")
                outage = None
                if result:
                    emit({"time": clock(time.time()), **result})
                set_working(True)
            if outage in (None, "folder_unavailable"):
                outage = None
                set_working(True)
        except PoolChanged as change:
            say(f"{change} Following the new one.")
            continue
        except OUTAGES as error:
            if error.code != outage:
                say(f"Warning: {error} Trying again every {interval:g} s.")
            outage = error.code
            set_working(False)
        time.sleep(max(0.0, started + interval - time.monotonic()))


class FolderFollower(Follower):
    """In an outage, and through a change of pool, the files stay due, so none is lost."""

    def __init__(self, asker: Asker, watched: Watched) -> None:
        self._asker = asker
        self._folder = WatchedFolder(Path(watched.source), watched.new_only)
        say(f"Watching {watched.source} until Ctrl-C.")
        if watched.motion:
            say(_NO_MOTION)

    def one_round(self) -> Iterator[Result]:
        due = self._folder.look()
        if due:
            self._asker.require_same_pool()  # it decides which files are passed over
        for path in due:
            pool = self._asker.pool()
            result = self._asker.about_file(path) if pool.takes(path) else {}
            if "error" in result and self._folder.postpone(path):
                continue
            self._folder.done(path)
            if "windows" in result:
                yield from events_in(pool.task, result)
            elif result and result.get("code") != "silent":
                yield result


class _Looking(Follower):
    """Only its reply tells a snapshot URL from an MJPEG stream, so it is first taken for one."""

    def __init__(self, asker: Asker, watched: Watched) -> None:
        if is_microphone(watched.source):
            raise BadInput("This pool takes pictures, so it cannot listen.")
        self._asker = asker
        self._watched = watched
        self._motion = Motion(watched.motion)
        self._stream: Stream | None = None
        self._snapshots: SnapshotUrl | None = None
        self._must_warn = bool(watched.motion)
        if watched.source.strip().lower().startswith(("http://", "https://")):
            self._snapshots = SnapshotUrl(watched.source, watched.ca_file)
            say(f"Polling {self._snapshots.name} until Ctrl-C.")

    def one_round(self) -> Iterator[Result]:
        if self._snapshots:
            try:
                yield self._snapshot(self._snapshots)
                return
            except BadInput as error:
                if error.code != "video_stream":
                    raise
                self._snapshots = None
        if not self._stream:
            self._stream = Stream(self._watched.source, self._watched.ca_file)
            say(f"Following {self._stream.name} until it ends, or Ctrl-C.")
        yield from self._newest(self._stream)

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _snapshot(self, camera: SnapshotUrl) -> Result:
        result = self._asker.about_camera(camera)
        if self._must_warn:
            self._must_warn = False
            say(_NO_MOTION)
        return result

    def _newest(self, stream: Stream) -> Iterator[Result]:
        """The newest frame, if it has moved. `age_ms` is the time since it was decoded."""
        try:
            frame = stream.newest()
            if not self._motion.moved(frame):
                return
            result = self._asker.about(as_jpeg(frame.upright()))
        except CoveyError:
            self._motion.forget()  # so that the end of an outage is seen at once
            raise
        self._motion.answered(frame)
        if frame.seconds is None:
            age = round(1000 * (time.monotonic() - frame.arrived), 1)
            yield {"url": stream.name, "age_ms": age, **result}
        else:
            yield {"file": stream.name, "seconds": round(frame.seconds, 3), **result}


class _Listening(Follower):
    def __init__(self, asker: Asker, watched: Watched) -> None:
        self._asker = asker
        self._listener = Listener(watched.source, watched.ca_file, self._spec())
        self._hearing = Hearing(self._listener)
        say(f"Listening to {self._listener.name} until it ends, or Ctrl-C.")

    def one_round(self) -> Iterator[Result]:
        self._listener.spec = self._spec()  # a new pool may have windows of another length
        return self._hearing.events(self._asker.pool().task, self._asker.about)

    def _spec(self) -> Any:
        return self._asker.pool().spec


_FOLLOWERS: dict[str, Callable[[Asker, Watched], Follower]] = {
    "picture": _Looking,
    "sound": _Listening,
}
"""By the noun of a kind's files."""


class _CameraFollower(Follower):
    """A camera's stream has both pictures and sound, so the pool says which is wanted."""

    def __init__(self, asker: Asker, watched: Watched) -> None:
        self._asker = asker
        self._watched = watched
        self._follower: Follower | None = None
        self._noun = ""

    def one_round(self) -> Iterator[Result]:
        noun = self._asker.pool().medium.noun
        if self._follower is None or noun != self._noun:
            self.close()
            self._follower = _FOLLOWERS[noun](self._asker, self._watched)
            self._noun = noun
        return self._follower.one_round()

    def close(self) -> None:
        if self._follower:
            self._follower.close()
