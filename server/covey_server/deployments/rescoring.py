"""Reselecting on a site's own pictures: score every member on an upload, in the background."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from msgspec.structs import replace

from covey_core.class_names import places_in
from covey_core.errors import BadInput, Conflict, CoveyError, NotFound, Unavailable
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.names import is_stray
from covey_core.pool import Pool
from covey_core.pool.manifest import Classes, PictureSpec
from covey_core.pool.samples import Samples
from covey_server.deployments.deployment import Fleet
from covey_server.deployments.policies import Policies, prepare
from covey_server.storage.records import Change

log = logging.getLogger("covey.policy")

MOST_PICTURES = 20_000
_FEW = 200

Upload = tuple[str, str, bytes]
"""A picture's class (its name, or `#` and its index), file name and bytes."""


class Rescoring:
    """One job at a time. The pool folder is left alone: the new scores live in the state folder."""

    def __init__(self, fleet: Fleet, policies: Policies, max_pixels: int) -> None:
        self._fleet = fleet
        self._policies = policies
        self._max_pixels = max_pixels
        self._job: dict[str, Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._stopped = False

    def status(self) -> dict[str, Any]:
        if self._job is None:
            raise NotFound("No labelled pictures have been uploaded since the coordinator started.")
        return self._job

    async def start(self, uploads: Sequence[Upload], change: Change) -> dict[str, Any]:
        choice = self._fleet.choice
        pool, task = choice.pool, choice.pool.task
        if not (isinstance(task, Classes) and isinstance(pool.members[0].input, PictureSpec)):
            raise BadInput(
                "This pool does not take pictures. Use `covey pool score`, then reselect."
            )
        uploads = [u for u in uploads if not is_stray(PurePosixPath(u[1]).name)]
        if not uploads:
            raise BadInput(
                "The upload has no pictures. Send each in a field named after its class."
            )
        numbered = {f"#{index}": name for index, name in enumerate(task.names)}
        labels = places_in([numbered.get(name, name) for name, _, _ in uploads], task.names)
        await asyncio.to_thread(prepare, replace(choice.policy, **change.given()), pool)
        if self._task and not self._task.done():
            raise Conflict("An earlier upload is still being scored. Wait for it to end.", "busy")
        total = len(uploads) * len(pool.members)
        self._job = {"state": "scoring", "done": 0, "total": total, "warnings": []}
        self._task = asyncio.create_task(self._run(self._job, pool, uploads, labels, change))
        return self._job

    def stop(self) -> None:
        self._stopped = True

    async def _run(
        self,
        job: dict[str, Any],
        pool: Pool,
        uploads: Sequence[Upload],
        labels: list[int],
        change: Change,
    ) -> None:
        def progress(count: int) -> None:
            job["done"] += count
            if self._stopped:
                raise Unavailable("The coordinator is stopping.")

        try:
            samples = await asyncio.to_thread(self._readable, job, uploads, labels)
            job["total"] = len(samples.labels) * len(pool.members)
            async with self._policies.changing:
                if self._fleet.choice.pool.version != pool.version:
                    raise Conflict("The pool changed meanwhile. Upload the pictures again.")
                scored = await asyncio.to_thread(
                    self._policies.pools.rescored, pool, samples, progress
                )
                choice = await self._policies.apply(change, scored)
            job["state"] = "shipping"
            job.update(ensemble=await self._policies.served(choice), state="done")
        except Exception as error:  # the admin is polling, and must not wait for ever
            log.error(
                "Scoring the upload failed: %s", error, exc_info=not isinstance(error, CoveyError)
            )
            job.update(state="failed", error=str(error))

    def _readable(
        self, job: dict[str, Any], uploads: Sequence[Upload], labels: list[int]
    ) -> Samples:
        kept = []
        for index, (_, name, data) in enumerate(uploads):
            try:
                decode(open_picture(data, self._max_pixels))
                kept.append(index)
            except CoveyError as error:
                job["warnings"].append(f"Skipped {name[:200]!r}: {error}")
        if not kept:
            raise BadInput("None of the uploaded files is a readable picture.")
        if len(kept) < _FEW:
            job["warnings"].append(
                f"{len(kept)} pictures are too few to tell similar members apart; {_FEW} or "
                "more are better."
            )
        return Samples.split([uploads[i][2] for i in kept], np.array(labels)[kept])
