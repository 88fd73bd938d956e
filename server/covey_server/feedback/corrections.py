"""Correcting or confirming the label of one of a pool's samples.

The word of the admin is a label in the history, on an entry whose answer names the `sample`. The
next retraining learns it like any other, and taking it back restores the sample's first label.
"""

from contextlib import suppress
from functools import partial

import msgspec
from sqlalchemy import select, update

from covey_core.errors import Conflict, CoveyError
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import Sample
from covey_server.feedback import labels
from covey_server.feedback.history import History
from covey_server.feedback.table import REVIEWED, HistoryTable, parse_id
from covey_server.storage.schema import HISTORY
from covey_tasks.answers import Answer


def reviewed_samples(table: HistoryTable) -> dict[str, int]:
    """The id of each reviewed sample's entry, by the sample's id."""
    c = HISTORY.c
    query = select(c.id, c.answer).where(table.own, REVIEWED, c.answer.contains('"sample":'))
    answers = ((row.id, msgspec.json.decode(row.answer)) for row in table.execute(query))
    return {answer["sample"]: number for number, answer in answers if "sample" in answer}


async def correct(history: History, ranking: Ranking, sample: Sample, label: str) -> str:
    """Store the label, and give it as it was stored."""
    teacher = labels.teacher_of(ranking.task)
    label = await history.use(
        lambda table: teacher.parse(label, partial(labels.used, table), False)
    )
    number = await history.use(partial(_entry_of, sample)) or _new_entry(history, ranking, sample)

    def store(table: HistoryTable) -> None:
        answer = {**msgspec.json.decode(table.one(number).answer), "sample": sample.id}
        text = msgspec.json.encode(answer).decode()
        table.execute(update(HISTORY).where(HISTORY.c.id == number).values(answer=text))
        labels.give(table, history, ranking.task, [labels.LabelChange(number, label)])

    await history.use(store)
    return label


def _entry_of(sample: Sample, table: HistoryTable) -> int | None:
    if sample.from_history:
        with suppress(CoveyError):  # it was deleted, or an older covey did not note its id
            return int(table.one(parse_id(sample.file)).id)
    return reviewed_samples(table).get(sample.id)


def _new_entry(history: History, ranking: Ranking, sample: Sample) -> int:
    answer = Answer(generation=0, voters=[], missing=[], degraded=False)
    history.keep(sample.sent, ranking, answer, [])
    if not (number := answer["id"]):
        raise Conflict(history.problem or "The history is busy. Try again.", "busy")
    return int(number)
