"""The Python clients. Every failure is a `covey.CoveyError`, but for a file that cannot be read."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx
from typing_extensions import Self, Unpack

from covey.client import wire
from covey.client.answers import Ensemble, Prediction, ServedPool
from covey.client.wire import DEFAULT_URL, Input, Query
from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.pool_routes import named


class Client:
    """Safe to share between threads. `api_key` may also be the admin token.

    `pool` names one of several that the coordinator serves; without it, the first is meant.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 60.0,
        ca_file: str | Path | None = None,
        pool: str | None = None,
    ) -> None:
        self.pool = pool
        self._http = httpx.Client(**wire.client_settings(url, api_key, timeout, ca_file))

    def predict(self, item: Input, **query: Unpack[Query]) -> Prediction:
        """One picture (a path, bytes, a Pillow image or uint8 pixels), or one row as a mapping."""
        return wire.typed(self.request("POST", "/v1/predict", **wire.one(item, query)), Prediction)

    def predict_batch(
        self, items: Sequence[Input] | Array, **query: Unpack[Query]
    ) -> list[Prediction | CoveyError]:
        """In order. An item that fails gives its error, which is not raised."""
        if not len(items):
            return []
        return _results(self.request("POST", "/v1/predict/batch", **wire.many(items, query)))

    def ensemble(self) -> Ensemble:
        return wire.typed(self.request("GET", "/v1/ensemble"), Ensemble)

    def pools(self) -> list[ServedPool]:
        return wire.typed(self.request("GET", "/v1/pools"), list[ServedPool])

    def request(self, method: str, path: str, **arguments: Any) -> Any:
        """The JSON of any route, such as the admin's. The arguments are those of httpx."""
        with wire.reaching(self._http.base_url):
            return wire.read(self._http.request(method, named(path, self.pool), **arguments))

    def download(self, path: str) -> tuple[bytes, str]:
        """The bytes and the media type of a route that gives no JSON."""
        with wire.reaching(self._http.base_url):
            response = self._http.get(named(path, self.pool))
        if not response.is_success:
            wire.read(response)
        return response.content, response.headers.get("content-type", "")

    def chunks_of(self, path: str) -> Iterator[bytes]:
        """The same for one that is too large to hold."""
        with wire.reaching(self._http.base_url), self._http.stream("GET", path) as response:
            if not response.is_success:
                response.read()
                wire.read(response)
            yield from response.iter_bytes()

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. Files are read, and images encoded, off the event loop."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 60.0,
        ca_file: str | Path | None = None,
        pool: str | None = None,
    ) -> None:
        self.pool = pool
        self._http = httpx.AsyncClient(**wire.client_settings(url, api_key, timeout, ca_file))

    async def predict(self, item: Input, **query: Unpack[Query]) -> Prediction:
        arguments = await asyncio.to_thread(wire.one, item, query)
        return wire.typed(await self.request("POST", "/v1/predict", **arguments), Prediction)

    async def predict_batch(
        self, items: Sequence[Input] | Array, **query: Unpack[Query]
    ) -> list[Prediction | CoveyError]:
        if not len(items):
            return []
        arguments = await asyncio.to_thread(wire.many, items, query)
        return _results(await self.request("POST", "/v1/predict/batch", **arguments))

    async def ensemble(self) -> Ensemble:
        return wire.typed(await self.request("GET", "/v1/ensemble"), Ensemble)

    async def pools(self) -> list[ServedPool]:
        return wire.typed(await self.request("GET", "/v1/pools"), list[ServedPool])

    async def request(self, method: str, path: str, **arguments: Any) -> Any:
        with wire.reaching(self._http.base_url):
            return wire.read(await self._http.request(method, named(path, self.pool), **arguments))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _results(reply: Any) -> list[Prediction | CoveyError]:
    results = wire.typed(reply, dict[str, list[dict[str, Any]]])["results"]
    return [wire.item_error(r) if "error" in r else wire.typed(r, Prediction) for r in results]
