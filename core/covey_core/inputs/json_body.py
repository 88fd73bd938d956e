"""Reading the JSON that callers send."""

from typing import Any

import msgspec

from covey_core.errors import BadInput, TooLarge

_MOST_VALUES = 2_000_000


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
