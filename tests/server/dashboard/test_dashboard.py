"""The page in real Chromium."""

import re

import numpy as np

from covey_core.pool import Pool
from covey_core.pool.transactions import new_pool
from covey_selector import select, soft_vote
from covey_tasks import task_of
from harness.fleet import ADMIN, ADMIN_TOKEN, DEMO, Fleet, until
from harness.traffic import held_out
from tests.parts import API_KEY, KEY, MARKUP
from tests.server.dashboard.pages import button, confirm, expect

PICTURE = held_out()[1][0]


def test_private_facts_need_the_admin_token(keyed_fleet):
    def status(path, headers):
        return keyed_fleet.http.get(path, headers=headers).status_code

    for path in ("/v1/dashboard", "/v1/dashboard/curves"):
        assert (status(path, {}), status(path, KEY)) == (401, 200)
    for path in ("/v1/admin/dashboard", "/v1/admin/dashboard/samples"):
        assert (status(path, KEY), status(path, ADMIN)) == (401, 200)
    for device in keyed_fleet.http.get("/v1/dashboard", headers=KEY).json()["devices"]:
        doing = {"name", "state", "member", "members", "loading", "latency_ms"}
        assert set(device) == {*doing, "hardware"}
        assert set(device["hardware"]) <= {"temperature_c"}
    assert status("/static/..%2Froutes.py", {}) == 404
    assert "default-src 'none'" in keyed_fleet.http.get("/").headers["content-security-policy"]


def test_each_point_of_a_curve_is_what_that_method_would_choose(demo_fleet):
    scored = Pool.open(DEMO / "pool").selection
    curves = demo_fleet.http.get("/v1/dashboard/curves").json()
    assert curves.pop("cheapest")[0]  # it needs the members' costs, which `select` is not given
    for method, curve in curves.items():
        assert len(curve) == 8 and curve[0]
        for k in [k for k in (1, 2, 4) if curve[k - 1]]:
            vote = soft_vote(
                scored.outputs, select(scored.outputs, scored.labels, k, method).members
            )
            assert curve[k - 1] == np.mean(vote.argmax(axis=1) == scored.labels), (method, k)


