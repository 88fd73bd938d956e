"""From an answer to its row in the history: what is kept of it, and how much it is worth."""

import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_core.inputs.base import Item
from covey_selector.novelty import unit
from covey_server.deployments.ranking import Ranking
from covey_server.feedback.duplicates import NearDuplicates, scene_of
from covey_server.feedback.table import FOLDED_WORTH, LabelState, Queue, listed
from covey_tasks.answers import Answer
from covey_tasks.shown import Summary
from covey_tasks.voting import Vote

RANDOM_SHARE = 0.1
INLINE_BYTES = 4096  # a smaller input lies in the database, where a file would take a whole block
_ROW_BYTES = 400  # the other columns, and the indices
_WORTH_A_MICROSECOND = 0.1 / 86_400e6  # so that old doubts give way to new ones
_LONGEST_LIST = 100
_LONGEST_KEY = 600  # PostgreSQL indexes 2,700 bytes at most
_NO_ANSWER = Summary("no answer", "no member voted")


class HistoryEntry(NamedTuple):
    """An input that waits to be written. It has no `votes` if no member was asked."""

    number: int
    item: Item
    answer: Answer
    votes: list[Vote]
    ranking: Ranking
    first_look: int | None = None  # at the object that it shows; it may be this one


def row_of(
    entry: HistoryEntry, duplicates: NearDuplicates, rng: random.Random
) -> tuple[dict[str, Any], bytes]:
    """The entry's columns, and its input as a caller would send it."""
    number, sent, answer, votes, ranking, first_look = entry
    task, kind, teacher = ranking.task, ranking.kind, ranking.task.teacher
    if isinstance(sent, np.ndarray):
        sent = kind.samples.as_sent(sent, ranking.pool.input)
    data = msgspec.json.encode(sent) if isinstance(sent, Mapping) else kind.samples.compact(sent)
    summary = task.answers.summarise(answer) if votes else _NO_ANSWER
    if not votes:
        said, priority = "", 1.0  # as doubtful as an even vote
    elif teacher:
        said, priority = summary.title, teacher.priority(answer)
    else:
        found = task.answers.findings(answer)
        said, priority = listed(found)[:_LONGEST_KEY], max(found.values(), default=0.0)
    queue, worth, scene = Queue.RANKED, priority, None
    if first_look is not None:
        if first_look != number:
            queue, worth, scene = Queue.LOOK, FOLDED_WORTH, first_look
    elif votes and teacher and rng.random() < RANDOM_SHARE:
        queue, priority = Queue.RANDOM, rng.random()  # nothing about it may depend on its answer
        worth = 1.5 * priority**3
    elif not ranking.pool.is_untaught:  # which keeps only as many copies as are worth labelling
        scene = duplicates.fold(number, scene_of(data, said, votes, ranking), ranking.pool.version)
        if scene is not None:
            queue, worth = Queue.FOLDED, FOLDED_WORTH
    shown_votes = [
        {"member": name, "summary": task.answers.summarise(task.voting.explain(vote))}
        for name, vote in zip(answer.get("voters", ()), votes, strict=True)
    ]
    short = {k: v for k, v in answer.items() if not (isinstance(v, list) and v[_LONGEST_LIST:])}
    text = msgspec.json.encode({**short, "summary": summary, "votes": shown_votes}).decode()
    features = _pack_features(entry) if queue == Queue.RANKED else None
    inline = len(data) <= INLINE_BYTES
    input_bytes = len(data) if inline else math.ceil(len(data) / INLINE_BYTES) * INLINE_BYTES
    row = {
        "id": number,
        "deployment": ranking.owner,
        "pool": ranking.pool.version,
        "said": said,
        "shown": said,
        "unfamiliar": answer.get("unfamiliar") is True,
        "queue": int(queue),
        "priority": priority,
        "worth": worth + number * _WORTH_A_MICROSECOND,
        "scene": scene,
        "offered": False,
        "verdict": int(LabelState.NONE),
        "was_right": None,
        "size": _ROW_BYTES + len(text) + len(features or b"") + input_bytes,
        "answer": text,
        "input": data if inline else None,
        "features": features,
    }
    return row, data


def _pack_features(entry: HistoryEntry) -> bytes | None:
    """The voting heads' features, by backbone. A head reads only their direction."""
    found = {}
    for vote in entry.votes:
        head = entry.ranking.pool.members[vote.member]
        if head.backbone and FEATURES in vote.outputs and entry.ranking.task.teacher:
            found[head.backbone.sha256] = unit(vote.outputs[FEATURES][None]).astype("<f2").tobytes()
    return msgspec.msgpack.encode(found) if found else None


def unpack_features(features: bytes | None) -> dict[str, Array]:
    found = msgspec.msgpack.decode(features) if features else {}
    return {backbone: np.frombuffer(values, "<f2") for backbone, values in found.items()}
