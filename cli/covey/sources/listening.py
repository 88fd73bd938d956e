"""Listening to a microphone, a stream or a recording, on a thread that no answer keeps waiting."""

import math
import os
import queue
import ssl
import sysconfig
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import certifi
import numpy as np

from covey.client import addresses
from covey.options import say
from covey.sources.events import Event, Events
from covey.sources.interrupts import Interrupts
from covey.sources.stream import camera_url, refused_login
from covey_core.arrays import Array
from covey_core.errors import BadInput, CoveyError, Unavailable
from covey_core.inputs.sound import decoding
from covey_core.inputs.specs import SoundSpec
from covey_tasks import Task

Result = dict[str, Any]
Window = tuple[float, Array]

_WAITING = 8  # windows
_PATIENCE_SECONDS = 10.0
_PROTOCOLS = "http,https,rtsp,rtsps,rtp,tcp,tls,crypto"


def is_microphone(source: str) -> bool:
    return source.partition(":")[0] == "mic" and not Path(source).exists()


class Listener:
    """`source` is `mic`, `mic:` and an ALSA device, a stream's URL, or a file of any length.

    A file is heard once, as fast as the fleet answers, and its times are seconds from its start.
    """

    def __init__(self, source: str, ca_file: Path | None, spec: SoundSpec) -> None:
        decoding.library()
        self.name, self._spec = source, spec
        self._is_microphone, self._is_file = is_microphone(source), False
        self._heard = -math.inf  # the start of the last window that was answered
        self._opening: dict[str, Any]
        if self._is_microphone:
            # PyAV's own copy of ALSA would look under /tmp/vendor, where it was built.
            plugins = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/alsa-lib"
            os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
            os.environ.setdefault("ALSA_PLUGIN_DIR", plugins)
            self._opening = {"file": source.partition(":")[2] or "default", "format": "alsa"}
        elif "://" in source:
            url = camera_url(source)
            self.name = addresses.shown(url)
            trusted = ca_file or ssl.get_default_verify_paths().cafile or certifi.where()
            options = {"protocol_whitelist": _PROTOCOLS, "rtsp_transport": "tcp"}
            options |= {"tls_verify": "1", "ca_file": str(trusted), "analyzeduration": "500000"}
            self._opening = {"file": str(url), "options": options, "timeout": _PATIENCE_SECONDS}
        else:
            self._is_file = True
            options = {"format_whitelist": decoding.CONTAINERS}
            self._opening = {"file": str(Path(source).absolute()), "options": options}

    def events(self, task: Task, ask: Callable[[bytes], Result]) -> Iterator[Result]:
        """Each event as it starts, with `end` None, and once more as it ends; a file's only as
        they end. An empty result says that all is well. Whatever stops this ends every event."""
        events, rate, interrupts = Events(task), self._spec.rate, Interrupts()
        with interrupts.held(), closing(self._windows()) as windows:
            try:
                while True:
                    with interrupts.allowed():
                        start, samples = next(windows)
                    if self._is_file and start <= self._heard:  # before an outage of the fleet
                        continue
                    yield from self._ended(events.ended_by(start))
                    with interrupts.allowed():
                        answer, self._heard = ask(decoding.to_wav(samples, rate)), start
                    if "error" not in answer:  # as for silence
                        begun = events.add(start, start + len(samples) / rate, answer)
                        yield from () if self._is_file else map(self._begun, begun)
                    yield {}
            except (CoveyError, EOFError, KeyboardInterrupt):
                yield from self._ended(events.ended_by(math.inf))
                raise

    def _begun(self, event: Event) -> Result:
        return {"url": self.name} | event.result(_clock(event.start), None)

    def _ended(self, events: list[Event]) -> Iterator[Result]:
        for event in events:
            start, end = event.start, event.end
            if self._is_file:
                yield {"file": self.name} | event.result(round(start, 3), round(end, 3))
                continue
            if not event.is_told:
                yield self._begun(event)
            yield {"url": self.name} | event.result(_clock(start), _clock(end))

    def _windows(self) -> Generator[Window, None, None]:
        waiting: queue.Queue[Window] = queue.Queue(_WAITING)
        stop, causes = threading.Event(), list[Exception]()
        reader = threading.Thread(target=self._pass_on, args=(waiting, stop, causes), daemon=True)
        reader.start()
        try:
            while reader.is_alive() or not waiting.empty():
                with suppress(queue.Empty):
                    yield waiting.get(timeout=0.1)
        finally:
            stop.set()
        raise self._ending(causes[0] if causes else None)

    def _pass_on(
        self, waiting: "queue.Queue[Window]", stop: threading.Event, causes: list[Exception]
    ) -> None:
        """A microphone cannot wait for room, a stream can for a moment, and a file for ever."""
        patience, warned = 0 if self._is_microphone else self._spec.seconds / 2, False
        try:
            with closing(self._read()) as windows:
                for window in windows:
                    while not stop.is_set():
                        with suppress(queue.Full):
                            waiting.put(window, timeout=patience)
                            break
                        if not self._is_file:
                            if not warned:
                                say("Warning: The fleet cannot keep up, so some sound is skipped.")
                            warned = True
                            break
                    if stop.is_set():
                        return
        except Exception as error:  # whatever it is, the waiting thread must hear of it
            causes.append(error)

    def _read(self) -> Generator[Window, None, None]:
        rate, size, hop = self._spec.rate, self._spec.samples, self._spec.samples // 2
        held, start, known = np.empty(0, np.float32), 0.0, 0
        with decoding.library().open(**self._opening, metadata_errors="replace") as container:
            if not container.streams.audio:
                raise BadInput(f"{self.name} has no sound track.")
            for part in decoding.mono(_frames(container), rate):
                held = np.concatenate([held, part])
                # Samples keep the time, and the clock mends it after a gap.
                now = time.time() - len(held) / rate
                if not self._is_file and now > start + _PATIENCE_SECONDS:
                    start = now
                while len(held) >= size:
                    yield start, held[:size]
                    held, start, known = held[hop:], start + hop / rate, size - hop
        # What follows the last window may be only a lossy format's padding.
        if len(held) - known > (size / 20 if known else 0):
            yield start, held

    def _ending(self, error: Exception | None) -> Exception:
        """FFmpeg's whole message repeats the address, with its password."""
        av, worked = decoding.library(), self._heard > -math.inf
        why = getattr(error, "strerror", None) or (type(error).__name__ if error else "it ended")
        if isinstance(error, BadInput) and (self._is_file or not worked):
            return error
        if self._is_file:
            return (
                BadInput(f"{self.name} cannot be read as sound ({why}).") if error else EOFError()
            )
        # Cameras lock an account after a few wrong logins, so one that never worked is not retried.
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError) and not worked:
            return refused_login(self._opening["file"])
        if self._is_microphone and not worked:
            return BadInput(
                f"{self.name} cannot be opened ({why}). `arecord -L` lists the devices; give one "
                "as mic:NAME."
            )
        why = "silence" if isinstance(error, av.ExitError) else why
        return Unavailable(f"{self.name} gives no sound ({why}).", "stream_unavailable")


def _frames(container: Any) -> Iterator[Any]:
    for packet in container.demux(audio=0):
        with suppress(decoding.library().InvalidDataError):  # it spoils only its own frames
            yield from packet.decode()


def _clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
