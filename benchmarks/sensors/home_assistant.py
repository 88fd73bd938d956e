"""Sensors as Home Assistant itself sees them, through Mosquitto, in a namespace with only loopback.

    python -m benchmarks.sensors.home_assistant PYTHON

PYTHON is that of an environment with the packages `homeassistant` and `paho-mqtt`.
"""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.isolation import isolate
from covey_cameras.outputs.base import Standing
from covey_cameras.outputs.home_assistant import HomeAssistant
from harness.broker import PASSWORD, Mosquitto
from harness.fleet import DEMO, Fleet, until
from harness.traffic import held_out

BOOT, PULLOVER = held_out()[1][:2]


def check(python, folder, stack):
    states = {}

    def expect(what, entities):
        try:
            until(lambda: entities.items() <= states.items() or core.poll() is not None)
            assert core.poll() is None
        except AssertionError:
            sys.exit(f"{what}: expected {entities}, and found {states}")
        print(f"ok: {what}")

    broker = stack.enter_context(Mosquitto(folder))
    (frames := folder / "frames").mkdir()
    (frames / "0.png").write_bytes(BOOT)
    fleet = stack.enter_context(Fleet(folder, DEMO / "pool", "--agent", "--mqtt", broker.url))
    fleet.admin("PUT", "cameras/shop", source=str(frames))
    fleet.admin("PUT", "sensors/window", camera="shop")
    fleet.admin("PUT", "sensors/Größe 1", camera="shop", on="pullover")
    broker.wait_for("covey/sensors/window/state")

    (folder / "configuration.yaml").write_text("{}")
    script = Path(__file__).with_name("home_assistant_core.py")
    command = [python, "-I", script, folder, str(broker.port), "admin", PASSWORD]
    core = subprocess.Popen(command, stdout=subprocess.PIPE)
    stack.callback(core.kill)
    threading.Thread(
        target=states.update, args=(map(json.loads, core.stdout),), daemon=True
    ).start()
    enum, binary = "sensor.window", "binary_sensor.grosse_1"
    expect("states from before it started", {enum: "ankle-boot", binary: "off"})
    (frames / "1.png").write_bytes(PULLOVER)
    expect("a change", {enum: "pullover", binary: "on"})
    frames.rename(folder / "away")
    expect("the camera goes", {enum: "unavailable", binary: "unavailable"})
    (folder / "away").rename(frames)
    expect("it returns", {enum: "pullover", binary: "on"})
    fleet.kill("coordinator")
    expect("the coordinator is killed", {enum: "unavailable", binary: "unavailable"})
    fleet.start()
    expect("it returns", {enum: "pullover", binary: "on"})
    fleet.admin("PUT", "sensors/window", camera="shop", on="bag")
    expect("an enum becomes a binary sensor", {enum: None, "binary_sensor.window": "off"})
    fleet.admin("DELETE", "sensors/Größe 1")
    expect("a sensor is removed", {binary: None})

    other = stack.enter_context(closing(HomeAssistant(broker.url, "other")))
    for state, shown in (("open", "on"), ("closed", "off")):
        other.show([Standing("gate", state, 1.0, ("open", "closed"), True, "open", shown == "on")])
        expect(f"two classes, {state}", {"binary_sensor.gate": shown})
    print(f"Home Assistant {states['version']}")


if __name__ == "__main__":
    isolate(__spec__.name)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as exits:
        check(sys.argv[1], Path(scratch), exits)
