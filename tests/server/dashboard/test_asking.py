"""Asking and signing out on a slow or broken link, and what a small screen shows."""

import itertools

import pytest

from harness.fleet import ADMIN, ADMIN_TOKEN
from harness.traffic import held_out
from tests.server.dashboard.pages import arrived, button, expect, hold, polls

PICTURES = held_out()[1]
PRIVATE = (
    "[data-admin]:visible, .sample, .samples, .verdict, .device, .proposal, #toast *, dialog[open]"
)


def give(page, content):
    page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": content})


def opened(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    expect(page.locator(".samples button")).to_have_count(10)
    return page


def test_signing_out_offline_leaves_nothing_private(visit, interval_fleet):
    page = opened(visit, interval_fleet)
    button(page, "Sample 1").click()
    button(page, "Preview").click()
    expect(page.locator(".verdict, .proposal")).to_have_count(2)
    page.context.set_offline(True)
    button(page, "Add a device").click()
    expect(page.locator("#toast")).to_contain_text("connection to the coordinator failed")
    button(page, "Sign out").click()
    assert page.locator(f"{PRIVATE}, #cells *").count() == 0
    page.context.set_offline(False)
    expect(page.get_by_label("area")).to_have_value("")


def test_no_late_reply_outlives_signing_out(visit, demo_fleet):
    page = opened(visit, demo_fleet)
    held = [hold(page, pattern) for pattern in ("**/tokens", "**/preview", "**/predict?*")]
    for control in (button(page, "Add a device"), button(page, "Preview"), page.locator(".sample")):
        control.first.click()
    late = [arrived(page, requests) for requests in held]
    button(page, "Sign out").click()
    for route in late:
        route.continue_()
    polls(page)
    assert page.locator(PRIVATE.replace(".device,", ".device button,")).count() == 0


def test_messages_about_an_outage_end_with_it_and_the_samples_come(visit, demo_fleet):
    page = visit(demo_fleet)
    page.route("**/samples", lambda route: route.abort())
    visit(demo_fleet, ADMIN_TOKEN)
    expect(page.locator("#samples")).to_contain_text("did not load")
    page.unroute("**/samples")
    expect(page.locator(".sample")).to_have_count(10)
    page.context.set_offline(True)
    expect(page.locator("#health")).to_have_text("No connection")
    page.locator(".sample").first.click()
    button(page, "Preview").click()
    expect(page.locator("#answer .bad, #toast .bad")).to_have_count(2)
    page.wait_for_timeout(1500)
    page.context.set_offline(False)
    expect(page.locator(".notice.bad")).to_have_count(0)


def test_a_missed_deadline_is_still_told_after_the_fleet_has_changed(visit, demo_fleet):
    state = demo_fleet.http.get("/v1/admin/dashboard", headers=ADMIN).json()
    page = opened(visit, demo_fleet)
    late = {"error": "After 5000 ms, 0 members answered.", "code": "deadline_exceeded"}
    page.route("**/predict?*", lambda route: route.fulfill(status=504, json=late))
    page.locator(".sample").first.click()
    polls(page)
    state["devices"][0]["state"] = "lost"
    page.route("**/admin/dashboard", lambda route: route.fulfill(json=state))
    expect(page.locator("#device-count")).to_contain_text("1 lost")
    expect(page.locator("#answer")).to_contain_text(late["error"])


def test_a_file_that_cannot_be_used_is_named_and_never_sent(visit, keyed_fleet, tmp_path):
    page = opened(visit, keyed_fleet)
    sent = hold(page, "**/predict?*")
    for content, cause in (
        (b"", "is empty"),
        (bytes(2 << 20), "has 2 MiB, and the limit is 1 MiB"),
    ):
        give(page, content)
        expect(page.locator("#answer")).to_contain_text(f"a.png {cause}")
    mouse = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 200, "data": data})
    expect(page.locator("#answer")).to_contain_text(f"{tmp_path.name} is a folder")
    assert not sent


def test_an_upload_shows_how_far_it_is(visit, demo_fleet):
    page = opened(visit, demo_fleet)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 200_000}
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    link.send("Network.emulateNetworkConditions", slow)
    give(page, PICTURES[0] + bytes(400_000))
    page.wait_for_selector("#answer progress[value^='0.']")
    expect(page.locator(".verdict")).to_be_visible()


@pytest.mark.parametrize("slow", ["reading", "drawing", "answering"])
def test_a_slow_older_picture_does_not_replace_a_newer_answer(visit, demo_fleet, slow):
    labels = [demo_fleet.predict(picture)["label"] for picture in PICTURES[:10]]
    newer = next(i for i, label in enumerate(labels) if label != labels[0])
    page = opened(visit, demo_fleet)
    step = {
        "reading": "Blob.prototype, 'arrayBuffer'",
        "drawing": "HTMLImageElement.prototype, 'decode'",
        "answering": "XMLHttpRequest.prototype, 'send'",
    }[slow]
    page.evaluate(f"""() => {{
        const [owner, name] = [{step}], real = owner[name];
        owner[name] = function (...given) {{
            owner[name] = real;
            const released = new Promise((go) => (window.goOn = go));
            return released.then(() => real.apply(this, given)).catch(() => null);
        }};
    }}""")
    give(page, PICTURES[0])
    page.wait_for_function("() => Boolean(window.goOn)")
    give(page, PICTURES[newer])
    expect(page.locator(".verdict .value")).to_have_text(labels[newer])
    page.evaluate("goOn()")
    page.wait_for_timeout(500)
    assert page.inner_text(".verdict .value") == labels[newer]


def test_asking_gives_up_when_no_reply_comes(visit, demo_fleet):
    page = opened(visit, demo_fleet)
    held = hold(page, "**/predict?*")
    page.clock.install()
    page.locator(".sample").first.click()
    arrived(page, held)
    expect(page.locator("#answer progress")).to_be_visible()
    page.clock.fast_forward(21_000)
    expect(page.locator("#answer")).to_contain_text("No reply came within 20 s")


def test_a_phone_shows_every_field_and_an_outage_wherever_it_is(visit, interval_fleet):
    state = interval_fleet.http.get("/v1/admin/dashboard", headers=ADMIN).json()
    state["pool"]["input"]["fields"] = [{"name": f"column {i}"} for i in range(20)]
    state["pool"]["version"] = "wide"
    page = visit(interval_fleet, ADMIN_TOKEN)
    page.set_viewport_size({"width": 360, "height": 700})
    page.route("**/admin/dashboard", lambda route: route.fulfill(json=state))
    expect(page.locator("#cells input")).to_have_count(20)
    assert page.eval_on_selector("#cells", "cells => cells.scrollHeight <= cells.clientHeight")
    page.locator("footer").scroll_into_view_if_needed()
    page.route("**/admin/dashboard", lambda route: route.abort())
    expect(page.locator("#outage .notice")).to_be_in_viewport(ratio=1)
    expect(page.locator("header")).not_to_be_in_viewport()


@pytest.mark.parametrize("width", [340, 1280])
def test_no_label_lies_on_the_chart_or_on_another(visit, demo_fleet, width):
    page = opened(visit, demo_fleet)
    page.set_viewport_size({"width": width, "height": 800})
    button(page, "Preview").click()
    expect(page.locator(".mark")).to_have_count(2)
    boxes = page.eval_on_selector_all(
        "#curves .mark, #curves svg text, #curves svg > g:has(.line)",
        "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())",
    )
    for a, b in itertools.combinations(boxes, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) <= 0, (a, b)
