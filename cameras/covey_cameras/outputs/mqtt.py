"""Publishing each result of `covey predict` over MQTT, and announcing it to Home Assistant."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from covey_cameras.outputs.broker import OFFLINE, ONLINE, Broker, broker_url
from covey_core import __version__
from covey_core.errors import BadInput
from covey_tasks import Task
from covey_tasks.shown import Entity

_MOST_WAITING = 100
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
        url = broker_url(text)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise BadInput("--mqtt-name may hold up to 64 letters, digits, - and _.")
        self._name = name
        self._task = task
        self._results = f"covey/{name}/result"
        self._status = f"covey/{name}/status" if watched else None
        self._announced: Task | None = None
        self._announcements: dict[str, str] = {}  # made at the first result, when the task is known
        self._broker = Broker(url, self._status, repr((name, watched)), _MOST_WAITING, ca_file)
        self.set_working(False)

    def publish(self, result: dict[str, Any]) -> None:
        task = self._task()
        if task != self._announced:
            self._announced = task
            entities = list(task.answers.announced())
            if "event" in result:
                entities.append(_HEARD)
            self._announcements = announcements(self._name, self._results, self._status, entities)
            self._broker.retain(self._announcements | self._state)
        self._broker.send(self._results, json.dumps(result), retain=True)

    def set_working(self, working: bool) -> None:
        self._state = {self._status: ONLINE if working else OFFLINE} if self._status else {}
        self._broker.retain(self._announcements | self._state)

    def close(self) -> None:
        self._broker.close()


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
