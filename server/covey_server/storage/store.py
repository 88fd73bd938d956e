"""Reading and writing records within one transaction."""

from typing import TypeVar

import msgspec
from sqlalchemy import Connection, Table, delete, insert, select, update

Record = TypeVar("Record")
Key = str | int


class Store:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def get(self, table: Table, key: Key, kind: type[Record]) -> Record | None:
        text = self.connection.scalar(select(table.c.record).where(table.c["key"] == key))
        return None if text is None else msgspec.json.decode(text, type=kind)

    def all(self, table: Table, kind: type[Record]) -> list[Record]:
        """In the order of their keys."""
        texts = self.connection.scalars(select(table.c.record).order_by(table.c["key"]))
        return [msgspec.json.decode(text, type=kind) for text in texts]

    def put(self, table: Table, key: Key, record: msgspec.Struct) -> None:
        text = msgspec.json.encode(record).decode()
        change = update(table).where(table.c["key"] == key).values(record=text)
        if not self.connection.execute(change).rowcount:
            self.connection.execute(insert(table).values(key=key, record=text))

    def delete(self, table: Table, key: Key) -> None:
        self.connection.execute(delete(table).where(table.c["key"] == key))

    def keep_last(self, table: Table, count: int) -> None:
        newest = select(table.c["key"]).order_by(table.c["key"].desc()).limit(count)
        self.connection.execute(delete(table).where(table.c["key"].not_in(newest)))
