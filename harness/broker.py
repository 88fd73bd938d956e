"""A real Mosquitto on loopback, and all that it is told."""

import subprocess
import threading

import paho.mqtt.client as paho

from harness.fleet import until
from harness.programs import free_port, program

PASSWORD = "hunter#2"


class Mosquitto:
    """It can be entered again, and has then forgotten all. `heard` holds (topic, text) pairs."""

    def __init__(self, folder):
        self.port, self.heard = free_port(), []
        self.url = f"mqtt://admin:{PASSWORD.replace('#', '%23')}@127.0.0.1:{self.port}"
        passwords, self._settings = folder / "passwords", folder / "mosquitto.conf"
        passwords.write_text(f"admin:{PASSWORD}\n")
        subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
        self._settings.write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser root\n"
        )

    def __enter__(self):
        command = [program("mosquitto"), "-c", self._settings]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        self.heard, subscribed = [], threading.Event()
        client = self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("admin", PASSWORD)
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, m: self.heard.append((m.topic, m.payload.decode()))
        client.reconnect_delay_set(0.02, 0.02)
        client.connect_async("127.0.0.1", self.port)
        client.loop_start()
        until(subscribed.is_set)
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
        self._process.terminate()
        self._process.wait()

    def latest(self, topic):
        return dict(self.heard).get(topic)

    def wait_for(self, topic, payload=None):
        until(lambda: self.latest(topic) if payload is None else self.latest(topic) == payload)
        return self.latest(topic)
