"""Asking the fleet about a camera's pictures and files: once, or for as long as they come."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from covey.client import Client, wire
from covey.client.patience import LASTING, patiently
from covey.options import say
from covey.predicting.hearing import Hearing, clock
from covey_cameras.motion import Motion
from covey_cameras.sound_events import events_in
from covey_cameras.sources.addresses import outage
from covey_cameras.sources.folder import WatchedFolder
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_cameras.sources.stream import Stream
from covey_core.errors import BadInput, CoveyError, Overloaded, TimedOut, Unavailable
from covey_core.inputs.kinds import INPUT_KINDS, kind_of, spec_of
from covey_core.inputs.specs import InputSpec
from covey_tasks import Task, task_of

Result = dict[str, Any]

# Any other refusal, such as that of a key or an option, would meet every picture alike.
_OF_ONE_PICTURE = (
    *("empty_body", "not_a_picture", "bad_picture", "too_many_pixels", "too_large"),
    *("not_a_sound", "bad_sound", "too_short", "too_long", "silent"),
)


class Asker:
    """A picture that cannot be used gives a result with `error`; any other failure is raised.

    A `patient` one asks again while the fleet is busy or slow.
    """

    def __init__(self, client: Client, query: wire.Query, patient: bool = False) -> None:
        self._client = client
        self._query = query
        self._patient = patient
        self._task: Task | None = None
        self._spec: InputSpec | None = None

    def task(self) -> Task:
        """That of the served pool. Ask once there has been an answer."""
        self._task = self._task or task_of(self._client.ensemble().task)
        return self._task

    def spec(self) -> InputSpec:
        self._spec = self._spec or spec_of(self._client.ensemble().input)
        return self._spec

    def takes(self, path: str) -> bool:
        """Whether a folder's file is of the pool's kind, and not a recording beside photos."""
        medium = kind_of(self.spec()).medium
        return not medium or medium.seems_one(Path(path)) or Path(path).is_dir()

    def about_sound(self, hearing: Hearing) -> Iterator[Result]:
        return hearing.events(self.task(), self._about)

    def about_file(self, path: str) -> Result:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            return {"file": path, "error": error.strerror, "code": "unreadable"}
        if not data:
            return {"file": path, "error": "The file is empty.", "code": "empty_body"}
        media = (kind.data.medium for kind in INPUT_KINDS.values() if kind.timed)
        lasts = any(medium and medium.seems_one(Path(path)) for medium in media)
        return {"file": path, **self._about(data, lasts)}

    def about_camera(self, camera: SnapshotUrl) -> Result:
        """A camera that sends no picture, as when it starts up, is having an outage."""
        result = self._about(camera.snapshot())
        if "error" in result:
            raise outage(camera.name, f"sends no usable picture ({result['error'].rstrip('.')})")
        return {"url": camera.name, **result}

    def about_stream(self, stream: Stream, motion: Motion) -> Iterator[Result]:
        """The newest frame, if it has moved. `age_ms` is the time since it was decoded."""
        try:
            if not motion.moved(frame := stream.newest()):
                return
            result = self._about(frame.jpeg())
        except CoveyError:
            motion.forget()  # so that the end of an outage is seen at once
            raise
        motion.answered(frame)
        age = round(1000 * (time.monotonic() - frame.arrived), 1)
        if frame.seconds is None:
            yield {"url": stream.name, "age_ms": age, **result}
        else:
            yield {"file": stream.name, "seconds": round(frame.seconds, 3), **result}

    def _about(self, data: bytes, lasts: bool = False) -> Result:
        def ask(query: wire.Query) -> Result:
            arguments = wire.one(data, query) | (LASTING if lasts else {})
            return wire.typed(self._client.request("POST", "/v1/predict", **arguments), Result)

        try:
            return patiently(ask, self._query) if self._patient else ask(self._query)
        except CoveyError as error:
            if error.code == "bad_json":
                raise BadInput("This fleet takes rows. Give a CSV file with a header.") from error
            if error.code not in _OF_ONE_PICTURE:
                raise
            return {"error": str(error), "code": error.code}

    def about_news(self, folder: WatchedFolder) -> Iterator[Result]:
        """In an outage the pictures stay due, so none is lost."""
        for path in folder.look():
            task = self.task()  # first, since a clip that is done must not meet an outage
            result = self.about_file(path) if self.takes(path) else {}
            if "error" not in result or not folder.postpone(path):
                folder.done(path)
                if "windows" in result:
                    yield from events_in(task, result)
                elif result and result.get("code") != "silent":
                    yield result


def keep_asking(
    one_round: Callable[[], Iterator[Result]],
    interval: float,
    emit: Callable[[Result], None],
    set_working: Callable[[bool], None],
) -> None:
    """Start a round every `interval` seconds, for ever. An outage is told once, as is its end."""
    problem = None
    while True:
        started = time.monotonic()
        try:
            for result in one_round():
                if problem:
                    say("Working again.")
                problem = None
                if result:  # an empty one only says that the source works
                    emit(stamped(result))
                set_working(True)
            if problem in (None, "folder_unavailable"):
                problem = None
                set_working(True)
        except (Overloaded, TimedOut, Unavailable) as error:
            if error.code != problem:
                say(f"Warning: {error} Trying again every {interval:g} s.")
            problem = error.code
            set_working(False)
        time.sleep(max(0.0, started + interval - time.monotonic()))


def stamped(result: Result) -> Result:
    return {"time": clock(time.time()), **result}