def test_a_visitor_sees_the_fleet_and_each_members_vote(visit, demo_fleet):
    page, answer = visit(demo_fleet), demo_fleet.predict(PICTURE, explain=True)
    expect(page.locator(".device .pill")).to_have_text(["voting"] * 3)
    accuracy = demo_fleet.ensemble()["validation_accuracy"]
    expect(page.locator(".mark")).to_have_text(f"serving {accuracy:.2%}")
    expect(page.locator("[data-admin]:visible, .sample, .device button")).to_have_count(0)

    page.set_input_files("#file", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": b"text"})
    expect(page.locator("#answer")).to_contain_text("not a picture")
    files = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
            return transfer;
        }""",
        list(PICTURE),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    shares = [f"{vote['confidence']:.1%}" for vote in [*answer["votes"], answer]]
    expect(page.locator(".votes .share")).to_have_text(shares)
    expect(page.locator(".verdict .value")).to_have_text(answer["label"])
    expect(page.locator(".figure").last).to_contain_text("95% within")


def test_the_demos_address_signs_in_and_loses_its_token(visit, demo_fleet):
    page = visit(demo_fleet, ADMIN_TOKEN)
    page.locator(".sample").first.click()
    expect(page.locator(".verdict")).to_contain_text("labelled")
    assert page.url == f"{demo_fleet.url}/"
    page.reload()
    expect(page.locator(".sample")).to_have_count(10)
    button(page, "Sign out").click()
    expect(page.locator("[data-admin]:visible, .sample, .verdict")).to_have_count(0)
    visit(demo_fleet, "stale")
    expect(page.locator("#toast")).to_contain_text("did not accept")


def test_a_keyed_fleet_is_signed_into_by_keyboard_and_names_stay_text(visit, keyed_fleet):
    page = visit(keyed_fleet)
    expect(page.locator("#notices")).to_contain_text("needs an API key")
    for key in ("Tab", "Tab", "Tab", "Enter", *"wrong", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#sign-error")).to_contain_text("does not accept")
    page.keyboard.press("Control+a")
    page.keyboard.type(f"{API_KEY}\n")
    expect(page.locator(".device strong").first).to_have_text(MARKUP)
    expect(page.locator("main img, [data-admin]:visible")).to_have_count(0)


def test_an_admin_previews_applies_rolls_back_drains_and_adds(visit, keyed_fleet):
    page, before = visit(keyed_fleet, ADMIN_TOKEN), keyed_fleet.members()
    page.select_option("[name=method]", "brier")
    page.select_option("[name=k]", "3")
    button(page, "Preview").click()
    expect(page.locator(".proposal .chip")).to_have_count(3)
    proposed = page.locator(".proposal .chip").all_inner_texts()
    assert keyed_fleet.members() == before
    button(page, "Apply").click()
    expect(page.locator("#toast")).to_contain_text("Applied as generation")
    assert keyed_fleet.members() == proposed
    expect(page.locator("#history")).to_contain_text("reselected on brier, k = 3")
    button(page, "Roll back").click()
    confirm(page, "from brier, k = 3 to soft-margin, k = 2")
    expect(page.locator("#toast")).to_contain_text("Rolled back")
    assert keyed_fleet.members() == before

    button(page, f"Drain {MARKUP}").press("Enter")
    confirm(page, "other devices take its work")
    until(lambda: keyed_fleet.in_state("drained") == [MARKUP])
    expect(page.locator(".device .pill").first).to_have_text("drained")
    expect(button(page, f"Resume {MARKUP}")).to_be_focused()
    page.keyboard.press("Enter")
    keyed_fleet.settle()

    page.context.grant_permissions(["clipboard-read"])
    with page.expect_response("**/tokens") as made:
        button(page, "Add a device").click()
    lines = (made.value.json()["install"], f"covey agent --join {made.value.json()['token']}")
    for copy, line in zip(("#copy", "#copy-plain"), lines, strict=True):
        page.click(copy)
        assert page.evaluate("navigator.clipboard.readText()") == line


def test_a_phone_needs_no_sideways_scrolling_and_gets_its_colour_scheme(visit, keyed_fleet):
    page, colours = visit(keyed_fleet, ADMIN_TOKEN), set()
    page.set_viewport_size({"width": 340, "height": 700})
    page.locator(".sample").first.click()
    page.get_by_text("As a table").click()
    expect(page.locator(".votes")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_download_shows_its_progress_and_a_board_its_heat(visit, demo_fleet):
    state = demo_fleet.http.get("/v1/admin/dashboard", headers=ADMIN).json()
    loading = {"member": "m07", "phase": "downloading", "received": 30, "size": 120}
    hardware = {"temperature_c": "81", "warning": "throttled"}
    state["devices"][0] |= {"state": "loading", "loading": loading, "hardware": hardware}
    page = visit(demo_fleet, ADMIN_TOKEN)
    page.route("**/admin/dashboard", lambda route: route.fulfill(json=state))
    expect(page.locator(".device").first).to_contain_text(
        re.compile("81 °C.*downloading m07, 25%.*throttled")
    )


def test_an_interval_pool_gets_a_form_and_widths(visit, interval_fleet):
    page = visit(interval_fleet, ADMIN_TOKEN)
    expect(page.locator("#choose-title")).to_have_text("Mean width against k")
    expect(page.locator(".mark")).to_contain_text("serving")
    button(page, "Sample 1").click()
    expect(page.locator(".verdict")).to_contain_text("labelled")
    page.get_by_label("area").fill("100")
    button(page, "Predict").click()
    expect(page.locator(".verdict .value")).to_have_text("200")


def test_an_unscored_fleet_is_followed_from_empty_to_gone(visit, tmp_path):
    demo = Pool.open(DEMO / "pool")
    with new_pool(tmp_path / "pool", task_of(demo.task)) as pool:
        for member in demo.members[:2]:
            pool.add_member(member.name, demo.model_path(member).read_bytes(), member.input)
    with Fleet(tmp_path, tmp_path / "pool") as fleet:
        page = visit(fleet, ADMIN_TOKEN)
        health = page.locator("#health")
        expect(health).to_have_text("Waiting for devices")
        expect(page.locator("#curves")).to_contain_text("covey pool score")
        button(page, "Roll back").click()
        expect(page.locator("#toast")).to_contain_text("no earlier policy")
        fleet.add(1)
        expect(page.locator("#notices")).to_contain_text("1 of 2 members can vote")
        fleet.kill("d0")
        expect(page.locator(".device .pill")).to_have_text("lost")
        expect(health).to_have_text("Cannot answer")
        expect(page.locator("#history")).to_contain_text("d0 was lost")
    expect(health).to_have_text("No connection")


def test_the_api_docs_need_no_internet(visit, demo_fleet):
    page = visit(demo_fleet, path="/docs")
    expect(page.locator(".opblock-summary-path").first).to_contain_text("predict")
    assert "/v2/models/{model}/infer" in demo_fleet.http.get("/openapi.json").json()["paths"]
