"""Reading and writing records within one transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from sqlalchemy import Connection, Table, delete, insert, select, update

from covey_server.storage.records import Addresses, Certificates, GenerationRecord, Launch, Policy
from covey_server.storage.schema import (
    ADDRESSES,
    DEPLOYMENTS,
    FILES,
    GENERATIONS,
    PLACEMENTS,
    POLICIES,
    SETTINGS,
)

Record = TypeVar("Record")

ROLLBACK_DEPTH = 20
_PART_BYTES = 1 << 20


@dataclass(frozen=True)
class StoredDeployment:
    """The lists are oldest first, and `targets` maps devices to their members."""

    policies: list[Policy]
    launch: Launch | None
    generations: list[GenerationRecord]
    targets: dict[str, str]


class Store:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def get(self, table: Table, key: str, kind: type[Record]) -> Record | None:
        text = self.connection.scalar(select(table.c.record).where(table.c["key"] == key))
        return None if text is None else msgspec.json.decode(text, type=kind)

    def all(self, table: Table, kind: type[Record]) -> list[Record]:
        """In the order of their keys."""
        texts = self.connection.scalars(select(table.c.record).order_by(table.c["key"]))
        return [msgspec.json.decode(text, type=kind) for text in texts]

    def put(self, table: Table, key: str, record: msgspec.Struct) -> None:
        text = msgspec.json.encode(record).decode()
        change = update(table).where(table.c["key"] == key).values(record=text)
        if not self.connection.execute(change).rowcount:
            self.connection.execute(insert(table).values(key=key, record=text))

    def delete(self, table: Table, key: str) -> None:
        self.connection.execute(delete(table).where(table.c["key"] == key))

    def ca(self) -> bytes:
        certificates = self.get(SETTINGS, "certificates", Certificates)
        assert certificates is not None
        return certificates.ca

    def coordinators(self) -> list[Addresses]:
        """They come and go on a shared database; these are the four that started last."""
        return sorted(self.all(ADDRESSES, Addresses), key=lambda node: -node.started)[:4]

    def policies(self, deployment: str) -> list[Policy]:
        """Oldest first."""
        return self._numbered(POLICIES, deployment, Policy)

    def push_policy(self, deployment: str, policy: Policy, launch: Launch) -> list[Policy]:
        self._add(POLICIES, deployment, {policy.id: policy}, ROLLBACK_DEPTH + 1)
        self.put(DEPLOYMENTS, deployment, launch)
        return self.policies(deployment)

    def deployments(self) -> list[str]:
        return list(self.connection.scalars(select(DEPLOYMENTS.c["key"])))

    def deployment(self, key: str) -> StoredDeployment:
        columns = select(PLACEMENTS.c.device, PLACEMENTS.c.member)
        rows = self.connection.execute(columns.where(PLACEMENTS.c.deployment == key)).all()
        return StoredDeployment(
            self.policies(key),
            self.get(DEPLOYMENTS, key, Launch),
            self._numbered(GENERATIONS, key, GenerationRecord),
            {row.device: row.member for row in rows},
        )

    def drop_deployment(self, deployment: str) -> None:
        self.delete(DEPLOYMENTS, deployment)
        for table in (POLICIES, GENERATIONS, PLACEMENTS):
            self.connection.execute(delete(table).where(table.c.deployment == deployment))

    def pool_versions(self) -> set[str]:
        """Those that any deployment serves or can roll back to."""
        texts = self.connection.scalars(select(POLICIES.c.record))
        return {msgspec.json.decode(text, type=Policy).pool for text in texts}

    def drop_policy(self, deployment: str, number: int) -> None:
        where = POLICIES.c.deployment == deployment, POLICIES.c.number == number
        self.connection.execute(delete(POLICIES).where(*where))

    def add_generations(self, deployment: str, new: Sequence[GenerationRecord], keep: int) -> None:
        self._add(GENERATIONS, deployment, {record.number: record for record in new}, keep)

    def set_placements(self, deployment: str, targets: Mapping[str, str]) -> None:
        self.connection.execute(delete(PLACEMENTS).where(PLACEMENTS.c.deployment == deployment))
        rows = [{"deployment": deployment, "device": d, "member": m} for d, m in targets.items()]
        if rows:
            self.connection.execute(insert(PLACEMENTS), rows)

    def file_names(self) -> set[str]:
        return set(self.connection.scalars(select(FILES.c.name).where(FILES.c.part == 0)))

    def file(self, name: str) -> bytes | None:
        query = select(FILES.c.data).where(FILES.c.name == name).order_by(FILES.c.part)
        return b"".join(self.connection.scalars(query)) or None

    def add_file(self, name: str, data: bytes) -> None:
        for part, start in enumerate(range(0, len(data), _PART_BYTES)):
            row = {"name": name, "part": part, "data": data[start : start + _PART_BYTES]}
            self.connection.execute(insert(FILES), row)

    def keep_files(self, names: Collection[str]) -> None:
        self.connection.execute(delete(FILES).where(FILES.c.name.not_in(names)))

    def _numbered(self, table: Table, deployment: str, kind: type[Record]) -> list[Record]:
        query = select(table.c.record).where(table.c.deployment == deployment)
        texts = self.connection.scalars(query.order_by(table.c.number))
        return [msgspec.json.decode(text, type=kind) for text in texts]

    def _add(
        self, table: Table, deployment: str, records: Mapping[int, msgspec.Struct], keep: int
    ) -> None:
        """Write these, and keep only the deployment's last so many."""
        own, execute = table.c.deployment == deployment, self.connection.execute
        execute(delete(table).where(own, table.c.number.in_(list(records))))
        for number, record in records.items():
            text = msgspec.json.encode(record).decode()
            execute(insert(table).values(deployment=deployment, number=number, record=text))
        newest = select(table.c.number).where(own).order_by(table.c.number.desc()).limit(keep)
        execute(delete(table).where(own, table.c.number.not_in(newest)))
