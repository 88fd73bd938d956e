"""Posting each event to a URL, in order, on a thread of its own."""

import logging
import threading
from collections import deque
from collections.abc import Sequence

import httpx
import msgspec

from covey_cameras.outputs.base import Event, Standing
from covey_core import urls

log = logging.getLogger("covey.cameras")

WAITS = (1.0, 2.0, 4.0, 8.0, 16.0)  # before each further try
_MOST_WAITING = 1000
_SECONDS = 10.0
_PARTING_SECONDS = 3.0


def webhook_url(text: str) -> httpx.URL:
    return urls.parse(text, "webhook", ("http", "https"), "https://HOST/PATH")


class Webhook:
    is_settled = True

    def __init__(self, text: str, waits: Sequence[float] = WAITS) -> None:
        self._url = webhook_url(text)
        # A webhook's path is usually its secret.
        self.shown = f"{self._url.scheme}://{self._url.netloc.decode()}"
        self.problem: str | None = None
        self._waits = waits
        self._proxy = urls.proxy(self._url)
        self._waiting: deque[Event] = deque(maxlen=_MOST_WAITING)
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)
        self._thread.start()

    def show(self, sensors: Sequence[Standing]) -> None:
        """It is told of events alone."""

    def send(self, event: Event) -> None:
        self._waiting.append(event)
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._thread.join(_PARTING_SECONDS)

    def _run(self) -> None:
        with httpx.Client(
            timeout=_SECONDS, verify=urls.trust(None), proxy=self._proxy, trust_env=False
        ) as http:
            while self._waiting or not self._closed.is_set():
                if self._waiting:
                    self._deliver(http, self._waiting.popleft())
                else:
                    self._wake.wait()
                    self._wake.clear()

    def _deliver(self, http: httpx.Client, event: Event) -> None:
        for wait in self._waits:
            if self._post(http, event) or self._closed.wait(wait):
                return
        if not self._post(http, event):
            log.warning("The webhook was not given an event of %s.", event.sensor)

    def _post(self, http: httpx.Client, event: Event) -> bool:
        """Returns False if another try may do better. The reply's body is never read."""
        body, headers = msgspec.json.encode(event), {"content-type": "application/json"}
        try:
            with http.stream("POST", self._url, content=body, headers=headers) as response:
                status = response.status_code
        except urls.FAILURES as error:
            self._say(f"does not answer ({urls.failure(self._url, error)})")
            return False
        self._say(None if response.is_success else f"gives status {status}")
        return status < 500 and status not in (408, 429)

    def _say(self, what: str | None) -> None:
        problem = what and f"The webhook at {self.shown} {what}."
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
