"""Asking the fleet about one input, and knowing which pool it is that answers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from covey.client import Client, wire
from covey.client.patience import patiently
from covey_cameras.sources.addresses import outage
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_core.datasets.labelled import Medium
from covey_core.errors import BadInput, CoveyError, NotFound, Overloaded, TimedOut, Unavailable
from covey_core.inputs.base import InputKind
from covey_core.inputs.kinds import kind_of, spec_of
from covey_core.inputs.specs import InputSpec
from covey_tasks import Task, task_of

Result = dict[str, Any]
"""An answer, or the `error` and `code` in its place."""

OUTAGES = (Overloaded, TimedOut, Unavailable)

# Any other refusal, such as that of a key or an option, would meet every input alike.
_OF_ONE_INPUT = (
    *("empty_body", "not_a_picture", "bad_picture", "too_many_pixels", "too_large"),
    *("not_a_sound", "bad_sound", "too_short", "too_long", "silent"),
)


class PoolChanged(CoveyError):
    """The pool has another task or input than it had, so an answer may be of either. Ask again."""


@dataclass(frozen=True)
class ServedPool:
    task: Task
    spec: InputSpec
    generation: int = field(compare=False)

    @property
    def kind(self) -> InputKind[Any]:
        return kind_of(self.spec)

    @property
    def medium(self) -> Medium:
        if self.kind.data.medium is None:
            raise BadInput(
                f"This fleet takes {self.kind.noun}s. Give a CSV file with a header, "
                "and no --watch."
            )
        return self.kind.data.medium

    def takes(self, path: str) -> bool:
        """Whether a folder's file is of the pool's kind, and not a recording beside photos."""
        return self.medium.seems_one(Path(path)) or Path(path).is_dir()


class Asker:
    """An input that cannot be used gives a result with `error`; any other failure is raised.

    Unless it is `watching`, it asks again while the fleet is busy or slow.
    """

    def __init__(self, client: Client, query: wire.Query, watching: bool = False) -> None:
        self._client = client
        self._query = query
        self._watching = watching
        self._pool: ServedPool | None = None

    def pool(self) -> ServedPool:
        """The pool as it was last seen, which gave the last answer."""
        self._pool = self._pool or self._fetch_pool()
        return self._pool

    def require_same_pool(self) -> None:
        before = self.pool()
        self._pool = self._fetch_pool()
        if self._pool != before:
            raise PoolChanged("The pool has changed its classes, task or input.")

    def about_file(self, path: str) -> Result:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            return {"file": path, "error": error.strerror, "code": "unreadable"}
        if not data:
            return {"file": path, "error": "The file is empty.", "code": "empty_body"}
        return {"file": path, **self.about(data, self.pool().medium.answer_seconds)}

    def about_camera(self, camera: SnapshotUrl) -> Result:
        """A camera that sends no picture, as when it starts up, is having an outage."""
        result = self.about(camera.snapshot())
        if "error" in result:
            raise outage(camera.name, f"sends no usable picture ({result['error'].rstrip('.')})")
        return {"url": camera.name, **result}

    def about(self, data: bytes, seconds: float | None = None) -> Result:
        """`seconds` replaces the client's timeout. Raises `PoolChanged`."""

        def ask(query: wire.Query) -> Result:
            arguments = wire.one(data, query)
            if seconds:
                arguments["timeout"] = httpx.Timeout(seconds, connect=10)
            return wire.typed(self._client.request("POST", "/v1/predict", **arguments), Result)

        generation = self.pool().generation
        try:
            result = ask(self._query) if self._watching else patiently(ask, self._query)
        except OUTAGES:
            raise
        except NotFound as error:
            raise self._gone(error) from error
        except CoveyError as error:
            self.require_same_pool()
            if error.code not in _OF_ONE_INPUT:
                raise
            return {"error": str(error), "code": error.code}
        # A pool that is deployed anew between two looks of a watch may reach the same generation.
        if self._watching or result.get("generation") != generation:
            self.require_same_pool()
        return result

    def _fetch_pool(self) -> ServedPool:
        try:
            ensemble = self._client.ensemble()
        except NotFound as error:
            raise self._gone(error) from error
        return ServedPool(task_of(ensemble.task), spec_of(ensemble.input), ensemble.generation)

    def _gone(self, error: NotFound) -> CoveyError:
        """A pool that was there may be deployed again. One that never was is a mistake."""
        if self._watching and self._pool:
            return Unavailable("The pool has been undeployed.", error.code)
        return NotFound(str(error), error.code)
