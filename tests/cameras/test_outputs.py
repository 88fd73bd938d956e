"""What Home Assistant and a webhook are told."""

import json

from covey_cameras.outputs.base import Event, Standing
from covey_cameras.outputs.home_assistant import HomeAssistant, topics_of
from covey_cameras.outputs.webhook import Webhook
from harness.broker import Mosquitto
from harness.fleet import until
from tests.parts import web_server


def event(state):
    return Event("gate", 1.0, "state", state, 0.9, "gate", None)


def entity(*standing):
    """Its component, its settings and its state."""
    topics = topics_of(Standing("Küche #1", *standing), "node", "status")
    (topic,) = [topic for topic in topics if topic.startswith("homeassistant/")]
    assert all(topic.isascii() and "#" not in topic for topic in topics)
    config = json.loads(topics[topic])
    return topic.split("/")[1], config, topics.get(config["state_topic"])


def test_two_classes_are_a_binary_sensor_more_an_enum_and_several_labels_a_text():
    kind, config, state = entity("shut", 1.0, ("open", "shut"), True, "shut", True)
    assert (kind, config["payload_off"], config["payload_on"]) == ("binary_sensor", "open", state)
    kind, config, state = entity("b", 1.0, ("a", "b", "c"), True, None, False)
    assert (kind, config["options"], state) == ("sensor", ["a", "b", "c"], "b")
    kind, config, state = entity("a, b", 1.0, ("a", "b"), False, None, False)
    assert (kind, "options" in config, state) == ("sensor", False, "a, b")
    assert entity("a, b", 1.0, ("a", "b"), False, "b", True)[::2] == ("binary_sensor", "ON")
    assert entity(None, None, ("a", "b"), False, "b", False)[2] == "None"


def test_a_sensor_that_was_removed_while_nobody_was_connected_leaves_too(tmp_path):
    with Mosquitto(tmp_path) as broker:
        own, others = (f"homeassistant/sensor/covey_{fleet}/old/config" for fleet in "ab")
        for topic in (own, others):
            broker.client.publish(topic, "{}", qos=1, retain=True).wait_for_publish()
        output = HomeAssistant(broker.url, "a")
        output.show([])
        output.send(event("open"))  # before it has connected
        broker.wait_for(own, "")
        assert json.loads(broker.wait_for("covey/sensors/gate/event"))["state"] == "open"
        output.close()
        broker.wait_for("covey/a/status", "offline")
        assert broker.latest(others) == "{}"


def test_a_webhook_gets_events_in_order_with_bounded_retries():
    statuses, got = [503, 200, 500, 500, 500, 404, 200], []

    def respond(request):
        got.append(json.loads(request.body)["state"])
        return statuses[len(got) - 1], {}, b""

    with web_server(respond) as host:
        webhook = Webhook(f"http://{host}/secret", waits=(0.01, 0.01))
        for state in "abcd":
            webhook.send(event(state))
        until(lambda: len(got) == len(statuses))
        webhook.close()
    assert "".join(got) == "aabbbcd" and webhook.problem is None and "secret" not in webhook.shown
