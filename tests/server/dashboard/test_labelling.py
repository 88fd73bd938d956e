"""Review, History and Retrain in the browser, on pictures, rows and boxes."""

import io
import itertools
import shutil
import time

import pytest
from PIL import ExifTags, Image

from harness.detectors import detector, pool_of, scene
from harness.fleet import ADMIN_TOKEN, Fleet, until
from harness.history import get, ids, items, label, send
from tests.parts import MARKUP
from tests.server.dashboard.pages import arrived, button, confirm, expect, hold, polls
from tests.server.feedback.using import clear, picture, train

REVIEW, HISTORY = "/?view=review", "/?view=history"


@pytest.fixture(scope="module")
def keeping(tmp_path_factory, interval_fleet):
    folder = tmp_path_factory.mktemp("labelling")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_DATA_DIR", str(folder / "cache"))
        colours = train(folder)
    shutil.copytree(interval_fleet.pool, folder / "prices")
    pool_of(folder / "yard", early=detector("yolov8", 96, shift=-2), late=detector("yolov8", 96))
    options = ("--method", "soft-margin", "--k", 2, "--history", "--history-mb", 1)
    with Fleet(folder, colours, folder / "prices", folder / "yard", *options) as fleet:
        fleet.add(2)
        until(lambda: not any(p["voters"] < 2 for p in get(fleet, "dashboard")["pools"]))
        yield fleet


@pytest.fixture
def fleet(keeping):
    return clear(keeping)


def mixed(fleet, count):
    """Pictures that are no near duplicates, so that the queue has them all."""
    colours = [(i * 67 % 256, i * 101 % 256, i * 149 % 256) for i in range(count)]
    return send(fleet, [picture(colour, 0) for colour in colours])


def shown(page):
    page.wait_for_selector(".tile")
    return page.eval_on_selector_all(".tile", "tiles => tiles.map(tile => tile.dataset.key)")


def opened(visit, fleet, path=REVIEW):
    page = visit(fleet, ADMIN_TOKEN, path)
    expect(page.locator("#bar")).to_be_visible()
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def clicks(page, name, pointer, *moments):
    """A run of clicks on a button, which claim to happen so many seconds into the last second."""
    until(lambda: page.evaluate("performance.now() > 1000"))  # no event is older than its page
    session, now = page.context.new_cdp_session(page), time.time()
    button(page, name).scroll_into_view_if_needed()
    box = button(page, name).bounding_box()
    place = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "pointerType": pointer}
    for count, moment in enumerate(moments, 1):
        for step in ("mousePressed", "mouseReleased"):
            event = {"type": step, "clickCount": count, "timestamp": now - 1 + moment}
            session.send("Input.dispatchMouseEvent", event | place)


def stored(page, fleet, path="history"):
    expect(page.locator(".saving")).to_have_count(0)
    return {item["id"]: item["label"] for item in items(fleet, path, labelled=True)}


def test_one_key_accepts_or_corrects_and_undo_goes_back_step_by_step(visit, fleet):
    mixed(fleet, 12)
    page, queue = opened(visit, fleet), items(fleet, "review")
    a, b, c, d, e, *_ = order = shown(page)
    assert order == [item["id"] for item in queue]
    expect(page.locator(".tile img")).to_have_count(len(order))
    second = page.locator("#choices button span").nth(1).inner_text()
    press(page, "Enter", "2", "x", "Shift+ArrowRight", "2")
    first = {a: queue[0]["answer"]["label"], b: second, c: None}
    assert stored(page, fleet) == first | {d: second, e: second}
    expect(page.locator("#totals .value").nth(2)).to_have_text("5")
    press(page, "u")
    assert stored(page, fleet) == first
    press(page, "Control+z", "u", "x")
    assert stored(page, fleet) == {a: first[a], b: None}


def test_a_double_click_or_a_held_key_labels_one_answer(visit, fleet):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    clicks(page, "red", "mouse", 0.05, 0.1)
    for _ in range(3):
        page.keyboard.down("x")
    assert stored(page, fleet) == dict(zip(shown(page), ["red", None], strict=False))


def test_a_new_class_is_asked_about_and_stays_text(visit, fleet):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    page.keyboard.type(f"/{MARKUP}\n")
    expect(page.locator("#confirm-title")).to_have_text(f"Add the class “{MARKUP}”?")
    press(page, "Enter")
    expect(page.locator("#choices button span").last).to_have_text(MARKUP)
    page.keyboard.type("4/ BLUE\n")
    assert stored(page, fleet) == dict(zip(shown(page), [MARKUP, MARKUP, "blue"], strict=False))
    expect(page.locator(".given").first).to_have_text(MARKUP)


