"""Fetching one picture at a time from a camera's snapshot URL."""

import time
from pathlib import Path

import httpx

from covey_cameras.sources.addresses import outage, refused_login
from covey_core import urls
from covey_core.errors import BadInput

_MOST_BYTES = 32 << 20
_SECONDS = 10.0


class SnapshotUrl:
    def __init__(self, text: str, ca_file: Path | None) -> None:
        url = urls.parse(
            text,
            "camera",
            ("http", "https"),
            "http://USER:PASSWORD@HOST/snapshot.jpg (RTSP needs --watch)",
        )
        self.name = urls.shown(url)
        self.host, self._address = url.host, text
        self._url = url.copy_with(userinfo=b"")
        self._login = (url.username, url.password) if url.userinfo else None
        self._auth: httpx.Auth | None = None
        self._worked = False
        self._http = httpx.Client(
            timeout=_SECONDS,
            verify=urls.trust(ca_file),
            follow_redirects=True,
            proxy=urls.proxy(url),
            trust_env=False,
        )

    def snapshot(self) -> bytes:
        """Raises `Unavailable` if a later try may work."""
        try:
            data = self._fetch()
        except urls.FAILURES as error:
            raise outage(
                self.name, f"does not answer ({urls.failure(self._url, error)})"
            ) from error
        except (KeyError, NotImplementedError) as error:  # httpx, on a challenge that it lacks
            raise BadInput(
                f"The camera at {self.name} asks for an unsupported kind of Digest login ({error})."
            ) from error
        self._worked = True
        return data

    def _fetch(self) -> bytes:
        deadline = time.monotonic() + _SECONDS
        with self._http.stream("GET", self._url, auth=self._auth) as response:
            # The password goes only where it was meant to, and as a digest if the camera can.
            challenged = response.status_code == 401 and response.url.host == self.host
            if not (challenged and self._login and self._auth is None):
                self._check(response)
                data = bytearray()
                for part in response.iter_bytes():
                    data += part
                    if len(data) > _MOST_BYTES or time.monotonic() > deadline:
                        raise outage(
                            self.name,
                            f"sends over {_MOST_BYTES >> 20} MiB, or for over {_SECONDS:g} s",
                        )
                return bytes(data)
        offered = response.headers.get_list("www-authenticate")
        digest = any(scheme.lower().startswith("digest ") for scheme in offered)
        self._auth = (httpx.DigestAuth if digest else httpx.BasicAuth)(*self._login)
        return self._fetch()

    def _check(self, response: httpx.Response) -> None:
        if response.status_code in (401, 403) and not self._worked:
            raise refused_login(self._address)
        if not response.is_success:
            raise outage(self.name, f"gives status {response.status_code}")
        if response.headers.get("content-type", "").lower().startswith(("multipart/", "video/")):
            raise BadInput(
                f"{self.name} is a video stream. Add --watch, or give the camera's snapshot URL.",
                "video_stream",
            )
