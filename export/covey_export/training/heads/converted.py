"""The cache's record of a converted backbone, which lies beside its ONNX file."""

from pathlib import Path

import msgspec

from covey_core.files import sha256_file, write_atomically
from covey_core.inputs.specs import InputSpec


class Converted(msgspec.Struct):
    sha256: str
    spec: InputSpec
    int8: bool

    def keep(self, path: Path) -> None:
        write_atomically(path.with_suffix(".json"), msgspec.json.encode(self))


def cached(path: Path) -> Converted | None:
    """None unless the record is there, and the file is still the one that it describes."""
    try:
        record = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=Converted)
        return record if sha256_file(path) == record.sha256 else None
    except (OSError, msgspec.DecodeError):
        return None
