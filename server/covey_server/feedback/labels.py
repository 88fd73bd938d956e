"""Giving and taking back labels, and reading them for training."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Row, select, update

from covey_core.errors import BadInput, Conflict, NotFound
from covey_core.retraining import MOST_UNLABELLED, UNLABELLED_BYTES, HistoryLabel
from covey_server.feedback.history import History
from covey_server.feedback.review import FAIR
from covey_server.feedback.table import (
    UNINDEXED_ID,
    UNLABELLED,
    HistoryTable,
    LabelState,
    Queue,
    label_of,
)
from covey_server.storage.schema import HISTORY
from covey_tasks import Task
from covey_tasks.teaching import Teacher

_LABELLED = HISTORY.c.verdict == int(LabelState.LABELLED)


@dataclass(frozen=True)
class LabelChange:
    """A change with neither a `label` nor `other` takes the label back. `was` is the label and
    `other` that its author saw, if the change is to be refused where they have changed since."""

    number: int
    label: str | None = None
    new: bool = False
    other: bool = False
    was: tuple[str | None, bool] | None = None


def teacher_of(task: Task) -> Teacher[Any]:
    if teacher := task.teacher:
        return teacher
    raise Conflict(
        f"Answers of the task {task.kind!r} cannot be labelled here. Label the inputs in another "
        "tool, make a new pool, and `covey deploy` it.",
        "cannot_label",
    )


def used(table: HistoryTable) -> list[str]:
    """The labels given so far."""
    # As an expression, or SQLite would read every row by the index on it.
    query = select(HISTORY.c.shown + "").where(table.own, _LABELLED).distinct()
    return sorted(table.execute(query).scalars())


def give(
    table: HistoryTable, history: History, task: Task, changes: Sequence[LabelChange]
) -> list[dict[str, Any]]:
    """Store all of the changes or, if one is wrong, none."""
    teacher = teacher_of(task)
    known = teacher.offered(lambda: used(table))
    for change in changes:
        row = table.one(change.number)
        state, shown, right = LabelState.NONE, row.said, None
        if change.other and change.label is not None:
            raise BadInput(f"Give {row.id} a label or say that it is none of them, not both.")
        if change.other:
            state, right = LabelState.OTHER, row.unfamiliar
        elif change.label is not None:
            state = LabelState.LABELLED
            shown = teacher.parse(change.label, known.copy, change.new)
            right = teacher.is_right(msgspec.json.decode(row.answer), shown)
            known.append(shown)
        if change.was and (state, shown) != (row.verdict, row.shown):
            _require_unchanged(row, change.was)
        if row.input is None and state != LabelState.NONE:
            history.files.make_durable(row.id)  # a label must not outlast its input in a power cut
        values = {"verdict": int(state), "shown": shown, "was_right": right if row.said else None}
        table.execute(update(HISTORY).where(HISTORY.c.id == row.id).values(values))
        table.share_label(table.one(row.id))
    return [table.view(table.one(change.number)) for change in changes]


def _require_unchanged(row: Row[Any], was: tuple[str | None, bool]) -> None:
    label, other = label_of(row)
    if (label, other) != was:
        now = "marked as none of the classes" if other else f"labelled {label!r}"
        raise Conflict(
            f"Someone else has changed answer {row.id} meanwhile: it is now "
            f"{now if label or other else 'unlabelled'}. Label it again to overrule that.",
            "stale",
        )


def labelled_rows(table: HistoryTable, only_fair: bool = False) -> Sequence[Any]:
    c = HISTORY.c
    query = select(c.id, c.input, c.shown, FAIR.label("fair")).where(table.own, _LABELLED)
    return table.execute((query.where(FAIR) if only_fair else query).order_by(UNINDEXED_ID)).all()


def with_inputs(history: History, rows: Sequence[Any]) -> list[HistoryLabel]:
    """The labels whose inputs are here. It reads files, so call it on a thread."""
    found = []
    for row in rows:
        with suppress(NotFound):
            found.append(
                HistoryLabel(history.input_of(row), row.shown, bool(row.fair), str(row.id))
            )
    return found


def unlabelled_inputs(table: HistoryTable, history: History) -> list[bytes]:
    """For the tutor, the newest first. The random share is left for comparing pools."""
    c, inputs, size = HISTORY.c, [], 0
    query = select(c.id).where(table.own, UNLABELLED, c.queue == int(Queue.RANKED))
    for number in table.execute(query.order_by(c.id.desc()).limit(MOST_UNLABELLED)).scalars().all():
        with suppress(NotFound):
            data = history.input_of(table.one(number))
            size += len(data)
            if size > UNLABELLED_BYTES:
                break
            inputs.append(data)
    return inputs


def counts(rows: Sequence[Any], classes: Sequence[str]) -> dict[str, int]:
    """How many of the `labelled_rows` each of these classes has."""
    given = Counter(row.shown for row in rows)
    return {name: given[name] for name in classes}
