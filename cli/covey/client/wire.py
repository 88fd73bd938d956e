"""What the two clients share: building a request from an input, and reading the reply."""

import io
import logging
import os
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

import httpx
import msgspec
import numpy as np
from PIL import Image, ImageOps

from covey_core import errors, urls
from covey_core.arrays import Array

Input: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | Array | Mapping[str, object]
"""A picture (a path, encoded bytes, a Pillow image, uint8 grey or RGB pixels) or a table's row."""

Value = TypeVar("Value")

DEFAULT_URL = "http://127.0.0.1:8000"
_JSON = {"content-type": "application/json"}
_ERRORS = (
    *(errors.BadInput, errors.Unauthorized, errors.NotFound, errors.Conflict, errors.TooLarge),
    *(errors.Unsupported, errors.Overloaded, errors.Unavailable, errors.TimedOut),
)
_BY_STATUS = {kind.status: kind for kind in _ERRORS}
# An item of a batch has a code but no status of its own.
_BY_CODE = {kind.code: kind for kind in _ERRORS} | {
    "not_a_picture": errors.Unsupported,
    "too_many_pixels": errors.TooLarge,
    "no_devices": errors.Unavailable,
    "no_quorum": errors.Unavailable,
    "coverage_unavailable": errors.Conflict,
}


class Query(TypedDict, total=False):
    """The query of `/v1/predict`."""

    mode: Literal["all", "early", "cascade"] | None
    timeout_ms: float | None
    top: int | None
    explain: bool | None
    coverage: float | None
    min_confidence: float | None
    min_voters: int | None
    keep: bool | None


def client_settings(
    url: str, api_key: str | None, timeout: float, ca_file: str | Path | None
) -> dict[str, Any]:
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise errors.BadInput("A key or token may hold only printable ASCII characters.")
    base = urls.with_host(url if "://" in url else f"http://{url}", ("http", "https"))
    if base is None:
        raise errors.BadInput(f"The coordinator's URL is malformed. Write it as {DEFAULT_URL}.")
    if base.query:
        raise errors.BadInput(
            "The coordinator's URL takes no ?query. Name a pool with --pool, or `pool=`."
        )
    return {
        "base_url": base,
        "headers": {"authorization": f"Bearer {api_key}"} if api_key else {},
        "timeout": httpx.Timeout(timeout, connect=min(timeout, 10)),
        "verify": ssl.create_default_context(cafile=ca_file)
        if ca_file
        else httpx.create_ssl_context(),
        "proxy": urls.proxy(base),
        "trust_env": False,
    }


def one(item: Input, query: Query) -> dict[str, Any]:
    params = _params(query)
    if isinstance(item, Mapping):
        return {"params": params, "content": _json(dict(item)), "headers": _JSON}
    return {"params": params, "content": picture_bytes(item)}


def many(items: Sequence[Input] | Array, query: Query) -> dict[str, Any]:
    if isinstance(items, str | bytes | Mapping):
        raise errors.BadInput("A batch is a list of items. For one item, call `predict`.")
    params = _params(query)
    rows = [dict(item) for item in items if isinstance(item, Mapping)]
    if len(rows) == len(items):
        return {"params": params, "content": _json(rows), "headers": _JSON}
    return {"params": params, "files": [("file", ("picture", picture_bytes(i))) for i in items]}


def picture_bytes(item: Input) -> bytes:
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, str | os.PathLike):
        return Path(item).read_bytes()
    if isinstance(item, np.ndarray):
        if (
            item.dtype != np.uint8
            or not item.size
            or item.ndim < 2
            or item.shape[2:] not in ((), (1,), (3,), (4,))
        ):
            raise errors.BadInput(
                f"An array must be uint8, H×W or H×W×3 (RGB); this is {item.dtype} of shape "
                f"{item.shape}."
            )
        item = Image.fromarray(item[..., 0] if item.shape[2:] == (1,) else item)
    if not isinstance(item, Image.Image):
        raise errors.BadInput(
            f"A {type(item).__name__} is not a path, bytes, an image or an array."
        )
    buffer, upright = io.BytesIO(), ImageOps.exif_transpose(item)
    if upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        upright.save(buffer, "PNG", compress_level=1)
    else:
        (upright if upright.mode in ("I", "F") else upright.convert("RGB")).save(buffer, "TIFF")
    return buffer.getvalue()


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    shown = url.copy_with(userinfo=b"")
    try:
        yield
    except (httpx.ReadTimeout, httpx.WriteTimeout, httpx.PoolTimeout) as error:
        raise errors.TimedOut(f"The coordinator at {shown} did not answer in time.") from error
    except urls.FAILURES as error:
        raise errors.Unavailable(
            f"Cannot reach a coordinator at {shown} ({urls.failure(url, error)}). "
            "Check that `covey serve` is running, and the URL.",
            "unreachable",
        ) from error


def read(response: httpx.Response) -> Any:
    """The reply's JSON, or its error as an exception."""
    if warning := response.headers.get("x-covey-warning"):
        _warn_once(warning)
    if response.status_code == 204:
        return None
    try:
        body = msgspec.json.decode(response.content)
        if response.is_success:
            return body
        raise _BY_STATUS.get(response.status_code, errors.CoveyError)(body["error"], body["code"])
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise errors.Unavailable(
            f"{response.url.copy_with(userinfo=b'')} gave status {response.status_code}, but not "
            "as a covey coordinator would. Check the URL.",
            "unreachable",
        ) from error


def typed(reply: object, kind: type[Value]) -> Value:
    try:
        return msgspec.convert(reply, kind)
    except msgspec.ValidationError as error:
        raise errors.Unavailable(
            f"The reply is not a covey coordinator's ({error}). Check the URL.", "unreachable"
        ) from error


def item_error(result: Mapping[str, Any]) -> errors.CoveyError:
    return _BY_CODE.get(result["code"], errors.BadInput)(result["error"], result["code"])


@lru_cache(maxsize=64)
def _warn_once(warning: str) -> None:
    logging.getLogger("covey.client").warning("Warning: %s", warning)


def _params(query: Query) -> dict[str, object]:
    if unknown := query.keys() - Query.__annotations__.keys():
        known = ", ".join(Query.__annotations__)
        raise errors.BadInput(f"There is no option {min(unknown)!r}. The options are {known}.")
    return {name: value for name, value in query.items() if value is not None}


def _json(value: object) -> bytes:
    return msgspec.json.encode(
        value, enc_hook=lambda v: v.item() if isinstance(v, np.generic) else str(v)
    )
