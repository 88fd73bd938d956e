"""A pool's labelled samples as the admin sees them: the doubtful, and those like an input.

A sample's id is the hash of its content, so it stays the same from one version to the next.
All of this reads the pool's files: call it on a thread.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_core.errors import NotFound
from covey_core.inputs.base import Item
from covey_core.pool import Pool
from covey_core.pool.samples import DRAWN, Samples
from covey_selector.novelty import unit
from covey_server.deployments.ranking import Ranking
from covey_tasks.auditing import suspects_of
from covey_tasks.voting import Vote

MOST_SIMILAR = 6
_THUMBNAIL_SIDE = 192

Sent = bytes | dict[str, object]


@dataclass(frozen=True)
class Sample:
    """`file` is its path in the training data or, if it is `from_history`, its id there."""

    id: str
    sent: Sent
    label: str
    file: str | None
    from_history: bool

    def view(self) -> dict[str, Any]:
        return {"sample": self.id, "file": self.file, "label": self.label}


def id_of(sent: Sent) -> str:
    data = sent if isinstance(sent, bytes) else msgspec.json.encode(sorted(sent.items()))
    return hashlib.sha256(data).hexdigest()[:32]


def look_of(ranking: Ranking, sent: Item) -> dict[str, Any]:
    """What a page shows of an input: a file's `thumbnail`, or a row's `fields`."""
    if isinstance(sent, bytes):
        return {"thumbnail": ranking.kind.display.thumbnail(sent, _THUMBNAIL_SIDE)}
    return {"fields": sent}


class SampleIndex:
    """`scored` are the samples that have scores, and `training` those that heads were fitted on."""

    def __init__(self, ranking: Ranking) -> None:
        pool = ranking.pool
        self.scored = _listed(ranking, pool.samples() if pool.is_scored else None)
        same = pool.manifest.is_scored_on_training
        self.training = self.scored if same else _listed(ranking, pool.training())
        self._by_id = {sample.id: sample for sample in (*self.training, *self.scored)}
        self._features: dict[int, tuple[list[Sample], Array]] = {}
        self._suspects: list[dict[str, Any]] | None = None

    def find(self, id: str) -> Sample:
        if id not in self._by_id:
            raise NotFound(f"The pool has no sample {id[:40]!r}.", "unknown_id")
        return self._by_id[id]

    def suspects(self, pool: Pool) -> list[dict[str, Any]]:
        """The most doubtful first. An input that is in the data twice comes once."""
        if self._suspects is None:
            found: dict[str, dict[str, Any]] = {}
            for each in suspects_of(pool):
                sample = self.scored[each.row]
                doubts = {"likely": each.likely, "doubt": each.doubt, "twin": each.twin}
                found.setdefault(sample.id, sample.view() | doubts)
            self._suspects = list(found.values())
        return self._suspects

    def with_features(self, pool: Pool, member: int) -> tuple[list[Sample], Array] | None:
        """The samples of which the pool holds this member's features, and those as unit vectors."""
        if member not in self._features:
            found = pool.features(pool.members[member])
            if found is None:
                return None
            samples = [self.scored[row] for row in found.rows] + self.training[: len(found.others)]
            self._features[member] = samples, unit(np.concatenate([found.values, found.others]))
        return self._features[member]


_indices: "WeakKeyDictionary[Pool, SampleIndex]" = WeakKeyDictionary()


def index_of(ranking: Ranking) -> SampleIndex:
    """A pool's samples are read when the admin first asks, and held while the pool is in use."""
    if ranking.pool not in _indices:
        _indices[ranking.pool] = SampleIndex(ranking)
    return _indices[ranking.pool]


def similar_samples(ranking: Ranking, votes: Sequence[Vote]) -> list[dict[str, Any]] | None:
    """The nearest first, as the largest voter sees them; None if no voter gives features."""
    pool = ranking.pool
    for vote in sorted(votes, key=lambda vote: -pool.members[vote.member].cost_ms):
        if FEATURES in vote.outputs and (
            known := index_of(ranking).with_features(pool, vote.member)
        ):
            samples, features = known
            likeness = features @ unit(vote.outputs[FEATURES][None])[0]
            nearest: dict[str, dict[str, Any]] = {}  # a picture may be in the data twice
            for row in np.argsort(-likeness, kind="stable")[: 4 * MOST_SIMILAR]:
                view = samples[row].view() | {"similarity": round(float(likeness[row]), 4)}
                nearest.setdefault(samples[row].id, view)
            return list(nearest.values())[:MOST_SIMILAR]
    return None


def _listed(ranking: Ranking, samples: Samples | None) -> list[Sample]:
    if samples is None:
        return []
    task, listed = ranking.task, []
    text = task.teacher.text if task.teacher else task.data.label_text
    for row, stored in enumerate(samples.inputs):
        sent = ranking.kind.samples.as_sent(stored, ranking.pool.input)
        file = None if samples.names is None else str(samples.names[row]) or None
        from_history = samples.origins is not None and bool(samples.origins[row] >= DRAWN)
        listed.append(Sample(id_of(sent), sent, text(samples.labels[row]), file, from_history))
    return listed
