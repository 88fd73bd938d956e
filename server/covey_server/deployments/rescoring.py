"""Reselecting on a site's own samples: score every member on an upload, in the background."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import places_in
from covey_core.errors import BadInput, Conflict, CoveyError, NotFound, Unavailable
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.row import numerals
from covey_core.names import is_stray
from covey_core.pool import Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.samples import Samples, take, unfitted
from covey_core.text import some
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking
from covey_server.settings import Limits
from covey_server.storage.records import Change
from covey_tasks.choosing import Choice

log = logging.getLogger("covey.policy")

MOST_UPLOADS = 20_000
_FEW = 200
_MOST_ABSENT = 0.1  # of the stored samples, that may be of classes which an upload lacks

Upload = tuple[str, str, bytes]
"""A file's label, name and bytes."""


@dataclass(frozen=True)
class _FieldNames:
    """Labels as a form gives them: as text, or as `#` and a number."""

    texts: Sequence[str]

    def among(self, names: Sequence[str]) -> Array:
        numbered = {f"#{index}": name for index, name in enumerate(names)}
        return np.array(places_in([numbered.get(text, text) for text in self.texts], names))

    def numbers(self) -> Array:
        values = [numerals.parse(text.removeprefix("#"), ".") for text in self.texts]
        if None in values:
            raise BadInput(f"The label {self.texts[values.index(None)][:60]!r} is not a number.")
        return np.array(values, np.float64)


