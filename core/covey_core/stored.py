"""Small versioned JSON files."""

from pathlib import Path
from typing import TypeVar

import msgspec

from covey_core.errors import BadInput
from covey_core.files import write_atomically

Record = TypeVar("Record")


class _Header(msgspec.Struct):
    format: int


def read_record(path: Path, kind: type[Record], version: int, if_damaged: str) -> Record:
    return parse_record(path.read_bytes(), path, kind, version, if_damaged)


def parse_record(
    text: bytes,
    path: Path,
    kind: type[Record],
    version: int,
    if_damaged: str,
    refusal: type[BadInput] = BadInput,
) -> Record:
    """`kind` must read every version up to `version`."""
    try:
        found = msgspec.json.decode(text, type=_Header).format
        if not 1 <= found <= version:
            raise refusal(
                f"{path} has format version {found}; this covey reads up to version {version}. "
                "Upgrade covey."
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise refusal(f"{path} is damaged ({error}). {if_damaged}") from error


def write_record(path: Path, record: msgspec.Struct) -> None:
    """Atomically, and readable by its owner alone."""
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n", 0o600)
