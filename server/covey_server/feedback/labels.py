"""Giving and taking back labels, and reading them for training."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import select, update

from covey_core.errors import BadInput, Conflict, NotFound
from covey_server.feedback.history import History
from covey_server.feedback.kept import UNINDEXED_ID, Kept, Verdict
from covey_server.feedback.review import FAIR
from covey_server.storage.schema import HISTORY
from covey_tasks import Task
from covey_tasks.teaching import Teacher

_LABELLED = HISTORY.c.verdict == int(Verdict.LABELLED)


@dataclass(frozen=True)
class Given:
    """With neither a label nor `other`, it takes the label back."""

    number: int
    label: str | None = None
    new: bool = False
    other: bool = False


@dataclass(frozen=True)
class Lesson:
    """A labelled input, as a caller would send it. `fair`: it is of the random share."""

    data: bytes
    label: str
    fair: bool


def teacher_of(task: Task) -> Teacher:
    if teacher := task.teacher():
        return teacher
    raise Conflict(
        f"Answers of the task {task.kind!r} cannot be labelled here. Label the inputs in another "
        "tool, make a new pool, and `covey deploy` it.",
        "cannot_label",
    )


def used(kept: Kept) -> list[str]:
    # As an expression, or SQLite would read every row by the index on it.
    query = select(HISTORY.c.shown + "").where(kept.own, _LABELLED).distinct()
    return sorted(kept.execute(query).scalars())


def give(kept: Kept, history: History, task: Task, labels: Sequence[Given]) -> list[dict[str, Any]]:
    """All of them, or none."""
    teacher = teacher_of(task)
    earlier, views = used(kept) if teacher.choices else [], []
    for given in labels:
        row, right = kept.one(given.number), None
        verdict, shown = Verdict.NONE, row.said
        if given.other and given.label is not None:
            raise BadInput(f"Give {given.number} a label or say that it is none of them, not both.")
        if given.other:
            verdict, right = Verdict.OTHER, row.unfamiliar
        elif given.label is not None:
            verdict, shown = Verdict.LABELLED, teacher.parse(given.label, earlier, given.new)
            right = teacher.is_right(msgspec.json.decode(row.answer), shown)
            earlier += [shown] if given.new else []
        if row.input is None and verdict != Verdict.NONE:
            history.files.make_durable(row.id)  # a label must not outlast its input in a power cut
        values = {"verdict": int(verdict), "shown": shown, "was_right": right}
        kept.execute(update(HISTORY).where(HISTORY.c.id == row.id).values(values))
        views.append(kept.view(kept.one(row.id)))
    return views


def labelled_rows(kept: Kept, only_fair: bool = False) -> Sequence[Any]:
    c = HISTORY.c
    query = select(c.id, c.input, c.shown, FAIR.label("fair")).where(kept.own, _LABELLED)
    return kept.execute((query.where(FAIR) if only_fair else query).order_by(UNINDEXED_ID)).all()


def lessons(history: History, rows: Sequence[Any]) -> list[Lesson]:
    """Those whose inputs are here. It reads files, so call it on a thread."""
    found = []
    for row in rows:
        with suppress(NotFound):
            found.append(Lesson(history.input_of(row), row.shown, bool(row.fair)))
    return found
