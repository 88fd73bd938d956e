"""From answers that flicker to a state that is steady. Pure: answers and times in, changes out.

| A look gives                  | Then                                                        |
|-------------------------------|-------------------------------------------------------------|
| the state                     | the state is confirmed                                      |
| another answer                | it becomes the state once it has lasted `hold`, unbroken    |
| no usable answer              | the state stands. It breaks a new answer if it lasts `hold` |
| nothing: no camera or fleet   | the sensor is unavailable at once                           |

A state that goes unconfirmed for `hold` and `PATIENCE_SECONDS` more is unavailable too.
"""

USUAL_HOLD = 1.5
PATIENCE_SECONDS = 30.0

_WAITING = "It is waiting for a steady answer."
_FLICKERING = "Its answer keeps changing. Label some of its latest frames."


class Steadiness:
    """`last` is the last steady answer. It is the state only while there is no `problem`."""

    def __init__(self, hold: float, last: str | None = None) -> None:
        self.last = last
        self.problem: str | None = _WAITING
        self._hold = hold
        self._candidate: tuple[str, float] | None = None  # another answer, and since when
        self._seen_at = 0.0  # the last usable answer
        self._unconfirmed_since: float | None = None

    @property
    def state(self) -> str | None:
        return None if self.problem else self.last

    def see(self, now: float, answer: str) -> bool:
        """Returns whether this answer changes the state."""
        self._seen_at = now
        if answer != self.last:
            if self._candidate is None or self._candidate[0] != answer:
                self._candidate = answer, now
            if now - self._candidate[1] < self._hold:
                if self._is_overdue(now):
                    self.problem = _FLICKERING
                elif self.problem:
                    self.problem = _WAITING
                return False
        changed = answer != self.last
        self.last = answer
        self.problem = self._candidate = self._unconfirmed_since = None
        return changed

    def doubt(self, now: float, why: str) -> None:
        """A look gave no usable answer. One in twenty good frames is called unfamiliar."""
        if now - self._seen_at >= self._hold:
            self._candidate = None
        if self._is_overdue(now) or self.problem:
            self.problem = why

    def lose(self, why: str) -> None:
        self._candidate = self._unconfirmed_since = None
        self.problem = why

    def _is_overdue(self, now: float) -> bool:
        if self._unconfirmed_since is None:
            self._unconfirmed_since = now
        return now - self._unconfirmed_since >= self._hold + PATIENCE_SECONDS