def test_of_many_classes_those_on_the_page_get_keys_and_a_phone_shows_the_tile(visit, fleet):
    mixed(fleet, 4)
    totals = get(fleet, "review", limit=1)
    totals["classes"][:0] = [f"class {i}" for i in range(5000)]
    page = visit(fleet, ADMIN_TOKEN)
    page.set_viewport_size({"width": 340, "height": 600})
    page.route("**/review?limit=1", lambda route: route.fulfill(json=totals))
    page.get_by_role("link", name="Review").click()
    said = totals["items"][0]["answer"]["label"]
    expect(page.locator("#choices button span").first).to_have_text(said)
    expect(page.locator("#classes option")).to_have_count(5003)
    tile, bar = (page.locator(part).bounding_box() for part in (".tile.at", "#bar"))
    assert 0 <= tile["y"] <= bar["y"] - tile["height"]


def test_the_queue_goes_on_by_itself_and_gives_the_live_accuracy(visit, fleet):
    while not any(item["random"] for item in items(fleet)) or len(ids(fleet, "review")) < 31:
        mixed(fleet, 40)
    page = opened(visit, fleet)
    first = shown(page)
    press(page, "Control+a", "Enter")
    expect(page.locator(f"[data-key='{first[0]}']")).to_have_count(0)
    assert stored(page, fleet).keys() == set(first) and len(first) == 30
    found = get(fleet, "review")["accuracy"]
    interval = f"100%95% interval {found['low']:.0%} to 100%, from {found['count']} random label"
    expect(page.locator("#totals")).to_contain_text(interval)
    press(page, "u")
    assert not stored(page, fleet) and shown(page)[:30] == first


def test_near_duplicates_are_folded_and_can_be_opened(visit, fleet):
    send(fleet, [picture("red", 1)] * 12)
    (head,) = [item for item in items(fleet, "review") if item["similar"]]
    page = opened(visit, fleet)
    page.get_by_text(f"{head['similar']} alike").click()
    expect(page.locator("#list-title")).to_contain_text("Near duplicates")
    assert shown(page) == ids(fleet, like=head["id"])


def test_a_label_that_does_not_arrive_says_so_and_signing_out_leaves_nothing(visit, fleet):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    page.get_by_label("Another or a new class").fill("private")
    page.context.set_offline(True)
    button(page, "red").click()
    expect(page.locator(".tile").first).to_contain_text("not saved")
    page.context.set_offline(False)
    held = [hold(page, pattern) for pattern in ("**/labels", "**/input")]
    button(page, "red").click()
    button(page, "green").click()
    press(page, "v")
    late = [arrived(page, requests) for requests in held]
    press(page, "Escape")
    button(page, "Sign out").click()
    late[1].continue_()
    polls(page)
    private = ":is(#tiles, #totals, #choices, #classes, #details, #retraining, #toast) *"
    assert page.locator(private).count() == 0 and page.input_value("[name=typed]") == ""
    assert len(held[0]) == 1
    expect(page.locator("#closed")).to_contain_text("for the admin alone")


def test_labels_under_way_reach_their_own_pool_when_another_is_chosen(visit, fleet):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    order, held = shown(page), hold(page, "**/labels")
    press(page, "x", "x")
    page.locator(".pool", has_text="yard").click()
    expect(page.locator("#closed")).to_contain_text("cannot be labelled")
    for count in (1, 2):
        arrived(page, held, count).continue_()
    until(lambda: set(ids(fleet, labelled=True)) == set(order[:2]))


def test_the_history_is_paged_filtered_corrected_and_deleted(visit, fleet):
    reds, blues = (send(fleet, [picture(c, seed) for seed in range(18)]) for c in ("red", "blue"))
    page, newest = opened(visit, fleet, HISTORY), ids(fleet)
    assert shown(page) == newest[:30]
    button(page, "Older").click()
    expect(page.locator(".tile")).to_have_count(6)
    assert shown(page) == newest[30:]
    page.fill("[name=label]", "purple")
    press(page, "Enter")
    expect(page.locator("#tiles")).to_contain_text("No class, and no kept answer, is 'purple'")
    page.fill("[name=label]", "Red")
    press(page, "Enter")
    expect(page.locator(".tile strong")).to_have_text(["red"] * 18)
    page.locator(".face").first.click()
    button(page, "red").click()
    (kept,) = stored(page, fleet)
    button(page, "View").first.click()
    expect(page.locator("#details .votes tr")).to_have_count(3)
    expect(page.locator("#details")).to_contain_text("labelled red")
    press(page, "Escape")
    button(page, "Delete 1").click()
    confirm(page, "cannot be undone")
    expect(page.locator(".tile")).to_have_count(17)
    button(page, "Delete all").click()
    unseen = send(fleet, [picture("red", 99)])
    expect(page.locator("#effect")).to_contain_text("Filter: “Red”. It deletes 16 answers")
    confirm(page, "unless they have a label")
    expect(page.locator("#toast")).to_contain_text("Deleted 16 answers")
    assert set(ids(fleet)) == {kept, *unseen, *blues} and kept in reds
    page.fill("[name=until]", "2020-01-01T00:00")
    expect(page.locator("#tiles")).to_have_text("No kept answer fits.")


