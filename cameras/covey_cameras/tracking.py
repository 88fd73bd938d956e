"""Following objects from frame to frame. Pure: boxes and times in, arrivals and departures out.

| An object                                         | Then                                        |
|---------------------------------------------------|---------------------------------------------|
| is found surely, within the region                | a track starts                              |
| has been found three times                        | it has arrived                              |
| is found again, however faintly                   | its track goes on                           |
| is hidden by something that came in front of it   | it is waited for, up to `LONGEST_GRACE`     |
| goes unseen twice running, and for over `hold`    | it has left                                 |

One that has long stood still, as a parked car has, may go unseen for a tenth of that time.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Corners = tuple[float, float, float, float]

USUAL_HOLD = 2.0
LONGEST_GRACE = 30.0
SURE, FAINT = 0.5, 0.2  # the confidence that starts a track, and that keeps one
MOST_OBJECTS = 100

_SIGHTINGS = 3
_FARTHEST = 1.5  # sizes of its own, by which an object may move between two frames
_SAME = 0.7  # the overlap of two boxes that stand in one place
_HIDDEN = 0.5  # the share of a box that must be covered
_WITHIN = 0.8  # so much of a new box within an object's is a part of that object
_SLACK = 0.1  # of its size, by which an object may stray from the region without leaving


class Sighting(NamedTuple):
    label: str
    confidence: float
    box: Corners


@dataclass(eq=False)
class Track:
    """`seen` is its latest sighting. One that `is_recalled` was there before a restart."""

    seen: Sighting
    has_arrived: bool = False
    is_recalled: bool = False
    sightings: int = 1
    misses: int = 0
    _unseen: float = 0.0
    _hidden: float = 0.0
    _still: float = 0.0
    _resting: Corners = (0, 0, 0, 0)
    _speed: tuple[float, float] = (0.0, 0.0)
    _scenery: Sequence[Corners] = field(default=())  # the other boxes, when it was last seen

    def cost(self, sighting: Sighting, seconds: float) -> float:
        """How poorly the sighting fits it, so many seconds after the last frame; inf for not."""
        gap = min(self._unseen + seconds, 1.0)
        expected = _shifted(self.seen.box, self._speed[0] * gap, self._speed[1] * gap)
        shared = max(overlap(box, sighting.box) for box in (self.seen.box, expected))
        if sighting.label != self.seen.label:  # a detector may waver between car and truck
            return 2 - shared if shared > _SAME else math.inf
        if sighting.confidence < SURE and shared < 0.3:
            return math.inf
        apart = min(_distance(box, sighting.box) for box in (self.seen.box, expected))
        if self.is_recalled:
            return 3 - shared + min(apart, 10) / 10
        # What lies elsewhere is not an object that has long stood still; that one is just missed.
        farthest = 0.0 if self._still > 5 else _FARTHEST
        return 1 - shared + apart / 2 if shared > 0.1 or apart < farthest else math.inf

    def meet(self, sighting: Sighting, seconds: float, scenery: Sequence[Corners]) -> None:
        gap = self._unseen + seconds
        (x, y), (new_x, new_y) = _centre(self.seen.box), _centre(sighting.box)
        self._speed = ((new_x - x) / gap, (new_y - y) / gap) if gap else (0.0, 0.0)
        if overlap(self._resting, sighting.box) > _SAME:
            self._still += gap
        else:
            self._resting = sighting.box
            self._still = 0.0
        self.seen = sighting._replace(label=self.seen.label)
        self.is_recalled = False
        self.sightings += 1
        self.misses = 0
        self._unseen = self._hidden = 0.0
        self._scenery = scenery

    def miss(self, seconds: float, boxes: Sequence[Corners]) -> None:
        self.misses += 1
        is_hidden = any(
            _covered(self.seen.box, box) >= _HIDDEN
            and not any(overlap(box, old) > _SAME for old in self._scenery)
            for box in boxes
        )
        if self.has_arrived and is_hidden and self._hidden < LONGEST_GRACE:
            self._hidden += seconds
        else:
            self._unseen += seconds

    def is_gone(self, hold: float) -> bool:
        grace = max(hold, min(self._still / 10, LONGEST_GRACE))
        return self.misses >= 2 and self._unseen > grace


class Changes(NamedTuple):
    arrived: list[Track]
    left: list[Track]


class Tracker:
    """An object is in the `region` if the middle of its box's bottom edge is."""

    def __init__(self, labels: Collection[str], hold: float = USUAL_HOLD) -> None:
        self.tracks: list[Track] = []
        self._labels = labels
        self._hold = hold
        self._last: float | None = None

    def recall(self, sighting: Sighting) -> Track:
        """An object that had arrived before a restart, and may have moved since."""
        self.tracks.append(Track(sighting, has_arrived=True, is_recalled=True))
        return self.tracks[-1]

    def pause(self) -> None:
        """The time until the next frame does not count: with no camera, nothing goes unseen."""
        self._last = None

    def see(self, now: float, found: Sequence[Sighting], region: Corners) -> Changes:
        """`found` are all of a frame's boxes, whatever their labels."""
        seconds = 0.0 if self._last is None else now - self._last
        self._last = now
        sure = [each.box for each in found if each.confidence >= SURE]
        wanted = [
            each
            for each in sorted(found, key=lambda each: -each.confidence)
            if each.label in self._labels and _stands_in(each.box, region, _SLACK)
        ]
        pairs = self._pair(wanted, seconds)
        for track in self.tracks:
            if track in pairs:
                own = pairs[track]
                track.meet(own, seconds, [each.box for each in found if each is not own])
            else:
                track.miss(seconds, sure)
        for each in wanted:
            if each not in pairs.values() and self._is_new(each, region):
                self.tracks.append(Track(each, _resting=each.box))

        gone = [track for track in self.tracks if track.is_gone(self._hold)]
        self.tracks = [track for track in self.tracks if track not in gone]
        arrived = [t for t in self.tracks if t.sightings >= _SIGHTINGS and not t.has_arrived]
        for track in arrived:
            track.has_arrived = True
        return Changes(arrived, [track for track in gone if track.has_arrived])

    def _pair(self, wanted: Sequence[Sighting], seconds: float) -> dict[Track, Sighting]:
        """The best fits first. A faint box is only for a track that has no sure one."""
        fits = [
            (each.confidence < SURE, cost + 0.5 * (not track.has_arrived), row, column)
            for row, track in enumerate(self.tracks)
            for column, each in enumerate(wanted)
            if (cost := track.cost(each, seconds)) < math.inf
        ]
        pairs: dict[Track, Sighting] = {}
        taken = set()
        for _, _, row, column in sorted(fits):
            if self.tracks[row] not in pairs and column not in taken:
                pairs[self.tracks[row]] = wanted[column]
                taken.add(column)
        return pairs

    def _is_new(self, sighting: Sighting, region: Corners) -> bool:
        is_second_box = any(
            not track.misses
            and (
                overlap(sighting.box, track.seen.box) > _SAME
                or (
                    track.seen.label == sighting.label
                    and _covered(sighting.box, track.seen.box) > _WITHIN
                )
            )
            for track in self.tracks
        )
        return (
            sighting.confidence >= SURE
            and _stands_in(sighting.box, region, 0)
            and not is_second_box
            and len(self.tracks) < MOST_OBJECTS
        )


def overlap(one: Corners, other: Corners) -> float:
    """Intersection over union."""
    shared = _shared(one, other)
    return shared / (_area(one) + _area(other) - shared) if shared else 0.0


def _covered(box: Corners, by: Corners) -> float:
    shared = _shared(box, by)
    return shared / _area(box) if shared else 0.0


def _shared(one: Corners, other: Corners) -> float:
    return _area((*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:])))


def _area(box: Sequence[float]) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def _centre(box: Corners) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _shifted(box: Corners, x: float, y: float) -> Corners:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


def _distance(one: Corners, other: Corners) -> float:
    """Between their centres, in sizes of the larger."""
    return math.dist(_centre(one), _centre(other)) / math.sqrt(max(_area(one), _area(other), 1.0))


def _stands_in(box: Corners, region: Corners, slack: float) -> bool:
    left, top, right, bottom = region
    margin = 1 + slack * math.sqrt(_area(box))  # a pixel, for rounding
    across = left - margin <= _centre(box)[0] <= right + margin
    return across and top - margin <= box[3] <= bottom + margin
