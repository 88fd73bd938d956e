"""The queue, and giving labels."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_core.datasets.writing import _folder_for
from covey_core.inputs.picture.decoding import to_png
from covey_core.names import is_stray
from covey_server.feedback import review
from covey_server.feedback.input_files import InputFiles
from covey_server.feedback.table import Filter, HistoryTable, Queue
from covey_server.storage.database import Database
from harness.fleet import DEMO, Fleet
from harness.history import call, get, ids, items, label, send
from harness.traffic import held_out
from tests.server.feedback.using import KNOWN, picture, pixels, refused


def test_close_votes_come_first_and_near_duplicates_are_folded(fleet):
    frames = [pixels((130, 130, 70), 0).copy() for _ in range(20)]
    for index, frame in enumerate(frames):
        frame[index // 4, index % 4] += 2
    send(fleet, [picture(colour, seed) for colour in KNOWN for seed in range(5)])
    scene = send(fleet, map(to_png, frames))
    queue = items(fleet, "review")
    drawn = {item["id"] for item in queue if item["random"]}
    first, *rest = (item for item in queue if not item["random"])
    assert first["id"] in scene and rest and not any(item["id"] in scene for item in rest)
    folded = set(scene) - drawn - {first["id"]}
    assert set(ids(fleet, like=first["id"])) == folded and first["similar"] == len(folded)


def test_few_of_the_demos_pictures_are_folded(tmp_path):
    """Its novelty is a whitened distance, on another scale than the cosine's. About six in a
    hundred of its own samples lie within the stated distance of an earlier one."""
    pictures = held_out()[1][:100]
    with Fleet(tmp_path, DEMO / "pool", "--k", 1, "--history") as fleet:
        fleet.add(1)
        send(fleet, pictures)
        assert len(items(fleet, "review", limit=100)) >= 90


def test_live_accuracy_counts_only_the_random_share_that_the_queue_offered(fleet):
    send(fleet, [picture("red", seed) for seed in range(200)])
    kept = items(fleet)
    picked, *drawn = (item["id"] for item in kept if item["random"])
    assert 2 <= len(drawn) < 45
    label(fleet, {picked: "blue"} | {i["id"]: "blue" for i in kept if not i["random"]})
    assert get(fleet, "review", limit=500)["accuracy"]["count"] == 0
    label(fleet, dict.fromkeys(drawn, "red") | {drawn[0]: "blue"})
    found = get(fleet, "review")["accuracy"]
    assert (found["count"], found["value"]) == (len(drawn), pytest.approx(1 - 1 / len(drawn)))
    assert 0 < found["low"] < found["value"] < found["high"] < 1


def test_a_bad_id_or_class_is_named_and_nothing_of_its_batch_is_stored(fleet):
    good, other = send(fleet, [picture("red", 0), picture("red", 1)])
    for entry, expected in (
        ({"id": "abc", "label": "red"}, (400, "bad_id")),
        ({"id": "9" * 30, "label": "red"}, (400, "bad_id")),
        ({"id": 12, "label": "red"}, (404, "unknown_id")),
        ({"id": other, "label": "mauve"}, (400, "unknown_class")),
        ({"id": other, "label": " ", "new": True}, (400, "bad_name")),
        ({"id": other, "label": "x" * 101, "new": True}, (400, "bad_name")),
        ({"id": other, "label": "red", "other": True}, (400, "bad_input")),
        ({"id": other}, (400, "bad_input")),
    ):
        body = [{"id": good, "label": "red"}, entry]
        assert refused(call(fleet, "POST", "labels", body)) == expected, entry
    assert ids(fleet, labelled=True) == []
    assert "'mauve' is not among" in fleet.covey("label", good, "mauve", check=False).stderr


def test_a_new_class_and_undo(fleet):
    first, second = send(fleet, [picture("yellow", 0), picture("blue", 0)])
    label(fleet, {first: "Dark  yellow"}, new=True)
    assert label(fleet, {second: "dark yellow"})[0]["label"] == "Dark yellow"
    page = get(fleet, "review")
    assert (page["classes"][3:], page["items"]) == (["Dark yellow"], [])
    label(fleet, {first: None, second: None})
    page = get(fleet, "review")
    assert (page["classes"][3:], page["waiting"], page["labelled"]) == ([], 2, 0)


def test_a_kill_loses_no_acknowledged_label_and_leaves_no_input_without_a_row(fleet):
    data = picture("red", 0, 96)
    number = fleet.predict(data)["id"]
    label(fleet, {number: "blue"})
    fleet.kill("coordinator")
    files = InputFiles(fleet.state, "")
    files.store({int(number): data, 7: data})  # as if it had died between files and rows
    fleet.start()
    assert [(item["id"], item["label"]) for item in items(fleet)] == [(number, "blue")]
    assert call(fleet, "GET", f"history/{number}/input").content == data
    assert not files.path(7).exists() and not files.unsettled()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(None, tmp_path_factory.mktemp("queue"))
    database.set_up(lambda store: None)
    yield database
    database.close()


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(Queue), st.sampled_from([0, 0.1, 1 / 3, 1])), min_size=1),
    st.integers(1, 12),
)
def test_pages_of_any_size_give_each_waiting_answer_once_and_in_order(database, answers, limit):
    same = dict.fromkeys(("deployment", "pool", "said", "shown", "answer"), "0")
    same |= dict.fromkeys(("unfamiliar", "offered", "verdict", "worth", "size"), 0)
    same["scene"] = None

    def pages(store):
        table, found, cursor = HistoryTable(store, "0"), [], None
        table.add(
            [{**same, "id": i, "queue": q, "priority": p} for i, (q, p) in enumerate(answers)]
        )
        while not found or cursor:
            found.append(page := review.page(table, Filter(), cursor, limit))
            cursor = page["next"]
        table.remove(range(len(answers)))
        return [int(item["id"]) for page in found for item in page["items"]]

    order = database.transact(pages)
    waiting = (Queue.RANKED, Queue.RANDOM)
    assert sorted(order) == [i for i, (queue, _) in enumerate(answers) if queue in waiting]
    ranked = [answers[i][1] for i in order if answers[i][0] == Queue.RANKED]
    assert ranked == sorted(ranked, reverse=True)


@given(st.lists(st.text("aA./\\ _+:é*", min_size=1, max_size=4) | st.just("NUL"), unique=True))
def test_each_class_is_exported_into_a_visible_folder_of_its_own(names):
    folders = {}
    found = [_folder_for(name, folders) for name in names]
    assert len({name.casefold() for name in found}) == len(names)
    for name in found:
        assert Path("out", name).parent == Path("out") and not is_stray(name)
        assert name == name.strip(". ") and name != "NUL" and not set(name) & set("\\:*")


def test_a_test_set_stays_out_of_the_history(fleet, heads):
    measured = fleet.covey("evaluate", heads.parent / "photos")
    assert "were used to train the pool" in " ".join((measured.stdout + measured.stderr).split())
    assert "id" not in fleet.predict(picture("red", 0), keep=False)
    sent = send(fleet, [picture("red", 1)])
    assert [item["id"] for item in items(fleet, "history")] == sent


def test_commands_say_what_the_history_keeps_and_spares(fleet):
    (number,) = send(fleet, [picture("red", 0)])
    assert "--new" in fleet.covey("label", number, "rde", check=False).stderr
    fleet.covey("label", number, "pink", "--new")
    assert "--since" in fleet.covey("history", "--delete", "--limit", 1, check=False).stderr
    said = fleet.covey("history", "--delete", "--label", "pink").stdout
    assert said == "Deleted 0 answers. Labelled ones go only with --labelled.\n"
