"""Frigate: its objects over MQTT, and over HTTP their snapshots and sub labels."""

import asyncio
import time
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from covey_cameras.sources import tls
from covey_core import urls
from covey_core.errors import BadInput, CoveyError, NotFound, Unauthorized, Unavailable
from covey_core.waiting import within

PREFIX = "frigate:"  # of a sensor's camera

_SECONDS = 5.0
_LOGIN_PAUSE_SECONDS = 60.0  # Frigate locks out a caller who keeps failing
_LARGEST_SNAPSHOT = 32 << 20
_LONGEST_SUB_LABEL = 100
_BARE_CROP = {"crop": 1, "quality": 95, "bbox": 0, "timestamp": 0}


class FrigateObject(Struct, frozen=True):
    id: str
    camera: str
    label: str
    box: tuple[float, float, float, float]
    score: float | None = None
    false_positive: bool | None = False


class FrigateEvent(Struct, frozen=True):
    type: str  # new, update or end
    after: FrigateObject


def frigate_url(text: str) -> httpx.URL:
    url = urls.parse(text, "Frigate server", ("http", "https"), "https://USER:PASSWORD@HOST:8971")
    tls.pin_of(url, "https")
    if set(url.params) - {"topic_prefix"} or set(topic_prefix(url)) & set("+#\0"):
        raise BadInput("Frigate's URL takes only ?topic_prefix=NAME, as in its MQTT settings.")
    return url


def topic_prefix(url: httpx.URL) -> str:
    return str(url.params.get("topic_prefix") or "frigate")


def event_in(payload: bytes) -> FrigateEvent | None:
    try:
        return msgspec.json.decode(payload, type=FrigateEvent)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


class FrigateApi:
    def __init__(self, url: httpx.URL) -> None:
        self.shown = urls.shown(url)
        self.problem: str | None = None  # from `try_out`, until Frigate takes a request
        self._url = url
        self._http: httpx.AsyncClient | None = None
        self._token = ""
        self._refused: tuple[Unauthorized, float] | None = None  # and until when
        self._preparing = asyncio.Lock()

    async def try_out(self) -> None:
        """So that a wrong address or password shows before any object comes."""
        while True:
            try:
                await self._call("GET", "api/version")
                return
            except NotFound:
                self.problem = f"{self.shown} is not Frigate's address: it has no /api/version."
            except CoveyError as error:
                self.problem = str(error)
                if isinstance(error, Unauthorized):
                    return
            await asyncio.sleep(_SECONDS)

    async def snapshot(self, object_id: str) -> bytes:
        """The object's best frame so far, cut around it. Raises NotFound if there is none."""
        return await self._call("GET", _path(object_id, "snapshot.jpg"), params=_BARE_CROP)

    async def set_sub_label(self, thing: FrigateObject, name: str, score: float | None) -> None:
        """An empty name takes the sub label away."""
        body = {"subLabel": name[:_LONGEST_SUB_LABEL], "camera": thing.camera}
        sure = {"subLabelScore": min(1.0, max(0.001, score))} if score else {}
        await self._call("POST", _path(thing.id, "sub_label"), json=body | sure)

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _call(self, method: str, path: str, **arguments: Any) -> bytes:
        try:
            token = self._token
            status, body = await self._send(method, path, **arguments)
            if status == 401 and self._url.userinfo:  # as at first, and when the login has expired
                await self._log_in(token)
                status, body = await self._send(method, path, **arguments)
        except (*urls.FAILURES, OSError, asyncio.TimeoutError) as error:
            why = urls.failure(self._url, error)
            raise Unavailable(f"Frigate at {self.shown} does not answer ({why}).") from error
        if status == 404:
            raise NotFound(
                "Frigate had no snapshot of the last object. If it never has, turn on `snapshots` "
                "for its camera."
            )
        if status >= 300:
            raise self._failure(status)
        self.problem = None
        return body

    async def _send(self, method: str, path: str, **arguments: Any) -> tuple[int, bytes]:
        async def exchange() -> tuple[int, bytes]:
            headers = {"authorization": f"Bearer {self._token}"} if self._token else {}
            async with http.stream(method, path, headers=headers, **arguments) as response:
                body = bytearray()
                async for part in response.aiter_bytes():
                    body += part
                    if len(body) > _LARGEST_SNAPSHOT:
                        raise Unavailable(f"Frigate sends over {_LARGEST_SNAPSHOT >> 20} MiB.")
                return response.status_code, bytes(body)

        http = await self._client()
        return await within(_SECONDS, exchange())

    async def _client(self) -> httpx.AsyncClient:
        async with self._preparing:
            if self._http is None:
                self._http = await asyncio.to_thread(_new_client, self._url)
            return self._http

    async def _log_in(self, stale_token: str) -> None:
        http = await self._client()
        async with self._preparing:
            if self._token != stale_token:
                return
            if self._refused and time.monotonic() < self._refused[1]:
                raise self._refused[0].with_traceback(None)
            login = {"user": self._url.username, "password": self._url.password}
            response = await http.post("api/login", json=login)
            if response.status_code in (401, 429):
                refusal = Unauthorized(f"Frigate at {self.shown} refuses the user or the password.")
                self._refused = refusal, time.monotonic() + _LOGIN_PAUSE_SECONDS
                raise refusal
            if not response.is_success:
                raise self._failure(response.status_code)
            self._token = next((cookie.value or "" for cookie in response.cookies.jar), "")

    def _failure(self, status: int) -> CoveyError:
        if status == 401:
            return Unauthorized(
                "Frigate wants a login. Put USER:PASSWORD@ in the URL of --frigate."
            )
        if status == 403:
            return Unauthorized("Frigate lets only a user with the admin role set sub labels.")
        return Unavailable(f"Frigate at {self.shown} gives status {status}.")


def _path(object_id: str, what: str) -> str:
    return f"api/events/{quote(object_id, safe='')}/{what}"


def _new_client(url: httpx.URL) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        base_url=url.copy_with(userinfo=b"", query=None, fragment=None),
        timeout=_SECONDS,
        verify=tls.context_for(url) if url.scheme == "https" else urls.trust(None),
        proxy=urls.proxy(url),
        trust_env=False,
    )
