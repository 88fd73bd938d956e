"""Several pools on the page, and their answers over time."""

import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_server.dashboard import trend
from covey_server.predict.tally import Counts
from harness.fleet import ADMIN, ADMIN_TOKEN, Fleet, until
from harness.traffic import demo_part, held_out, write_pool
from tests.parts import wide_pool
from tests.server.dashboard.pages import arrived, button, confirm, expect, hold, polls

PRICES = "höuse prices v1.2"
PICTURES = held_out()[1]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, interval_fleet):
    folder = tmp_path_factory.mktemp("pools")
    door = demo_part(folder / "door", [0, 1, 2], scored=True)
    prices = shutil.copytree(interval_fleet.pool, folder / PRICES)
    write_pool(large := wide_pool(folder / "large", 10), 60_000_000)
    with Fleet(folder, door, prices, large, "--k", 2) as fleet:
        for name in ("d0", "d1"):
            fleet.agent(name, "--memory-mb", 50)
        until(lambda: [pool["voters"] for pool in standings(fleet)] == [2, 2, 0])
        yield fleet


def standings(fleet):
    return fleet.http.get("/v1/dashboard").json()["pools"]


def choose(page, name):
    page.locator(".pool", has_text=name).click()


def test_every_pool_shows_with_its_members_and_what_does_not_fit(visit, fleet):
    page = visit(fleet)
    expect(page.locator(".pool strong")).to_have_text(["door", PRICES, "large"])
    expect(page.locator(".pool .pill")).to_have_text(["Serving", "Serving", "Does not fit"])
    expect(page.locator("#notices")).to_contain_text("large does not fit. No device has the memory")
    members = [name for device in fleet.devices().values() for name in device["members"].values()]
    expect(page.locator(".posts .chip")).to_have_text(members)
    choose(page, "large")
    expect(page.locator("#outage")).to_contain_text("Add a device, lower a pool's --k")
    page.go_back()
    expect(page.locator("#health")).to_have_text("Serving")


def test_every_action_is_on_the_pool_in_the_address(visit, fleet):
    page, door = visit(fleet, ADMIN_TOKEN), fleet.ensemble()["generation"]
    choose(page, PRICES)
    page.reload()
    button(page, "Sample 1").click()
    expect(page.locator(".verdict")).to_contain_text("at coverage")
    expect(page.locator("#choose-title")).to_have_text("Mean width against k")
    page.select_option("[name=k]", "1")
    button(page, "Preview").click()
    button(page, "Apply").click()
    expect(page.locator("#toast")).to_contain_text("Applied")
    assert [pool["size"] for pool in standings(fleet)[:2]] == [2, 1]
    button(page, "Drain d0").click()
    expect(page.locator("#effect")).to_contain_text("Answers of door are degraded")
    button(page, "Cancel").click()
    button(page, "Roll back").click()
    expect(page.locator("#confirm-title")).to_have_text(f"Roll back {PRICES}?")
    confirm(page, "k = 2")
    expect(page.locator("#toast")).to_contain_text("Rolled back")
    assert (standings(fleet)[1]["size"], fleet.ensemble()["generation"]) == (2, door)
    held = hold(page, "**/drain")
    button(page, "Drain d0").click()
    confirm(page, f"door, {PRICES} are degraded")
    reply = arrived(page, held).fetch()
    button(page, "Resume d0").click()  # while the page still waits for the drain
    expect(page.locator("#toast")).to_contain_text("d0 was resumed")
    held[0].fulfill(response=reply)
    until(lambda: [pool["voters"] for pool in standings(fleet)] == [2, 2, 0])


def test_what_became_of_a_change_is_told_under_whichever_pool_is_chosen(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN, "/?pool=door")
    held = hold(page, "**/reselect")
    button(page, "Preview").click()
    button(page, "Apply").click()
    late = arrived(page, held)
    choose(page, PRICES)
    late.fulfill(status=504, json={"error": "Shipping took too long.", "code": "deadline_exceeded"})
    expect(page.locator("#toast")).to_contain_text("door: Shipping took too long.")
    choose(page, "large")
    polls(page)
    expect(page.locator("#toast")).to_contain_text("door: Shipping took too long.")


