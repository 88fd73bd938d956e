"""The members that this agent holds, brought in line with what the coordinator assigns."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from covey_agent import memory
from covey_agent.cache import Cache, Source
from covey_agent.loading import Loaded, OpenModel, load
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb

log = logging.getLogger("covey.agent")


@dataclass
class _Entry:
    holding: pb.Holding
    files: Collection[str]
    task: "asyncio.Task[None]" = field(init=False)
    loaded: Loaded | None = None


class Shelf:
    """It outlives connections, so a download or a loaded member survives a reconnection."""

    def __init__(
        self,
        cache: Cache,
        source: Source,
        open_model: OpenModel,
        changed: Callable[[], None],
        most_memory: int = memory.PLENTY,
    ) -> None:
        self._most_memory = most_memory
        self._loading = asyncio.Lock()
        self.cache = cache
        self._source = source
        self._open_model = open_model
        self._changed = changed
        self._entries: dict[str, _Entry] = {}
        self._fetching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def get(self, member: str) -> Loaded | None:
        entry = self._entries.get(member)
        return entry.loaded if entry else None

    def holdings(self) -> list[pb.Holding]:
        return [entry.holding for entry in self._entries.values()]

    def free_memory(self) -> int:
        held = sum(entry.holding.memory for entry in self._entries.values() if entry.loaded)
        return max(0, min(memory.available(), self._most_memory - held))

    def assign(self, shipments: Sequence[pb.Shipment]) -> None:
        wanted = {shipment.member: shipment for shipment in shipments}
        for member, entry in list(self._entries.items()):
            if member not in wanted or entry.holding.phase == pb.Holding.FAILED:
                self._entries.pop(member).task.cancel()
                entry.loaded = None
                memory.give_back()
        for member, shipment in wanted.items():
            if member not in self._entries:
                entry = _Entry(
                    pb.Holding(member=member, phase=pb.Holding.LOADING), _files(shipment)
                )
                entry.task = asyncio.create_task(self._bring(entry, shipment))
                self._entries[member] = entry

    async def _bring(self, entry: _Entry, shipment: pb.Shipment) -> None:
        holding = entry.holding
        try:
            path = await self._fetch(holding, shipment)
            async with self._loading:  # one at a time, or each would count on the same memory
                room = self.free_memory()
                holding.memory = await memory.needed(path, shipment, room)
                if holding.memory > room:
                    raise memory.too_little(holding.memory, room)
                entry.loaded = await self._load(path, shipment)
        except Exception as error:  # whatever went wrong, the admin must hear of it
            holding.phase, holding.error = pb.Holding.FAILED, str(error)
            unexpected = not isinstance(error, CoveyError | OSError)
            log.error("Cannot serve %s: %s", shipment.name, error, exc_info=unexpected)
        else:
            holding.phase, holding.provider = pb.Holding.READY, entry.loaded.model.provider
            holding.item_ms, holding.chunk = entry.loaded.item_ms, entry.loaded.chunk
            holding.takes_files = entry.loaded.takes_files
            log.info(
                "%s is ready on %s: %.2f ms an input, in chunks of %d.",
                *(shipment.name, holding.provider, holding.item_ms, holding.chunk),
            )
        self._changed()

    async def _fetch(self, holding: pb.Holding, shipment: pb.Shipment) -> Path:
        """Bring the backbone, if there is one, and then the member's own file into the cache."""
        before = 0
        for file, size in _files(shipment).items():
            # Members that share a backbone must not write its file at once.
            async with self._fetching.setdefault(file, asyncio.Lock()):
                kept = await self.cache.intact(file)
                path = kept or await self._download(holding, shipment, file, size, before)
            with suppress(OSError):  # a card that has gone read-only can still serve
                self.cache.mark_used(file)
            before += size
        return path

    async def _download(
        self, holding: pb.Holding, shipment: pb.Shipment, file: str, size: int, before: int
    ) -> Path:
        def progress(received: int) -> None:
            if (before + received - holding.received) * 50 >= before + size:
                holding.received = before + received
                self._changed()

        log.info("Downloading %s (%d bytes).", shipment.name, size)
        holding.phase = pb.Holding.DOWNLOADING
        self._changed()
        keep = {name for entry in self._entries.values() for name in entry.files}
        path = await self.cache.download(file, size, self._source, keep, progress)
        holding.phase = pb.Holding.LOADING
        self._changed()
        return path

    async def _load(self, path: Path, shipment: pb.Shipment) -> Loaded:
        """On a daemon thread: an engine that builds for minutes must not hold up an exit."""
        result: Future[Loaded] = Future()

        def work() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(load(path, shipment, self._open_model))
                except Exception as error:
                    result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(result)


def _files(shipment: pb.Shipment) -> dict[str, int]:
    backbone = {shipment.backbone: shipment.backbone_size} if shipment.backbone else {}
    return {**backbone, shipment.member: shipment.size}
