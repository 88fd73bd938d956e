"""Listening to a microphone, a stream or a recording, on a thread that no answer keeps waiting."""

import logging
import os
import queue
import sysconfig
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from covey_cameras.sources import addresses
from covey_cameras.sources.network import NetworkCamera
from covey_core.arrays import Array
from covey_core.errors import BadInput, Unavailable
from covey_core.inputs.sound import decoding
from covey_core.inputs.specs import SoundSpec

log = logging.getLogger("covey.cameras")

Window = tuple[float, Array]  # its start, and its samples

_WAITING = 8  # windows


def is_microphone(source: str) -> bool:
    return source.partition(":")[0] == "mic" and not Path(source).exists()


class Listener:
    """`source` is `mic`, `mic:` and an ALSA device, a stream's URL, or a file of any length.

    A file is heard once, as fast as its windows are taken. Its times are seconds from its start,
    and the others' are Unix times.
    """

    def __init__(self, source: str, ca_file: Path | None, spec: SoundSpec) -> None:
        decoding.library()
        self.spec = spec
        self._source = source
        self._camera = (
            NetworkCamera(source, ca_file, video=False) if addresses.is_url(source) else None
        )
        self._is_microphone = is_microphone(source)
        self._worked = False
        self.is_file = not (self._camera or self._is_microphone)
        self.name = self._camera.name if self._camera else source

    def windows(self) -> Generator[Window, None, None]:
        """Windows that overlap by half. Raises `Unavailable` in an outage, and `EOFError` after a
        file. A further call opens the source again."""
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
        patience, warned = 0 if self._is_microphone else self.spec.seconds / 2, False
        try:
            with closing(self._read()) as windows:
                for window in windows:
                    self._worked = True
                    while not stop.is_set():
                        with suppress(queue.Full):
                            waiting.put(window, timeout=patience)
                            break
                        if not self.is_file:
                            if not warned:
                                log.warning("The fleet cannot keep up, so some sound is skipped.")
                            warned = True
                            break
                    if stop.is_set():
                        return
        except Exception as error:  # whatever it is, the waiting thread must hear of it
            causes.append(error)

    def _read(self) -> Generator[Window, None, None]:
        rate, size, hop = self.spec.rate, self.spec.samples, self.spec.samples // 2
        held, start, known = np.empty(0, np.float32), 0.0, 0
        for part in decoding.mono(self._frames(), rate):
            held = np.concatenate([held, part])
            # Samples keep the time, and the clock mends it after a gap.
            now = time.time() - len(held) / rate
            if not self.is_file and now > start + addresses.SILENT_SECONDS:
                start = now
            while len(held) >= size:
                yield start, held[:size]
                held, start, known = held[hop:], start + hop / rate, size - hop
        # What follows the last window may be only a lossy format's padding.
        if len(held) - known > (size / 20 if known else 0):
            yield start, held

    def _frames(self) -> Iterator[Any]:
        if self._camera:
            yield from self._camera.read(self._frames_in)
            return
        opened = _open_microphone if self._is_microphone else _open_file
        with opened(self._source) as container:
            yield from self._frames_in(container)

    def _frames_in(self, container: Any) -> Iterator[Any]:
        if not container.streams.audio:
            raise BadInput(f"{self.name} has no sound track.")
        for packet in container.demux(audio=0):
            with suppress(decoding.library().InvalidDataError):  # it spoils only its own frames
                yield from packet.decode()

    def _ending(self, error: Exception | None) -> Exception:
        why = addresses.cause_of(error)
        if isinstance(error, BadInput) and (self.is_file or not self._worked):
            return error
        if self.is_file and error is None:
            return EOFError()
        if self.is_file:
            return BadInput(f"{self.name} cannot be read as sound ({why}).")
        if addresses.is_refused_login(error) and not self._worked:
            return addresses.refused_login(self._source)
        if self._is_microphone and not self._worked:
            return BadInput(
                f"{self.name} cannot be opened ({why}). `arecord -L` lists the devices; give one "
                "as mic:NAME."
            )
        return Unavailable(f"{self.name} gives no sound ({why}).", "stream_unavailable")


def _open_microphone(source: str) -> Any:
    # PyAV's own copy of ALSA would look under /tmp/vendor, where it was built.
    plugins = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/alsa-lib"
    os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
    os.environ.setdefault("ALSA_PLUGIN_DIR", plugins)
    return decoding.open_media(source.partition(":")[2] or "default", format="alsa")


def _open_file(source: str) -> Any:
    with Path(source).open("rb") as file:
        options = {"format_whitelist": decoding.CONTAINERS} | decoding.wav_options(file)
    return decoding.open_media(str(Path(source).absolute()), options=options)
