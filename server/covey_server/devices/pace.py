"""How long a member takes for one input on one device, as that changes with heat and load."""

from collections import deque

_JUMP = 3.0
_JUMP_SECONDS = 0.2


class Pace:
    """In seconds. `loaded` is what the agent measured while warming up."""

    __slots__ = ("_last", "loaded", "recent")

    def __init__(self, loaded: float) -> None:
        self.loaded = self.recent = loaded
        self._last = deque([loaded], maxlen=3)

    def note(self, seconds: float) -> None:
        """A small change is averaged in. A jump, either way, is believed at once."""
        low, high = (seconds, self.recent) if seconds < self.recent else (self.recent, seconds)
        jump = high > _JUMP * low and high - low > _JUMP_SECONDS
        self.recent = seconds if jump else self.recent + 0.3 * (seconds - self.recent)
        self._last.append(seconds)

    @property
    def settled(self) -> float:
        """The best of the last few, for decisions that one slow batch must not sway."""
        return min(self._last)
