"""Publishing results to an MQTT broker, and announcing them to Home Assistant.

All network traffic is on paho's own thread, so a broker that is down holds nothing up.
"""

import hashlib
import json
import logging
import re
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from covey_core import __version__, urls
from covey_core.errors import BadInput
from covey_tasks import Task
from covey_tasks.shown import Entity

log = logging.getLogger("covey.cameras")

_MOST_WAITING = 100
_PARTING_SECONDS = 3.0
_HEARD = Entity(
    "event",
    "heard",
    "{{ {'event_type': 'start' if value_json.end is none else 'end', 'sound': value_json.event, "
    "'start': value_json.start, 'end': value_json.end} | tojson }}",
    {"event_types": ["start", "end"]},
)


class Publisher:
    """With the source that is `watched`, it says whether it is online, and leaves a last will."""

    def __init__(
        self,
        text: str,
        name: str,
        watched: str | None,
        ca_file: Path | None,
        task: Callable[[], Task],
    ) -> None:
        url = urls.parse(
            text if "://" in text else f"mqtt://{text}",
            "broker",
            ("mqtt", "mqtts"),
            "mqtt://USER:PASSWORD@HOST:1883",
        )
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise BadInput("--mqtt-name may hold up to 64 letters, digits, - and _.")
        self._shown = urls.shown(url)
        self._results = f"covey/{name}/result"
        self._status = f"covey/{name}/status" if watched else None
        self._name, self._task = name, task
        self._announced: Task | None = None
        self._announcements: dict[str, str] = {}  # made at the first result, when the task is known
        self._changed = threading.Condition()
        self._notices: dict[str, str] = {}  # by topic; only the latest of each matters
        self._waiting: deque[str] = deque(maxlen=_MOST_WAITING)
        self._under_way = self._connected = self._working = self._warned = False

        # Under a lasting id, a new connection ends a half-open one. Otherwise the old one's will
        # would come a minute later, and stay. Every broker takes 23 letters and digits.
        identity = f"covey{hashlib.sha256(repr((name, watched)).encode()).hexdigest()[:18]}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, identity if watched else "")
        if url.userinfo:
            client.username_pw_set(url.username, url.password or None)
        if url.scheme == "mqtts":
            client.tls_set_context(urls.trust(ca_file))
        if self._status:
            client.will_set(self._status, "offline", qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_message = self._on_status
        client.on_publish = self._on_publish
        client.on_disconnect = lambda *_: self._lost("closed the connection")
        client.on_connect_fail = lambda *_: self._lost("cannot be reached, or is not trusted")
        client.reconnect_delay_set(1, 10)
        client.connect_async(url.host, url.port or (8883 if url.scheme == "mqtts" else 1883), 30)
        client.loop_start()

    def publish(self, result: dict[str, Any]) -> None:
        """If the broker is away, the latest results wait for it."""
        task = self._task()
        with self._changed:
            if task != self._announced:
                self._announced = task
                entities = list(task.answers.announced())
                if "event" in result:
                    entities.append(_HEARD)
                removals = dict.fromkeys(self._announcements, "")  # of the last task's entities
                self._announcements = announcements(
                    self._name, self._results, self._status, entities
                )
                self._notices |= removals | self._announcements
            self._waiting.append(json.dumps(result))
        self._flush()

    def set_working(self, working: bool) -> None:
        with self._changed:
            if working != self._working:
                self._working = working
                self._notices |= self._state()
        self._flush()

    def close(self) -> None:
        """Give what is waiting a moment to arrive."""
        self.set_working(False)
        with self._changed:
            done = self._changed.wait_for(
                lambda: not (self._waiting or self._notices or self._under_way), _PARTING_SECONDS
            )
            self._warned = True
        if not done:
            log.warning("Some messages did not reach the broker at %s.", self._shown)
        self._client.disconnect()

    def _state(self) -> dict[str, str]:
        return {self._status: "online" if self._working else "offline"} if self._status else {}

    def _flush(self) -> None:
        """Send the next message. With one under way at a time, both threads keep the order.

        paho holds its own locks during callbacks, so it is never called under this one.
        """
        with self._changed:
            if self._under_way or not (self._connected and (self._notices or self._waiting)):
                return
            self._under_way = True
            if self._notices:
                topic = next(iter(self._notices))
                payload = self._notices.pop(topic)
            else:
                topic, payload = self._results, self._waiting.popleft()
        self._client.publish(topic, payload, qos=1, retain=True)

    def _on_publish(self, *_: object) -> None:
        with self._changed:
            self._under_way = False
            self._changed.notify_all()
        self._flush()

    def _on_status(self, client: Client, data: Any, message: Any) -> None:
        """An earlier watch of this name, on another source, may leave its will late."""
        with self._changed:
            if self._working and message.payload == b"offline" and not message.retain:
                self._notices |= self._state()
        self._flush()

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: Any, more: Any) -> None:
        if reason.is_failure:
            self._lost(f"refuses the connection ({reason})")
            return
        if self._status:
            client.subscribe(self._status)
        with self._changed:
            if self._warned:
                log.info("The broker at %s is back.", self._shown)
            self._connected, self._warned = True, False
            self._notices |= self._announcements | self._state()
        self._flush()

    def _lost(self, why: str) -> None:
        with self._changed:
            if not self._warned:
                log.warning("The broker at %s %s. Trying again meanwhile.", self._shown, why)
            self._connected, self._warned = False, True


def announcements(
    name: str, results: str, status: str | None, entities: Sequence[Entity]
) -> dict[str, str]:
    """Home Assistant's discovery messages, by topic: one device, with the task's entities."""
    device = {"identifiers": [f"covey_{name}"], "name": f"covey {name}", "sw_version": __version__}
    shared = {"state_topic": results, "device": device}
    if status:
        shared["availability_topic"] = status
    messages = {}
    for entity in entities:
        own = {"value_template": entity.template, **entity.settings}
        if entity.attributes:
            fields = ", ".join(f"'{field}': value_json.{field}" for field in entity.attributes)
            own["json_attributes_topic"] = results
            own["json_attributes_template"] = f"{{{{ {{{fields}}} | tojson }}}}"
        names = {"name": entity.name.capitalize(), "unique_id": f"covey_{name}_{entity.name}"}
        topic = f"homeassistant/{entity.component}/covey_{name}/{entity.name}/config"
        messages[topic] = json.dumps({**names, **shared, **own})
    return messages
