"""A coordinator's sensors over MQTT, with Home Assistant's discovery."""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import msgspec

from covey_cameras.outputs.base import Event, Standing, Visitors
from covey_cameras.outputs.broker import OFFLINE, ONLINE, Broker, broker_url
from covey_core import __version__

_MOST_WAITING = 1000
_LONGEST_STATE = 255  # in Home Assistant


class HomeAssistant:
    """`fleet` tells fleets on one broker apart. A standby has the same, and takes its place."""

    def __init__(self, url: str, fleet: str) -> None:
        self._node = f"covey_{fleet}"
        self._status = f"covey/{fleet}/status"
        self._broker = Broker(
            broker_url(url),
            self._status,
            fleet,
            _MOST_WAITING,
            owned=f"homeassistant/+/{self._node}/+/config",
        )
        self.shown = self._broker.shown

    @property
    def problem(self) -> str | None:
        return self._broker.problem

    @property
    def is_settled(self) -> bool:
        return self._broker.connected or self.problem is not None

    def show(self, sensors: Sequence[Standing]) -> None:
        wanted = {self._status: ONLINE}
        for sensor in sensors:
            wanted |= topics_of(sensor, self._node, self._status)
        self._broker.retain(wanted)

    def send(self, event: Event) -> None:
        self._broker.send(f"{_root(event.sensor)}/event", msgspec.json.encode(event).decode())

    def close(self) -> None:
        self._broker.close()


def topics_of(sensor: Standing, node: str, fleet_status: str) -> dict[str, str]:
    """A sensor's retained messages. In this order, it is never online without a state."""
    root, key = _root(sensor.name), _key(sensor.name)
    config: dict[str, Any] = {
        "name": None,  # that of its device
        "unique_id": f"{node}_{key}",
        "device": {
            "identifiers": [f"{node}_{key}"],
            "name": sensor.name,
            "manufacturer": "covey",
            "sw_version": __version__,
        },
        "state_topic": f"{root}/state",
        "json_attributes_topic": f"{root}/attributes",
        "availability": [{"topic": fleet_status}, {"topic": f"{root}/status"}],
        "availability_mode": "all",
    }
    if sensor.visitors:
        return _topics_of_objects(sensor, sensor.visitors, node, config)
    component = "binary_sensor" if sensor.on else "sensor"
    state = sensor.state
    if sensor.on and sensor.one_at_a_time and len(sensor.classes) == 2:
        off = next(name for name in sensor.classes if name != sensor.on)
        config |= {"payload_on": sensor.on, "payload_off": off}
    elif sensor.on:
        state = state and ("ON" if sensor.is_on else "OFF")
    elif sensor.one_at_a_time:
        config |= {"device_class": "enum", "options": [c[:_LONGEST_STATE] for c in sensor.classes]}
    topics = {f"homeassistant/{component}/{node}/{key}/config": json.dumps(config)}
    since = sensor.since and datetime.fromtimestamp(sensor.since, timezone.utc).isoformat()
    if state is None:
        topics[f"{root}/status"] = OFFLINE
    topics[f"{root}/state"] = str(state)[:_LONGEST_STATE]  # Home Assistant reads None as unknown
    topics[f"{root}/attributes"] = json.dumps({"class": sensor.state, "since": since})
    topics.setdefault(f"{root}/status", ONLINE)
    return topics


def _topics_of_objects(
    sensor: Standing, visitors: Visitors, node: str, shared: dict[str, Any]
) -> dict[str, str]:
    """One device, with an entity and a topic for each figure."""
    root, key = _root(sensor.name), _key(sensor.name)
    presence = "ON" if visitors.count else "OFF"
    entities = [
        ("binary_sensor", "presence", presence, {"device_class": "occupancy"}),
        ("sensor", "count", visitors.count, {"state_class": "measurement"}),
        ("sensor", "total", visitors.total, {"state_class": "total_increasing"}),
    ]
    if visitors.are_named:  # Home Assistant reads None as unknown
        entities.append(("sensor", "last_name", visitors.last_name, {}))
    topics = {}
    for component, figure, value, settings in entities:
        config = shared | settings
        config["name"] = figure.replace("_", " ").capitalize()
        config["unique_id"] += f"_{figure}"
        config["state_topic"] = f"{root}/{figure}"
        del config["json_attributes_topic"]
        topics[f"homeassistant/{component}/{node}/{key}_{figure}/config"] = json.dumps(config)
        topics[f"{root}/{figure}"] = str(value)[:_LONGEST_STATE]
    return topics | {f"{root}/status": OFFLINE if sensor.state is None else ONLINE}


def _root(sensor: str) -> str:
    return f"covey/sensors/{_key(sensor)}"


def _key(name: str) -> str:
    """Discovery takes only these characters. A hash keeps apart names that lose others."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
