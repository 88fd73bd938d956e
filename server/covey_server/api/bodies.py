"""Reading multipart forms and JSON rows from a body that is already in memory."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import msgspec
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from covey_core.errors import BadInput, TooLarge
from covey_server.predict.service import too_many_items

_INLINE_BYTES = 256 << 10
_SPARE_FIELDS = 32
_MOST_JSON_BYTES = 4 << 20


@dataclass
class Part:
    headers: bytearray = field(default_factory=bytearray)
    chunks: list[bytes] = field(default_factory=list)
    name: str = ""
    filename: str | None = None

    @property
    def data(self) -> bytes:
        return b"".join(self.chunks)


def is_form(content_type: str) -> bool:
    return content_type[:10].lower() == "multipart/"


async def files_of(body: bytes, content_type: str, most: int) -> list[Part]:
    """The parts that have a file name; or all parts, if none has."""
    if len(body) <= _INLINE_BYTES:
        return _files(body, content_type, most)
    return await asyncio.to_thread(_files, body, content_type, most)


def _files(body: bytes, content_type: str, most: int) -> list[Part]:
    parts: list[Part] = []
    ended: list[bool] = []

    def begin() -> None:
        if len(parts) >= most + _SPARE_FIELDS:
            raise too_many_items(most)
        parts.append(Part())

    def header(data: bytes, start: int, end: int) -> None:
        parts[-1].headers += data[start:end]

    def header_end() -> None:
        text, part = parts[-1].headers.decode("latin-1"), parts[-1]
        part.headers.clear()
        if text.lower().startswith("content-disposition"):
            options = parse_options_header(text[len("content-disposition") :])[1]
            part.name = options.get(b"name", b"").decode(errors="replace")
            if b"filename" in options:
                part.filename = options[b"filename"].decode(errors="replace")

    try:
        callbacks: Any = {
            "on_part_begin": begin,
            "on_header_field": header,
            "on_header_value": header,
            "on_header_end": header_end,
            "on_part_data": lambda data, start, end: parts[-1].chunks.append(data[start:end]),
            "on_end": lambda: ended.append(True),
        }
        MultipartParser(parse_options_header(content_type)[1][b"boundary"], callbacks).write(body)
    except (FormParserError, KeyError, ValueError):
        ended.clear()
    if not ended:
        raise BadInput("The multipart form is malformed, cut short or has no boundary.", "bad_form")
    files = [part for part in parts if part.filename is not None] or parts
    if len(files) > most:
        raise too_many_items(most)
    return files


def json_of(body: bytes, expected: str) -> Any:
    if len(body) > _MOST_JSON_BYTES:
        raise TooLarge(
            f"JSON rows may take {_MOST_JSON_BYTES:,} bytes at most. Send fewer at a time."
        )
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(
            f"The body must be {expected}, but is not valid JSON ({error}).", "bad_json"
        ) from error
