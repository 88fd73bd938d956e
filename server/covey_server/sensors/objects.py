"""A sensor that follows objects in its camera's frames, with a pool of detectors."""

import asyncio
import io
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from covey_cameras import regions
from covey_cameras.looks import Cut, Seen, Want
from covey_cameras.naming import FIRST_LOOKS, gap_after
from covey_cameras.outputs.base import Event
from covey_cameras.regions import WHOLE, Region, in_pixels
from covey_cameras.tracking import FAINT, Corners, Sighting, Track, Tracker
from covey_core.errors import CoveyError, Unavailable
from covey_server.sensors.records import CameraRecord, SensorRecord
from covey_server.sensors.sensor import ASK_AGAIN_SECONDS, Host
from covey_server.sensors.visits import ObjectSensor, Visit
from covey_tasks.voting import Options

log = logging.getLogger("covey.cameras")

_MARGIN = 0.25  # of the region's size: the detector also sees what is partly outside it
_LEAST_CROP = 8  # pixels a side


@dataclass
class _Followed:
    """`waiting` are its crops, each with its area, that the pool has yet to be shown."""

    visit: Visit
    waiting: list[tuple[float, bytes]] = field(default_factory=list)
    cuts: int = 0
    cut_at: float = -math.inf


class TrackingSensor(ObjectSensor):
    def __init__(self, record: SensorRecord, host: Host, past: Sequence[Event]) -> None:
        super().__init__(record, host, past)
        self._view = _with_margin(record.region or WHOLE)
        self._tracker = Tracker(record.objects, record.hold)
        self._followed = {self._tracker.recall(v.seen): _Followed(v) for v in self._present}
        self._found: list[Sighting] = []
        self._sketch = b""  # of the frame in which they were found
        self._asked_at = 0.0
        self._working: asyncio.Task[None] | None = None

    def want(self, camera: CameraRecord) -> Want | None:
        """Nothing while the last look is still being answered."""
        if self._working and not self._working.done():
            return None
        try:
            detector = self._host.detector_for(self.record.detector or "")
        except CoveyError as error:
            self.lose(str(error))
            return None
        is_fresh = (
            detector.deployment.can_answer()
            and time.monotonic() < self._asked_at + ASK_AGAIN_SECONDS
            and not any(map(self._lacks_first_looks, self._followed.values()))
        )
        return Want(self._view, known=self._sketch if is_fresh else b"")

    def take(self, seen: Seen) -> None:
        """With no cut, the region is as it was, and so are its boxes."""
        cut = seen.cuts.get(self.record.name)
        self.looks += 1
        if cut and cut.problem:
            self.lose(cut.problem)
        elif seen.size is None:
            self.lose(f"The camera {self.record.camera} gives no picture.")
        else:
            self._working = asyncio.create_task(self._look(cut, seen.size, time.monotonic()))

    def lose(self, why: str) -> None:
        """Its objects stay, so that an outage makes no event."""
        self._sketch = b""
        self._tracker.pause()
        self.problem = why
        self._tell()

    def stop(self) -> None:
        if self._working:
            self._working.cancel()

    async def _look(self, cut: Cut | None, size: tuple[int, int], now: float) -> None:
        try:
            if cut:
                self._found = await self._detect(cut.data, in_pixels(self._view, size))
                self._sketch, self._asked_at = cut.sketch, now
            self.problem = None
            region = in_pixels(self.record.region or WHOLE, size)
            changes = self._tracker.see(now, self._found, region)
            for track in changes.left:
                await self._show_waiting(self._followed[track])
                self._leave(self._followed.pop(track).visit)
            self._followed = {
                track: self._followed.get(track) or _Followed(Visit(track.seen))
                for track in self._tracker.tracks
            }
            if cut:
                await self._cut_crops(cut.data, in_pixels(self._view, size), now)
            for track, followed in self._followed.items():
                await self._follow(track, followed)
            self._tell()
        except CoveyError as error:
            self.lose(str(error))
        except Exception:
            log.exception("The sensor %s failed.", self.record.name)
            self.lose("covey has a fault; its log has more.")

    async def _detect(self, picture: bytes, place: Corners) -> list[Sighting]:
        """Its boxes, in pixels of the whole frame."""
        served = self._host.detector_for(self.record.detector or "")
        answer = await served.service.ask(picture, Options(min_confidence=FAINT, keep=False))
        self.asks += 1
        finder = served.deployment.serving.task.finder
        if finder is None:
            raise Unavailable(f"The pool {self.record.detector} finds no objects.")
        x, y = place[:2]
        return [
            Sighting(
                found["label"], found["confidence"], (left + x, top + y, right + x, bottom + y)
            )
            for found in finder.objects(answer)
            for left, top, right, bottom in [found["box"]]
        ]

    async def _cut_crops(self, picture: bytes, place: Corners, now: float) -> None:
        due = {
            track: followed
            for track, followed in self._followed.items()
            if not track.misses
            and now >= followed.cut_at + gap_after(followed.cuts)
            and len(followed.waiting) < FIRST_LOOKS
            and self._wants_a_look(followed.visit)
        }
        if not due:
            return
        crops = await asyncio.to_thread(_crops, picture, place, [track.seen.box for track in due])
        for followed, crop in zip(due.values(), crops, strict=True):
            followed.waiting.append(crop)
            followed.cuts += 1
            followed.cut_at = now

    async def _follow(self, track: Track, followed: _Followed) -> None:
        """An arrival waits for the first looks, so that it has a name. Until then none is kept."""
        followed.visit.seen = track.seen
        if followed.visit.number or (track.has_arrived and not self._lacks_first_looks(followed)):
            await self._show_waiting(followed)
            if not followed.visit.number:
                self._arrive(followed.visit)

    async def _show_waiting(self, followed: _Followed) -> None:
        """The largest first, since review shows the first."""
        waiting, followed.waiting = followed.waiting, []
        for _, crop in sorted(waiting, reverse=True):
            if self._wants_a_look(followed.visit):
                await self._show(followed.visit, crop)

    def _lacks_first_looks(self, followed: _Followed) -> bool:
        return followed.cuts < FIRST_LOOKS and self._wants_a_look(followed.visit)


def _with_margin(region: Region) -> Region:
    left, top, right, bottom = region
    x, y = _MARGIN * (right - left), _MARGIN * (bottom - top)
    return max(0.0, left - x), max(0.0, top - y), min(1.0, right + x), min(1.0, bottom + y)


def _crops(picture: bytes, place: Corners, boxes: Sequence[Corners]) -> list[tuple[float, bytes]]:
    """`place` is where the picture lies in the frame."""
    image = Image.open(io.BytesIO(picture))
    crops = []
    for box in boxes:
        left, top = round(box[0] - place[0]), round(box[1] - place[1])
        width = max(_LEAST_CROP, round(box[2] - box[0]))
        height = max(_LEAST_CROP, round(box[3] - box[1]))
        crop = image.crop((left, top, left + width, top + height))
        crops.append((float(width * height), regions.encoded(crop)))
    return crops