class Rescoring:
    """One job at a time. The pool folder is left alone: the new scores live in the state folder."""

    def __init__(self, policies: Policies, limits: Limits) -> None:
        self._policies = policies
        self._limits = limits
        self._job: dict[str, Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._stopped = False

    def status(self) -> dict[str, Any]:
        if self._job is None:
            raise NotFound("No labelled samples have been uploaded since the coordinator started.")
        return self._job

    def start(self, uploads: Sequence[Upload], change: Change) -> dict[str, Any]:
        ranking = self._policies.deployment.ranking
        pool, policy, noun = ranking.pool, ranking.policy, ranking.kind.noun
        ranking.kind.requests.check_upload()
        uploads = [u for u in uploads if not is_stray(PurePosixPath(u[1]).name)]
        if not uploads:
            raise BadInput(
                f"The upload has no {noun}s. Send each in a field named after its class."
            )
        labels = ranking.task.data.read_labels(_FieldNames([label for label, _, _ in uploads]))
        k = policy.k if change.k is None else change.k
        ranking.task.selector.check_choice(
            len(pool.members), Choice(change.method or policy.method, k)
        )
        if self._task and not self._task.done():
            raise Conflict("An earlier upload is still being scored. Wait for it to end.", "busy")
        total = len(uploads) * len(pool.members)
        self._job = {"state": "scoring", "done": 0, "total": total, "warnings": []}
        self._task = asyncio.create_task(self._run(self._job, ranking, uploads, labels, change))
        return self._job

    def stop(self) -> None:
        self._stopped = True

    async def _run(
        self,
        job: dict[str, Any],
        ranking: Ranking,
        uploads: Sequence[Upload],
        labels: Array,
        change: Change,
    ) -> None:
        policies, pool = self._policies, ranking.pool
        try:
            samples = await asyncio.to_thread(self._readable, job, ranking, uploads, labels)
            async with policies.changing:
                if policies.deployment.ranking.pool.version != pool.version:
                    raise Conflict("The pool changed meanwhile. Upload the samples again.")
                scored = await asyncio.to_thread(
                    policies.copies.edited, pool, lambda e: self._score(job, ranking, e, samples)
                )
                chosen = await policies.apply(
                    change, scored, reason="reselected on uploaded samples"
                )
            job["state"] = "shipping"
            job.update(ensemble=await policies.served(chosen), state="done")
        except Exception as error:  # the admin is polling, and must not wait for ever
            log.error(
                "Scoring the upload failed: %s", error, exc_info=not isinstance(error, CoveyError)
            )
            job.update(state="failed", error=str(error))

    def _readable(
        self, job: dict[str, Any], ranking: Ranking, uploads: Sequence[Upload], labels: Array
    ) -> Samples:
        kind, kept = ranking.kind, []
        for index, (_, name, data) in enumerate(uploads):
            try:
                opened = kind.open(data, [ranking.pool.input], self._limits.pixels)
                self._limits.require_memory(opened.memory, kind.noun)
                opened.prepare()
                kept.append(index)
            except CoveyError as error:
                job["warnings"].append(f"Skipped {name[:200]!r}: {error}")
        if not kept:
            raise BadInput(f"None of the uploaded files is a readable {kind.noun}.")
        distinct = list({(uploads[i][2], labels[i].tobytes()): i for i in kept}.values())
        if copies := len(kept) - len(distinct):
            job["warnings"].append(f"{copies:,} files are copies of others, and are left out.")
        kept = distinct
        inputs = [uploads[i][2] for i in kept]
        rows = unfitted(inputs, ranking.pool.training(), ranking.pool.input)
        if len(rows) < len(kept):
            job["warnings"].append(
                f"The heads were fitted on {len(kept) - len(rows):,} of these {len(kept):,} "
                f"{kind.noun}s, which would flatter them, so those are left out."
            )
        return Samples.split(take(inputs, rows), labels[kept][rows], kind=kind.tag)

    def _score(
        self, job: dict[str, Any], ranking: Ranking, editor: PoolEditor, new: Samples
    ) -> None:
        """Too few, or of too few classes, they join the stored samples. Else they replace them."""

        def progress(count: int) -> None:
            job["done"] += count
            if self._stopped:
                raise Unavailable("The coordinator is stopping.")

        pool, count = ranking.pool, len(new.labels)
        if not count:
            return
        job["total"], few = count * len(pool.members), f"{count} {ranking.kind.noun}s are too few"
        absent = _absent(ranking, new) if count >= _FEW and pool.is_scored else []
        if (count >= _FEW and not absent) or not pool.is_scored:
            if count < _FEW:
                job["warnings"].append(
                    f"{few} to tell similar members apart; {_FEW} or more are better."
                )
            editor.set_samples(new, progress)
            return
        stored = pool.samples()
        fresh = _unseen(pool, stored, new)
        job["total"] = len(fresh.labels) * len(pool.members)
        known = count - len(fresh.labels)
        again = f" {known} were among them already." if known else ""
        why, cure = f"{few} to choose by", f"{_FEW} or more would"
        if absent:
            why, cure = f"They have no {some(absent)}", "`covey pool score` would"
        job["warnings"].append(
            f"{why}, so they join the {len(stored.labels):,} stored samples in place of replacing "
            f"them; {cure}.{again}"
        )
        if len(fresh.labels):
            editor.join_samples(fresh, progress)


def _absent(ranking: Ranking, new: Samples) -> list[str]:
    """The classes that an upload lacks, if they matter. Alone, it would make those unfamiliar."""
    teacher = ranking.task.teacher
    if not (teacher and ranking.task.vocabulary()):
        return []
    stored = ranking.pool.both_splits().labels
    lacking = stored[~np.isin(stored, new.labels)]
    names = [teacher.text(label) for label in np.unique(lacking)]
    return names if len(lacking) > _MOST_ABSENT * len(stored) else []


def _unseen(pool: Pool, stored: Samples, new: Samples) -> Samples:
    """So that uploading the same files again does not weigh them double."""
    kind = kind_of(pool.input)
    pairs = zip(stored.inputs, stored.labels, strict=True)
    seen = {(item, label.tobytes()) for item, label in pairs if isinstance(item, bytes)}
    labels = new.labels.astype(stored.labels.dtype)
    items = [kind.samples.compact(item) for item in new.inputs]
    rows = [i for i, item in enumerate(items) if (item, labels[i].tobytes()) not in seen]
    return Samples([items[i] for i in rows], labels[rows], new.calibration[rows], kind=new.kind)
