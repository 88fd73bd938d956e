"""An admin's changes: the page does what it showed, once, and says how the fleet really is."""

import signal

import numpy as np
import pytest

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_tasks import Interval
from harness.fleet import ADMIN_TOKEN, DEMO, Fleet, until
from harness.traffic import held_out
from tests.parts import bounds_model
from tests.server.dashboard.pages import arrived, button, confirm, expect, hold, polls


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("changes"), DEMO / "pool", "--k", 2) as fleet:
        fleet.add(2)
        yield fleet


def preview(page, method):
    page.select_option("[name=method]", method)
    button(page, "Preview").click()


def test_a_preview_goes_with_the_policy_or_form_that_it_was_made_from(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    preview(page, "mdm")
    expect(button(page, "Apply")).to_be_visible()
    fleet.admin("POST", "reselect", method="brier")
    expect(page.locator("[name=method]")).to_have_value("brier")
    expect(page.locator(".proposal")).to_have_count(0)

    held = hold(page, "**/preview")
    preview(page, "mdm")
    page.select_option("[name=method]", "accuracy")
    with page.expect_response("**/preview"):
        arrived(page, held).continue_()
    polls(page)
    expect(page.locator(".proposal")).to_have_count(0)
    fleet.admin("POST", "rollback")


def test_a_change_that_another_admin_overtakes_does_nothing(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    held = hold(page, "**/reselect")
    preview(page, "mdm")
    button(page, "Apply").click()
    late = arrived(page, held)
    fleet.admin("POST", "reselect", method="brier")
    late.continue_()
    expect(page.locator("#toast")).to_contain_text("nothing was done")
    assert fleet.ensemble()["method"] == "brier"
    fleet.admin("POST", "rollback")
    expect(page.locator("#toast")).to_be_empty()


def test_a_double_click_rolls_back_one_step(visit, fleet):
    for method in ("brier", "accuracy"):
        fleet.admin("POST", "reselect", method=method)
    page = visit(fleet, ADMIN_TOKEN)
    button(page, "Roll back").dblclick(delay=100)
    expect(page.locator("#effect")).to_contain_text("from accuracy, k = 2 to brier, k = 2")
    with page.expect_request("**/rollback") as sent:
        button(page, "Confirm").dblclick(delay=100)
    expect(page.locator("#toast")).to_contain_text("Rolled back")
    again = fleet.http.post(
        sent.value.url, headers=sent.value.headers, content=sent.value.post_data
    )
    assert again.json()["code"] == "stale" and fleet.ensemble()["method"] == "brier"
    fleet.admin("POST", "rollback")


def test_draining_says_what_becomes_of_the_answers(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    for name, effect, tone in (("d0", "degraded", "warn"), ("d1", "All answers stop", "bad")):
        button(page, f"Drain {name}").dblclick(delay=100)
        confirm(page, effect)
        expect(page.locator(f"#toast .{tone}")).to_contain_text(effect)
        expect(button(page, f"Resume {name}")).to_be_visible()
    expect(page.locator("#outage")).to_contain_text("Nothing is answered")
    expect(page.locator("#history")).to_contain_text("d1 was drained")
    assert fleet.in_state("drained") == ["d0", "d1"]
    for name in ("d0", "d1"):
        fleet.admin("POST", f"devices/{name}/resume")
    expect(page.locator("#health")).to_have_text("Serving")
    expect(page.locator("#outage, #toast")).to_have_text(["", ""])
    fleet.settle()


def test_a_change_that_failed_to_ship_shows_until_it_is_withdrawn(visit, tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 1) as fleet:
        fleet.add(1, faulty=True)
        fleet.fault("d0", load_as="wrong")
        assert fleet.covey("reselect", "--method", "random", "--seed", 1, check=False).returncode
        page = visit(fleet, ADMIN_TOKEN)
        expect(page.locator("#notices")).to_contain_text("random, k = 1 has failed to ship")
        button(page, "Roll back").click()
        confirm(page, "to soft-margin")
        expect(page.locator("#notices")).to_be_empty()
        assert fleet.devices()["d0"]["problem"] is None


def test_the_history_has_every_loss_and_degraded_answers_count_as_answers(visit, tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 2) as fleet:
        fleet.add(4)
        page = visit(fleet, ADMIN_TOKEN)
        voter, spares = fleet.in_state("voting")[0], fleet.in_state("standby")
        fleet.kill(spares[0])
        expect(page.locator("#history")).to_contain_text(f"{spares[0]} was lost")
        expect(page.locator("#history")).to_contain_text("It stood by with m")
        for name in ("coordinator", voter, spares[1]):
            fleet.kill(name)
        expect(page.locator("#health")).to_have_text("No connection")
        fleet.start()
        until(lambda: fleet.in_state("voting"))
        assert fleet.predict(held_out()[1][0])["degraded"]
        assert fleet.http.get("/v1/dashboard").json()["ready"]
        expect(page.locator("#health")).to_have_text("Degraded")
        expect(page.locator("#history")).to_contain_text(f"{voter} did not come back")
        expect(page.locator("#history")).to_contain_text(f"{spares[0]} was lost")
        expect(page.locator("#history")).to_contain_text("It voted with m")


def test_a_pool_that_can_answer_no_row_is_not_called_serving(visit, tmp_path):
    rows = np.ones((10, 2), np.float32)
    with new_pool(tmp_path / "pool", Interval("price", 1.0, 0.95)) as pool:
        pool.add_member("m", bounds_model(1), TableSpec((Column("a"), Column("b"))))
        pool.set_samples(Samples(rows, np.full(10, 2.0), np.arange(10) < 5))
    with Fleet(tmp_path, tmp_path / "pool") as fleet:
        fleet.add(1)
        refused = fleet.http.post("/v1/predict", json={"a": 1, "b": 1})
        page = visit(fleet)
        expect(page.locator("#outage")).to_contain_text(refused.json()["error"])
        expect(page.locator("#health")).to_have_text("Cannot answer")


def test_with_no_pool_it_shows_the_devices_and_what_to_do_next(visit, tmp_path):
    with Fleet(tmp_path, None) as fleet:
        page = visit(fleet, ADMIN_TOKEN)
        expect(page.locator("#health")).to_have_text("No pool yet")
        expect(page.locator("#welcome")).to_contain_text("covey deploy pool")
        fleet.agent("d0", "--slots", 3)
        button(page, "Drain d0").click()
        confirm(page, "")
        button(page, "Resume d0").click()
        expect(page.locator("#toast")).to_contain_text("d0 was resumed")
        fleet.covey("deploy", DEMO / "pool")
        expect(page.locator("#figures")).to_be_visible()
        expect(page.locator("#welcome")).to_be_hidden()
        fleet.admin("POST", "reselect", k=3)
        expect(page.locator(".device .chip")).to_have_count(3)


def test_while_devices_come_back_after_a_restart_no_outage_is_claimed(visit, fleet):
    for name in ("d0", "d1"):
        fleet.kill(name, signal.SIGSTOP)
    try:
        fleet.kill("coordinator")
        fleet.start()
        state = fleet.http.get("/v1/dashboard").json()
    finally:
        for name in ("d0", "d1"):
            fleet.kill(name, signal.SIGCONT)
    assert not state["ready"]
    page = visit(fleet)
    page.route("**/v1/dashboard", lambda route: route.fulfill(json=state))
    expect(page.locator("#health")).to_have_text("Getting ready")
    expect(page.locator("#notices")).to_contain_text("each request waits")
    expect(page.locator("#outage")).to_be_empty()
    fleet.settle()


def test_it_shows_what_the_cascade_buys_and_where_inputs_stop(visit, fleet):
    fleet.admin("POST", "reselect", method="cascade", k=2)
    page, ensemble, pool = visit(fleet), fleet.ensemble(), Pool.open(DEMO / "pool")
    page.set_viewport_size({"width": 340, "height": 600})
    shares = [f"{stage['settles']:.1%} at {stage['member']}" for stage in ensemble["stages"]]
    expect(page.locator(".stages .legend span")).to_have_text(shares)
    rows = page.locator("#tradeoff tr")
    expect(rows.nth(1)).to_contain_text(f"The cascade{ensemble['validation_accuracy']:.2%}")
    right = pool.selection.outputs.argmax(axis=2) == pool.selection.labels
    for name, accuracy in zip(pool.names, right.mean(axis=1), strict=True):
        expect(rows.filter(has_text=name)).to_contain_text(f"{accuracy:.2%}")
    expect(page.locator("#tradeoff .dot")).to_have_count(len(pool.names))
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    fleet.admin("POST", "rollback")


def test_a_precision_is_previewed_applied_and_lifted(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    expect(page.locator("[name=k]")).to_have_value("2")
    page.fill("[name=precision]", "99")
    button(page, "Preview").click()
    button(page, "Apply").click()
    expect(page.locator("#toast")).to_contain_text("Applied")
    promise = fleet.ensemble()["precision"]
    assert promise["asked"] == 0.99
    expect(page.locator("#promise")).to_have_text(promise["text"].replace("`", ""))
    page.fill("[name=precision]", "")
    button(page, "Preview").click()
    button(page, "Apply").click()
    expect(page.locator("#promise")).to_be_empty()
    assert fleet.ensemble()["precision"] is None
