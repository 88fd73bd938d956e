"""Ordering the review queue by a new pool's doubts, so that nobody labels what it has just learnt.

An answer that waits there keeps its voters' features. So only the new heads are run, and no
backbone.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select, update

from covey_core.arrays import FEATURES
from covey_core.runner import Runner
from covey_server.deployments.ranking import Ranking
from covey_server.feedback.entries import unpack_features
from covey_server.feedback.table import UNLABELLED, HistoryTable, Queue
from covey_server.storage.schema import HISTORY
from covey_tasks.voting import Options, Vote

_MOST = 5000


def front_of_queue(table: HistoryTable) -> Sequence[Any]:
    c = HISTORY.c
    query = select(c.id, c.features).where(table.own, UNLABELLED, c.queue == int(Queue.RANKED))
    return table.execute(query.order_by(c.priority.desc(), c.id.desc()).limit(_MOST)).all()


def priorities(ranking: Ranking, rows: Sequence[Any], false_alarms: float) -> dict[int, float]:
    """Each row's new priority, by the best head on each of its backbones. Call it on a thread."""
    pool, task, teacher = ranking.pool, ranking.task, ranking.task.teacher
    heads = {}
    for head in (ranking.members[member] for member in reversed(ranking.order)):
        if head.backbone and head.training_features:
            heads[head.backbone.sha256] = ranking.index[head.sha256]
    by_heads, found = defaultdict(list), {}
    for row in rows:
        features = {heads[b]: x for b, x in unpack_features(row.features).items() if b in heads}
        if features:
            by_heads[tuple(sorted(features))].append((row.id, features))
    for members, waiting in by_heads.items():
        assert teacher is not None
        calibration, outputs = task.voting.calibrate(pool, members, false_alarms), {}
        for member in members:
            batch = np.array([features[member] for _, features in waiting], np.float32)
            given = Runner(pool.model_path(pool.members[member]), threads=1).outputs(batch)
            read = task.voting.reader(pool, member)
            outputs[member] = read(given) if read and FEATURES in given else given
        for place, (number, _) in enumerate(waiting):
            votes = [Vote(m, {key: x[place] for key, x in outputs[m].items()}) for m in members]
            found[number] = teacher.priority(task.voting.combine(votes, calibration, Options()))
    return found


def reorder(table: HistoryTable, found: dict[int, float]) -> None:
    c, new = HISTORY.c, bindparam("new", type_=HISTORY.c.priority.type)
    change = update(HISTORY).where(c.id == bindparam("number"))
    if found:
        table.execute(
            change.values(priority=new, worth=c.worth - c.priority + new),
            [{"number": number, "new": priority} for number, priority in found.items()],
        )
