"""Reading a multipart form from a body that is already in memory."""

import asyncio
import email
from dataclasses import dataclass
from typing import Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import FormParser, parse_options_header

from covey_core.errors import BadInput
from covey_server.predict.service import too_many_items

INLINE_BYTES = 256 << 10
_SPARE_FIELDS = 32


@dataclass(frozen=True)
class Part:
    name: str
    filename: str | None
    data: bytes


def is_form(content_type: str) -> bool:
    return content_type[:10].lower() == "multipart/"


async def parts_of(body: bytes, content_type: str, most: int) -> list[Part]:
    """Up to `most` parts, and a few more for the fields that go with files."""
    if len(body) <= INLINE_BYTES:
        return _parts(body, content_type, most)
    return await asyncio.to_thread(_parts, body, content_type, most)


def files_among(parts: list[Part]) -> list[Part]:
    """The parts that have a file name; or all parts, if none has."""
    return [part for part in parts if part.filename is not None] or parts


async def files_of(body: bytes, content_type: str, most: int) -> list[Part]:
    files = files_among(await parts_of(body, content_type, most))
    if len(files) > most:
        raise too_many_items(most)
    return files


def _parts(body: bytes, content_type: str, most: int) -> list[Part]:
    malformed = BadInput(
        "The multipart form is malformed, cut short or has no boundary.", "bad_form"
    )
    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary or b"--%s--" % boundary not in body:
        raise malformed
    if body.count(b"\n--" + boundary) > most + _SPARE_FIELDS:
        raise too_many_items(most)
    parts: list[Part] = []

    def on_field(field: Any) -> None:
        parts.append(Part(_text(field.field_name), None, field.value or b""))

    def on_file(file: Any) -> None:
        parts.append(
            Part(_text(file.field_name), _text(file.file_name), file.file_object.getvalue())
        )

    config = {"MAX_MEMORY_FILE_SIZE": len(body)}
    try:
        FormParser("multipart/form-data", on_field, on_file, None, boundary, config=config).write(
            body
        )
    except (FormParserError, ValueError) as error:
        if "name not found" not in str(error) or body.lower().count(b"multipart/"):
            raise malformed from error
        return _mime_parts(body, content_type)
    return parts


def _mime_parts(body: bytes, content_type: str) -> list[Part]:
    """Parts without names, as some cameras send them, make it plain MIME and no form."""
    message = email.message_from_bytes(f"Content-Type: {content_type}\n\n".encode("latin-1") + body)
    found = ((part, part.get_payload(decode=True)) for part in message.walk())
    return [Part("", part.get_filename(), data) for part, data in found if isinstance(data, bytes)]


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