def test_a_date_without_a_time_deletes_nothing(visit, fleet):
    sent = mixed(fleet, 4)
    page = opened(visit, fleet, HISTORY)
    page.focus("[name=until]")
    page.keyboard.type("01012020")
    expect(page.locator("#filter-note")).to_contain_text("“Before” needs a whole date and a time")
    button(page, "Delete all").click()
    expect(page.locator("#toast")).to_contain_text("Nothing was deleted")
    assert page.locator("dialog[open]").count() == 0 and set(ids(fleet)) == set(sent)
    page.fill("[name=until]", "2500-01-01T00:00")
    expect(page.locator(".tiles:not([aria-busy])")).to_be_visible()
    button(page, "Delete all").click()
    expect(page.locator("#confirm-title")).to_have_text("Delete 4 answers?")
    expect(page.locator("#effect")).to_contain_text("Filter: before Jan 1, 2500")


def test_enter_accepts_unless_tab_chose_a_control(visit, fleet):
    mixed(fleet, 8)
    page = visit(fleet, path=REVIEW)
    button(page, "Sign in").click()
    page.keyboard.type(f"{ADMIN_TOKEN}\n")
    expect(page.locator("#bar")).to_be_visible()
    expect(button(page, "Sign out")).to_be_focused()
    press(page, "Enter")
    button(page, "Select all").click()
    button(page, f"Deselect {len(shown(page)) - 1}").click()
    press(page, "Enter")
    assert stored(page, fleet).keys() == set(shown(page)[:2])
    page.get_by_role("link", name="Metrics").focus()
    press(page, "Tab", "Enter")
    expect(button(page, "Sign in")).to_be_visible()


@pytest.mark.parametrize(("pointer", "gap"), [("pen", 0.05), ("mouse", 0.25)])
def test_every_quick_tap_gives_a_label(visit, fleet, pointer, gap):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    clicks(page, "red", pointer, 0, gap, 2 * gap)
    assert stored(page, fleet) == dict.fromkeys(shown(page)[:3], "red")


def test_unsaved_labels_are_counted_held_and_sent_again(visit, fleet):
    mixed(fleet, 8)
    page = opened(visit, fleet)
    order, leaving = shown(page), "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not page.evaluate(leaving)
    page.route("**/labels", lambda route: route.abort())
    press(page, "x", "Shift+ArrowRight", "x", "x")
    expect(page.locator(".unsaved")).to_contain_text("4 labels are not saved")
    assert page.evaluate(leaving)
    page.locator(".pool", has_text="yard").click()
    page.unroute("**/labels")
    button(page, "Retry").click()
    until(lambda: set(ids(fleet, labelled=True)) == set(order[:4]))
    until(lambda: not page.evaluate(leaving))
    expect(page.locator(".unsaved")).to_have_count(0)


def test_another_admins_label_is_shown_and_only_then_overruled(visit, fleet):
    mixed(fleet, 4)
    page = opened(visit, fleet)
    first = shown(page)[0]
    label(fleet, {first: "blue"})
    button(page, "red").click()
    expect(page.locator("#toast")).to_contain_text("it is now labelled 'blue'")
    expect(page.locator(".given").first).to_contain_text("blue")
    assert stored(page, fleet) == {first: "blue"}
    page.locator(".face").first.click()
    button(page, "red").click()
    assert stored(page, fleet) == {first: "red"}


def test_it_says_when_the_history_is_off_or_full_of_labels(visit, fleet, demo_fleet):
    page = visit(demo_fleet, ADMIN_TOKEN)
    page.get_by_role("link", name="History").click()
    expect(page.locator("#closed")).to_contain_text("The history is off")
    for seed in range(100):
        send(fleet, [picture("red", seed, 300)])
        if get(fleet, "history")["history"]["problem"]:
            break
        label(fleet, dict.fromkeys(ids(fleet), "red"))
    page = opened(visit, fleet, HISTORY)
    expect(page.locator("#notices")).to_contain_text("Labelled answers fill the history")
    page.select_option("[name=labelled]", "true")
    expect(page.locator(".tiles:not([aria-busy])")).to_be_visible()
    button(page, "Delete all").click()
    confirm(page, "with their labels")
    expect(page.locator("#toast")).to_contain_text("Deleted")
    send(fleet, [picture("red", 0)])
    expect(page.locator("#notices")).to_be_empty()


