"""Reading the JSON that callers send."""

import base64
import re
from typing import Any

import msgspec

from covey_core.errors import BadInput, TooLarge, Unsupported

JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s{0,64}["{]')
DATA_URL = re.compile(rb"\s{0,64}data:[^,]{0,200};base64,", re.IGNORECASE)
_LIST_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}\[")
_MOST_VALUES = 2_000_000


def from_base64(text: bytes, noun: str) -> bytes:
    """A file's bytes, from either alphabet, with or without padding and a data: URL's start."""
    start = DATA_URL.match(text)
    packed = b"".join(text[start.end() if start else 0 :].split()).rstrip(b"=")
    try:
        return base64.b64decode(packed + b"=" * (-len(packed) % 4), b"-_", validate=True)
    except ValueError as error:
        raise BadInput(f"In JSON, each {noun} must be base64 text or a data: URL.") from error


def json_of(body: bytes, expected: str) -> Any:
    # Counted before parsing, since a value takes far more memory as an object than as text.
    if len(body) > _MOST_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise TooLarge(f"JSON may hold {_MOST_VALUES:,} values. Send fewer, or a binary tensor.")
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(
            f"The body must be {expected}, but is not valid JSON ({error}).", "bad_json"
        ) from error


def list_of_files(body: bytes, noun: str) -> Any:
    """The body of a batch that is no form, where each item is a file."""
    if not _LIST_START.match(body):
        raise Unsupported(
            f"Send the {noun}s as a multipart form, curl -F file=@a -F file=@b, or as a JSON "
            "list of base64 texts."
        )
    return json_of(body, f"a JSON list of {noun}s")