def test_a_drain_is_not_green_if_no_other_device_has_the_memory(visit, tmp_path):
    write_pool(large := wide_pool(tmp_path / "large", 10), 60_000_000)
    with Fleet(tmp_path, large, "--k", 1) as fleet:
        fleet.add(1)
        fleet.agent("small", "--memory-mb", 50)
        page = visit(fleet, ADMIN_TOKEN)
        expect(page.locator(".device .pill")).to_have_text(["voting", "idle"])
        button(page, "Drain d0").click()
        expect(page.locator("#effect .bad")).to_contain_text("no other device has the memory")
        button(page, "Confirm").click()
        expect(page.locator("#history")).to_contain_text("large stops answering")


def test_nothing_of_one_pool_shows_under_another(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    held = [hold(page, pattern) for pattern in ("**/preview", "**/predict?*")]
    button(page, "Preview").click()
    page.locator(".sample").first.click()
    late = [arrived(page, requests) for requests in held]
    choose(page, PRICES)
    for route in late:
        route.continue_()
    polls(page)
    assert page.locator(".proposal, .verdict, .sample, #toast *").count() == 0


@pytest.mark.parametrize("name", ["gone", "..", "a/b", "<b>"])
def test_a_pool_that_is_not_served_is_not_taken_for_the_default(visit, fleet, name):
    page = visit(fleet, ADMIN_TOKEN, f"/?pool={name}")
    expect(page.locator("#outage")).to_contain_text(f"No pool “{name}” is served")
    expect(page.locator("main:visible")).to_have_count(0)
    choose(page, "door")
    expect(page.locator("#devices")).to_be_visible()


def test_answers_over_time_are_the_pools_own_and_the_admins_alone(visit, fleet):
    def counted():
        found = fleet.http.get("/v1/admin/dashboard/trend", headers=ADMIN).json()
        columns = zip(*(each["counts"] for each in found["bins"]), strict=True)
        return Counter(dict(zip(found["labels"], map(sum, columns), strict=False)))

    before, said = counted(), Counter(fleet.predict(each)["label"] for each in PICTURES[:6])
    assert counted() - before == said
    assert fleet.http.get("/v1/admin/pools/door/dashboard/trend").status_code == 401
    page = visit(fleet, ADMIN_TOKEN)
    names = [*sorted(before + said), "confidence", "unfamiliar"]
    expect(page.locator("#trend .legend span")).to_have_text(names)
    button(page, "Day").click()
    expect(page.locator("#trend")).to_contain_text("Answers in 24 minutes")
    page.set_viewport_size({"width": 340, "height": 700})
    until(lambda: page.evaluate("document.documentElement.scrollWidth") <= 340, 5)
    choose(page, "large")
    expect(page.locator("#trend")).to_have_text("Nothing was answered in this time.")


_LABELS = st.dictionaries(st.sampled_from("abcdefghijkl"), st.integers(1, 50), min_size=1)


@given(st.dictionaries(st.integers(0, 1500), _LABELS), st.sampled_from([1, 6, 24]))
def test_bins_keep_every_answer_of_their_span_and_weigh_by_answers(ages, hours):
    now = 1_800_000_000 + 23 * 60
    minutes = [
        Counts(now - 60 * age, sum(labels.values()), labels.get("a", 0), labels=Counter(labels))
        for age, labels in ages.items()
    ]
    found = trend.binned(minutes, now + 30, hours)
    assert 0 < found["start"] + 3600 * hours - now <= found["step"]
    within = [minute for minute in minutes if minute.start >= found["start"]]
    bins = [(sum(each["counts"]), each["unfamiliar"] or 0) for each in found["bins"]]
    assert sum(count for count, _ in bins) == sum(minute.answers for minute in within)
    unfamiliar = sum(minute.labels.get("a", 0) for minute in within)
    assert sum(count * share for count, share in bins) == pytest.approx(unfamiliar)
