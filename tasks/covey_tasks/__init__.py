"""The kinds of task: how members are scored, chosen and combined. `base.py` is their interface."""

from collections.abc import Mapping
from typing import Any

import msgspec

from covey_core.errors import BrokenPool
from covey_tasks.base import Task
from covey_tasks.boxes.task import Boxes
from covey_tasks.classes.task import Classes
from covey_tasks.interval.task import Interval
from covey_tasks.labels.task import SeveralLabels

__all__ = ["TASK_KINDS", "Boxes", "Classes", "Interval", "SeveralLabels", "Task", "task_of"]

TASK_KINDS: dict[str, type[Task]] = {
    task.kind: task for task in (Classes, Interval, Boxes, SeveralLabels)
}


def task_of(record: Mapping[str, Any]) -> Task:
    """The task that a pool's manifest, or a coordinator, describes."""
    kind = record.get("kind")
    if not isinstance(kind, str) or kind not in TASK_KINDS:
        raise BrokenPool(
            f"The pool's task is {str(kind)[:40]!r}; this covey knows {', '.join(TASK_KINDS)}. "
            "Upgrade covey."
        )
    try:
        return msgspec.convert(record, TASK_KINDS[kind])
    except msgspec.ValidationError as error:
        raise BrokenPool(
            f"The pool's task is damaged ({error}). Restore it from a copy."
        ) from error
