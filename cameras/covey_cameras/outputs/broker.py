"""One connection to an MQTT broker: retained topics that are kept as wanted, and a queue.

All network traffic is on paho's own thread, so a broker that is down holds nothing up.
"""

import hashlib
import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from covey_core import urls

log = logging.getLogger("covey.cameras")

ONLINE, OFFLINE = "online", "offline"
_PARTING_SECONDS = 3.0


def broker_url(text: str) -> httpx.URL:
    text = text if "://" in text else f"mqtt://{text.strip()}"
    return urls.parse(text, "broker", ("mqtt", "mqtts"), "mqtt://USER:PASSWORD@HOST:1883")


class Broker:
    """With a `status` topic it leaves a last will there, under a client id made of `identity`.

    A retained message that fits the filter `owned`, and is not wanted, is cleared.
    """

    def __init__(
        self,
        url: httpx.URL,
        status: str | None,
        identity: str,
        most_waiting: int,
        ca_file: Path | None = None,
        owned: str | None = None,
    ) -> None:
        self.shown = urls.shown(url)
        self.problem: str | None = None
        self.connected = False
        self._status = status
        self._owned = owned
        self._changed = threading.Condition()
        self._retained: dict[str, str] = {}
        self._due: dict[str, str] = {}  # by topic; only the latest of each matters
        self._waiting: deque[tuple[str, str, bool]] = deque(maxlen=most_waiting)
        self._under_way = False
        self._subscribed = False
        self._topics: Sequence[str] = ()
        self._heard: Callable[[str, bytes], None] | None = None

        # Under a lasting id, a new connection ends a half-open one. Otherwise the old one's will
        # would come a minute later, and stay. Every broker takes 23 letters and digits.
        lasting = f"covey{hashlib.sha256(identity.encode()).hexdigest()[:18]}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, lasting if status else "")
        if url.userinfo:
            client.username_pw_set(url.username, url.password or None)
        if url.scheme == "mqtts":
            client.tls_set_context(urls.trust(ca_file))
        if status:
            client.will_set(status, OFFLINE, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        client.on_disconnect = lambda *_: self._lost("closed the connection")
        client.on_connect_fail = lambda *_: self._lost("cannot be reached, or is not trusted")
        client.reconnect_delay_set(1, 10)
        client.connect_async(url.host, url.port or (8883 if url.scheme == "mqtts" else 1883), 30)

    def retain(self, wanted: Mapping[str, str]) -> None:
        """Keep just these, by topic, across outages. The first call connects."""
        with self._changed:
            self._due |= {topic: "" for topic in self._retained if topic not in wanted}
            self._due |= {t: text for t, text in wanted.items() if self._retained.get(t) != text}
            self._retained = dict(wanted)
        self._client.loop_start()  # which does nothing a second time
        self._flush()

    def listen(self, topics: Sequence[str], heard: Callable[[str, bytes], None]) -> None:
        """Connect, and call `heard` with each message of these topics, on paho's thread."""
        self._topics, self._heard = topics, heard
        self._client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        self._client.loop_start()

    @property
    def is_listening(self) -> bool:
        return self.connected and self._subscribed

    def send(self, topic: str, payload: str, retain: bool = False) -> None:
        """If the broker is away, the latest messages wait for it."""
        with self._changed:
            self._waiting.append((topic, payload, retain))
        self._flush()

    def close(self) -> None:
        """Give what is waiting a moment to arrive."""
        if self._status:
            self.retain(self._retained | {self._status: OFFLINE})
        with self._changed:
            done = self._changed.wait_for(
                lambda: not (self._waiting or self._due or self._under_way), _PARTING_SECONDS
            )
            self.problem = "It is closed."
        if not done:
            log.warning("Some messages did not reach the broker at %s.", self.shown)
        self._client.disconnect()

    def _flush(self) -> None:
        """Send the next message. With one under way at a time, both threads keep the order.

        paho holds its own locks during callbacks, so it is never called under this one.
        """
        with self._changed:
            if self._under_way or not (self.connected and (self._due or self._waiting)):
                return
            self._under_way = True
            if self._due:
                topic = next(iter(self._due))
                payload, retain = self._due.pop(topic), True
            else:
                topic, payload, retain = self._waiting.popleft()
        self._client.publish(topic, payload, qos=1, retain=retain)

    def _on_publish(self, *_: object) -> None:
        with self._changed:
            self._under_way = False
            self._changed.notify_all()
        self._flush()

    def _on_message(self, client: Client, data: Any, message: Any) -> None:
        if self._heard:
            self._heard(message.topic, message.payload)
            return
        with self._changed:
            wanted = self._retained.get(message.topic)
            if message.topic != self._status:
                if wanted is None and message.retain:
                    self._due[message.topic] = ""
            elif wanted == ONLINE and message.payload == OFFLINE.encode() and not message.retain:
                self._due[message.topic] = ONLINE  # an earlier connection left its will late
        self._flush()

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: Any, more: Any) -> None:
        if reason.is_failure:
            self._lost(f"refuses the connection ({reason})")
            return
        for topic in filter(None, (self._status, self._owned)):
            client.subscribe(topic)
        if self._topics:
            self._subscribed = False
            client.subscribe([(topic, 1) for topic in self._topics])
        with self._changed:
            if self.problem:
                log.info("The broker at %s is back.", self.shown)
            self.connected = True
            self.problem = None
            self._due |= self._retained
        self._flush()

    def _lost(self, why: str) -> None:
        with self._changed:
            if not self.problem:
                self.problem = f"The broker at {self.shown} {why}."
                log.warning("%s Trying again meanwhile.", self.problem)
            self.connected = False