def test_why_this_answer_shows_the_nearest_samples_and_corrects_one(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    page.wait_for_selector(".sample")
    file = {"name": "a.png", "mimeType": "image/png", "buffer": picture("red", 10**6 + 3)}
    page.set_input_files("#file", file)
    page.get_by_text("Why this answer?").click()
    expect(page.locator(".why img")).to_have_count(6)
    first = page.locator(".why li").first
    expect(first).to_contain_text("red/3.png")
    image, face = (first.locator(part).bounding_box() for part in ("img", ".face"))
    assert image["height"] <= face["height"]
    first.get_by_label("Its true class").select_option("blue")
    expect(first).to_contain_text("Corrected to blue")
    assert [item["label"] for item in items(fleet, labelled=True)] == ["blue"]
    page.get_by_role("link", name="History").click()
    button(page, "View").nth(1).click()
    button(page, "Why this answer?").click()
    expect(page.locator("#details .why li").first).to_contain_text("red/3.png")
    assert len(items(fleet)) == 2


def test_a_worse_model_is_refused_then_forced_then_rolled_back(visit, fleet):
    page, before = visit(fleet, ADMIN_TOKEN, REVIEW), fleet.ensemble()["pool"]
    expect(button(page, "Retrain")).to_be_disabled()
    for colour, wrong in (("red", "green"), ("green", "red")):
        send(fleet, [picture(colour, seed) for seed in range(120)])
        hard = [i["id"] for i in items(fleet, labelled=False, label=colour) if not i["random"]]
        label(fleet, dict.fromkeys(hard, wrong))
    report = page.locator("#retraining")
    report.evaluate("""report => {
        window.shown = [];
        new MutationObserver(() => shown.push(report.textContent))
            .observe(report, { childList: true, subtree: true });
    }""")
    button(page, "Retrain").dblclick(delay=50)
    expect(report).to_contain_text("was refused")
    assert any("Step 1 of 3" in text for text in page.evaluate("shown"))
    expect(page.locator("#toast")).to_be_empty()
    found = get(fleet, "retrain")["comparison"]
    low, high = (f"−{-100 * found[end]:.1f}" for end in ("low", "high"))
    for text in (f"100.0% → {found['new']:.1%}", f"{low} to {high}", f"{found['worse']} worse"):
        expect(report).to_contain_text(text)
    expect(report).to_contain_text("The new model does clearly worse")
    cards = report.locator(".changed li")
    expect(cards.locator("img")).to_have_count(len(found["examples"]))
    expect(cards.first).to_contain_text(f"Before {found['examples'][0]['label']} ✓")
    button(page, "Serve it anyway").click()
    confirm(page, "even if it is clearly worse")
    expect(report).to_contain_text("The retrained model serves")
    assert fleet.predict(picture("red", 999))["label"] == "green"
    page.reload()
    button(page, "Roll back").click()
    confirm(page, f"the earlier model, pool {before[:8]}")
    expect(report).to_contain_text("has since been rolled back")
    assert fleet.predict(picture("red", 999))["label"] == "red"


def test_rows_get_numbers_on_a_phone(visit, fleet):
    rows = [{"area": area, MARKUP: "north"} for area in (60.5, 70, 80)]
    fleet.http.post("/v1/pools/prices/predict/batch", json=rows)
    page = opened(visit, fleet, f"{REVIEW}&pool=prices")
    page.set_viewport_size({"width": 340, "height": 600})
    expect(page.locator(".tile", has_text="60.5")).to_contain_text(f"{MARKUP}north")
    expect(page.locator("#verbs button span")).to_have_text(["Undo"])
    page.keyboard.type("1,5\n")
    expect(page.locator("#toast")).to_contain_text("not a number")
    expect(page.get_by_label("The true number")).to_have_value("1,5")
    press(page, "Control+a")
    page.keyboard.type("1.5\n-20\n")
    given = stored(page, fleet, "pools/prices/history")
    assert given == dict(zip(shown(page), ["1.5", "-20"], strict=False))
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    expect(page.locator("#bar")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".tile.at")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#toast")).to_be_empty()


def test_kept_boxes_lie_on_their_picture_and_each_member_shows_its_own(visit, fleet):
    sent = scene((320, 160), {"red": (20, 30, 100, 110)})
    (box,) = fleet.http.post("/v1/pools/yard/predict", content=sent).json()["boxes"]
    page = visit(fleet, ADMIN_TOKEN, f"{HISTORY}&pool=yard")
    page.wait_for_function("() => document.querySelector('.tile img')?.naturalWidth")
    whole, drawn = (page.locator(f".tile {part}").bounding_box() for part in ("img", "rect"))
    assert whole["width"] / whole["height"] == pytest.approx(2, abs=0.05)
    assert (drawn["x"] - whole["x"]) / whole["width"] == pytest.approx(
        box["box"][0] / 320, abs=0.02
    )
    button(page, "View").click()
    expect(page.locator("#details figure:has(rect)")).to_have_count(2)
    expect(page.locator("#bar")).to_be_hidden()


def sideways(data, form):
    """The picture, stored turned, with the tag that puts it upright."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    turned = Image.open(io.BytesIO(data)).transpose(Image.Transpose.ROTATE_90)
    turned.save(file, form, exif=exif.tobytes(), lossless=True)
    return file.getvalue()


@pytest.mark.parametrize("form", ["TIFF", "WEBP"])
def test_any_picture_is_drawn_upright_with_its_boxes(visit, fleet, form):
    sent = sideways(scene((320, 160), {"red": (20, 30, 100, 110)}), form)
    page = visit(fleet, ADMIN_TOKEN, "/?pool=yard")
    page.wait_for_selector("#file[accept]", state="attached")
    page.set_input_files("#file", {"name": "a", "mimeType": "image/x", "buffer": sent})
    size = """where => {
        const image = document.querySelector(where);
        return image?.naturalWidth && image.naturalWidth / image.naturalHeight;
    }"""
    assert page.wait_for_function(size, arg="#answer .verdict img").json_value() == 2
    expect(page.locator("#answer .verdict rect")).to_have_count(1)
    page.get_by_role("link", name="History").click()
    button(page, "View").first.click()
    assert page.wait_for_function(size, arg="#details .verdict img").json_value() == 2


def test_names_of_boxes_never_overlap_and_a_lone_voter_is_explained(visit, fleet):
    sent = scene((320, 160), {"red": (20, 30, 100, 110)})
    query = {"explain": True, "summary": True}
    answer = fleet.http.post("/v1/pools/yard/predict", content=sent, params=query).json()
    answer["votes"] = answer["votes"][:1]
    answer["summary"]["regions"] = [
        {"label": f"wheelbarrow {90 - i}%", "left": x, "top": 0.3, "right": 1, "bottom": 1}
        for i, x in enumerate((0.1, 0.12, 0.15, 0.95))
    ]
    page = visit(fleet, path="/?pool=yard")
    page.route("**/predict?*", lambda route: route.fulfill(json=answer))
    page.wait_for_selector("#file[accept]", state="attached")
    page.set_input_files("#file", {"name": "a", "mimeType": "image/png", "buffer": sent})
    names = page.locator(".verdict text[visibility=visible]")
    expect(names).to_have_count(4)
    boxes = [name.bounding_box() for name in names.all()]
    for a, b in itertools.combinations(boxes, 2):
        left, right = sorted((a, b), key=lambda box: box["x"])
        assert left["x"] + left["width"] <= right["x"] or abs(a["y"] - b["y"]) >= 11
    whole = page.locator(".verdict img").bounding_box()
    assert all(box["x"] + box["width"] <= whole["x"] + whole["width"] + 2 for box in boxes)
    expect(page.locator("#answer")).to_contain_text("The ensemble's are calibrated")


def test_a_phone_shows_each_pools_task_its_classes_and_drift(visit, fleet):
    page = visit(fleet, ADMIN_TOKEN)
    page.set_viewport_size({"width": 340, "height": 600})
    expect(page.get_by_text("picture to boxes")).to_be_visible()
    page.get_by_text("Its 3 classes").click()
    expect(page.locator("#class-list .chip")).to_have_text(["blue", "green", "red"])
    page.locator(".pool", has_text="yard").click()
    for _ in range(2):  # more than a quarter of all that this fleet's tests send
        send(fleet, [picture((0, 0, 0), 0)] * 200)
    expect(page.locator("#drift")).to_contain_text("inputs to pool were unfamiliar")
    page.get_by_text("Label some, and retrain").click()
    expect(page.locator("#bar")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert not any(pool["drift"] for pool in fleet.http.get("/v1/dashboard").json()["pools"])
