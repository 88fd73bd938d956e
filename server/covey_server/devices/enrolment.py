"""Who belongs to the fleet: joining, proving who one is, draining and removal.

Each change is stored before it takes effect or is acknowledged.
"""

import asyncio
import itertools
import re
import time
from typing import Any

from msgspec.structs import replace

from covey_core.errors import BadInput, Conflict, NotFound, Unauthorized
from covey_core.link import fleet_pb2 as pb
from covey_core.names import LONGEST_NAME, check_name
from covey_server.devices import tokens
from covey_server.devices.device import Device
from covey_server.devices.registry import Registry
from covey_server.storage.database import Database
from covey_server.storage.records import DeviceRecord
from covey_server.storage.schema import DEVICES
from covey_server.storage.store import Store

MOST_DEVICES = 2000
_DRAIN_SECONDS = 60.0
_REMOVED = "This device was removed from the fleet. To come back, join with a new token."


class Enrolment:
    def __init__(self, registry: Registry, database: Database) -> None:
        self.registry = registry
        self._database = database
        self._changing = asyncio.Lock()

    def known(self, credential: pb.Credential) -> Device | None:
        device = self.registry.devices.get(credential.device)
        is_right = device and tokens.matches(credential.secret, device.record.secret_hash)
        return device if is_right else None

    def authenticate(self, credential: pb.Credential) -> Device:
        if device := self.known(credential):
            return device
        raise Unauthorized(_REMOVED)

    async def join(self, request: pb.JoinRequest) -> None:
        credential = request.credential
        if not (
            credential.device.isalnum() and len(credential.device) <= 32 <= len(credential.secret)
        ):
            raise BadInput("The device's credential is malformed.")
        async with self._changing:
            if self.known(credential):
                return
            name = self._free_name(check_name(request.name, "device"))
            record = DeviceRecord(credential.device, name, tokens.hash_secret(credential.secret))

            def write(store: Store) -> None:
                tokens.check(store, request.token_id, request.token_secret)
                if record.id in self.registry.devices or len(self.registry.devices) >= MOST_DEVICES:
                    raise Conflict(
                        f"The fleet has this identity already, or its limit of {MOST_DEVICES} "
                        "devices. Remove lost ones with `covey device remove`."
                    )
                store.put(DEVICES, record.id, record)

            await self._database.run(write)
            self.registry.devices[record.id] = Device(record)

    async def rename(self, device: Device, name: str) -> None:
        if self._free_name(check_name(name, "device"), device) != device.name:
            async with self._changing:
                await self._update(device, name=self._free_name(name, device))

    async def drain(self, key: str, drained: bool) -> dict[str, Any]:
        """Take a device out of service, returning once others have its work; or put it back."""
        async with self._changing:
            device = self.find(key)
            await self._update(device, drained=drained)
        if not drained:
            device.retry.until = device.load_retry.until = 0.0  # try it again at once
        event = f"{device.name} was {'drained' if drained else 'resumed'}"
        self.registry.record(event, bad=False)
        self.registry.replan(event)
        deadline = time.monotonic() + _DRAIN_SECONDS
        await self.registry.changed(1.0)
        while device.state == "draining" and time.monotonic() < deadline:
            await self.registry.changed(0.2)
        return self.registry.view_of(device)

    async def remove(self, key: str) -> dict[str, Any]:
        """Forget a device and its credential. Its stream ends at once."""
        async with self._changing:
            device = self.find(key)
            await self._database.run(lambda store: store.delete(DEVICES, device.id))
            del self.registry.devices[device.id]
        self.registry.replan(f"{device.name} was removed")
        if device.link:
            self.registry.disconnect(device, device.link, Unauthorized(_REMOVED))
        return self.registry.view_of(device)

    async def _update(self, device: Device, **changes: object) -> None:
        def write(store: Store) -> None:
            if stored := store.get(DEVICES, device.id, DeviceRecord):
                store.put(DEVICES, device.id, replace(stored, **changes))

        await self._database.run(write)
        device.record = replace(device.record, **changes)

    def find(self, key: str) -> Device:
        devices = self.registry.devices
        device = devices.get(key) or next((d for d in devices.values() if d.name == key), None)
        if device is None:
            raise NotFound(f"There is no device {key[:80]!r}. `covey status` lists them.")
        return device

    def _free_name(self, name: str, owner: Device | None = None) -> str:
        """Fresh systems share a host name, so a second `raspberrypi` becomes `raspberrypi-2`."""
        stem = name[: LONGEST_NAME - 5]
        if owner and re.fullmatch(rf"{re.escape(stem)}-\d+", owner.name):
            return owner.name
        taken = {d.name for d in self.registry.devices.values() if d is not owner}
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return next(n for n in itertools.chain([name], numbered) if n not in taken)
