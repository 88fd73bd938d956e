"""How many inputs reach each stage of a cascade: by the pool's scores, and then as counted."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from covey_selector.search.choice import Cascade

_WINDOW = 500  # answers
_FACTOR = 1.5
_LEAST_CHANGE = 0.1


def reach_of(members: Sequence[str], cascade: Cascade | None) -> dict[str, float]:
    """For members in asking order. Empty where all are asked at once."""
    if cascade is None or not cascade.thresholds:
        return {}
    return dict(zip(members, cascade.reach, strict=True))


class ReachCounter:
    """`reach` is that of the last full window of answers."""

    def __init__(self, members: Sequence[str], reach: Mapping[str, float]) -> None:
        self.reach = reach
        self._members = members
        self._asked: Counter[int] = Counter()
        self._answers = 0

    def note(self, slots: Iterable[int]) -> bool:
        """Count the seats that one answer asked for, and say whether that ended a window."""
        self._asked.update(slots)
        self._answers += 1
        if self._answers < _WINDOW:
            return False
        self.reach = {m: self._asked[slot] / _WINDOW for slot, m in enumerate(self._members)}
        self._asked.clear()
        self._answers = 0
        return True


def differ(planned: Mapping[str, float], counted: Mapping[str, float]) -> bool:
    """Whether it is worth moving replicas, which may mean shipping a backbone."""
    if planned.keys() != counted.keys():
        return False
    pairs = (sorted((planned[member], counted[member])) for member in planned)
    return any(high > _FACTOR * low and high - low > _LEAST_CHANGE for low, high in pairs)
