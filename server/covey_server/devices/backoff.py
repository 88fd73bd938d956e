"""Remembering a device's faults, so that it is retried ever more slowly. Time is passed in."""

from collections import deque
from dataclasses import dataclass, field

_LONGEST_WAIT = 300.0
_FORGIVEN_AFTER = 60.0


@dataclass
class Backoff:
    """A wait that doubles with each strike, until the device has behaved for a while."""

    first: float
    strikes: int = 0
    until: float = 0.0

    def strike(self, now: float) -> None:
        wait = min(self.first * 2 ** min(self.strikes, 16), _LONGEST_WAIT)
        if self.strikes and now > self.until + max(_FORGIVEN_AFTER, wait):
            self.strikes, wait = 0, self.first
        self.strikes += 1
        self.until = now + wait


@dataclass
class Recent:
    """Tells when something has happened `count` times within `seconds`."""

    count: int
    seconds: float
    _times: deque[float] = field(default_factory=deque)

    def note(self, now: float) -> bool:
        self._times.append(now)
        if len(self._times) > self.count:
            self._times.popleft()
        return len(self._times) == self.count and now - self._times[0] <= self.seconds
