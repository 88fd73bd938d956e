"""From an answer to its row in the history: what is kept of it, and how much it is worth."""

import hashlib
import random
from collections import OrderedDict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_core.inputs.base import Item
from covey_selector.novelty import unit
from covey_server.deployments.ranking import Ranking
from covey_server.feedback.kept import Queue, Verdict, listed
from covey_tasks.voting import Answer, Vote

RANDOM_SHARE = 0.1
INLINE_BYTES = 4096  # a smaller input lies in the database, where a file would take a whole block
_ROW_BYTES = 400  # the other columns, and the indices
_WORTH_A_MICROSECOND = 0.1 / 86_400e6  # so that old doubts give way to new ones
_LONGEST_LIST = 100
_LONGEST_KEY = 600  # PostgreSQL indexes 2,700 bytes at most
_SCENES = 512


class Entry(NamedTuple):
    number: int
    item: Item
    answer: Answer
    votes: list[Vote]
    ranking: Ranking


class Scenes:
    """The latest answers that were unlike those before them."""

    def __init__(self) -> None:
        self._seen: OrderedDict[int, tuple[str, bytes, int, Array | None]] = OrderedDict()
        self._version = ""

    def of(self, entry: Entry, said: str, data: bytes) -> int | None:
        """The earlier answer that this one repeats. If there is none, it opens a scene."""
        teacher, vote, pool = entry.ranking.task.teacher(), entry.votes[0], entry.ranking.pool
        if pool.version != self._version:
            self._seen.clear()
            self._version = pool.version
        digest, found = hashlib.sha256(data).digest(), None
        near = teacher.near(pool, vote.member) if teacher and FEATURES in vote.outputs else None
        direction = unit(vote.outputs[FEATURES][None])[0] if near else None
        alike = {}
        for number, (label, known, member, features) in self._seen.items():
            if known == digest:
                found = number
            elif label == said and member == vote.member and features is not None:
                alike[number] = features
        if found is None and alike and near and direction is not None:
            distances = 1 - np.array(list(alike.values())) @ direction
            found = list(alike)[distances.argmin()] if distances.min() < near else None
        if found is None:
            self._seen[entry.number] = (said, digest, vote.member, direction)
            if len(self._seen) > _SCENES:
                self._seen.popitem(last=False)
        else:
            self._seen.move_to_end(found)
        return found

    def forget(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._seen.pop(number, None)


def row_of(entry: Entry, scenes: Scenes, luck: random.Random) -> tuple[dict[str, Any], bytes]:
    """Its columns, and the input as a caller would send it."""
    ranking, answer = entry.ranking, entry.answer
    task, kind, teacher = ranking.task, ranking.kind, ranking.task.teacher()
    sent: Any = entry.item
    if isinstance(sent, np.ndarray):
        sent = kind.as_sent(sent, ranking.pool.input)
    data = msgspec.json.encode(sent) if isinstance(sent, Mapping) else kind.compact(sent)
    summary, scene, found = task.summarise(answer), None, task.findings(answer)
    said = summary.title if teacher else listed(found)[:_LONGEST_KEY]
    if teacher and luck.random() < RANDOM_SHARE:  # nothing about it may depend on its answer
        queue, priority = Queue.RANDOM, luck.random()
        worth = 1.5 * priority**3
    else:
        scene = scenes.of(entry, said, data)
        queue = Queue.RANKED if scene is None else Queue.FOLDED
        priority = teacher.priority(answer) if teacher else max(found.values(), default=0.0)
        worth = priority if scene is None else -1.0
    votes = [
        {"member": name, "summary": task.summarise(task.explain(vote))}
        for name, vote in zip(answer["voters"], entry.votes, strict=True)
    ]
    short = {k: v for k, v in answer.items() if not (isinstance(v, list) and v[_LONGEST_LIST:])}
    text = msgspec.json.encode({**short, "summary": summary, "votes": votes}).decode()
    features = _packed(entry) if queue == Queue.RANKED else None
    inline = len(data) <= INLINE_BYTES
    size = _ROW_BYTES + len(text) + len(features or b"")
    row = {
        "id": entry.number,
        "deployment": ranking.owner,
        "pool": ranking.pool.version,
        "said": said,
        "shown": said,
        "unfamiliar": answer.get("unfamiliar") is True,
        "queue": int(queue),
        "priority": priority,
        "worth": worth + entry.number * _WORTH_A_MICROSECOND,
        "scene": scene,
        "offered": False,
        "verdict": int(Verdict.NONE),
        "was_right": None,
        "size": size + (len(data) if inline else -(-len(data) // 4096) * 4096),
        "answer": text,
        "input": data if inline else None,
        "features": features,
    }
    return row, data


def _packed(entry: Entry) -> bytes | None:
    """The voting heads' features, by backbone. A head reads only their direction."""
    found = {}
    for vote in entry.votes:
        head = entry.ranking.pool.members[vote.member]
        if head.backbone and FEATURES in vote.outputs and entry.ranking.task.teacher():
            found[head.backbone.sha256] = unit(vote.outputs[FEATURES][None]).astype("<f2").tobytes()
    return msgspec.msgpack.encode(found) if found else None


def unpacked(features: bytes | None) -> dict[str, Array]:
    found = msgspec.msgpack.decode(features) if features else {}
    return {backbone: np.frombuffer(values, "<f2") for backbone, values in found.items()}
