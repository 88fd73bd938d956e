"""What a label stores and counts for, and what is remembered of learning from it."""

import sqlite3
from contextlib import closing

from harness.history import call, get, ids, items, label, send
from tests.server.feedback.using import picture, refused, retrain


def test_none_of_these_never_raises_the_live_accuracy(fleet):
    while sum(item["random"] for item in items(fleet, unfamiliar=True)) < 2:
        send(fleet, [picture((0, 0, 0), seed) for seed in range(40)])
    wrong, *strangers = (
        item["id"] for item in items(fleet, "review") if item["random"] and item["unfamiliar"]
    )
    said = get(fleet, f"history/{wrong}")["answer"]["label"]
    label(fleet, {wrong: "red" if said != "red" else "blue"})
    label(fleet, dict.fromkeys(strangers), other=True)
    accuracy = get(fleet, "review")["accuracy"]
    assert (accuracy["count"], accuracy["value"]) == (1, 0)


def test_a_change_made_from_an_old_view_is_refused_unless_it_changes_nothing(fleet):
    (number,) = send(fleet, [picture("red", 0)])
    unlabelled = {"label": None, "other": False}
    for _ in range(2):  # as after a reply that was lost
        label(fleet, {number: "blue"}, was=unlabelled)
    late = call(fleet, "POST", "labels", [{"id": number, "label": "red", "was": unlabelled}])
    assert refused(late) == (409, "stale") and ids(fleet, label="blue") == [number]
    assert label(fleet, {number: "red"}, was={"label": "blue"})[0]["label"] == "red"


def test_the_query_may_name_the_pool(fleet):
    sent = send(fleet, [picture("red", 0)])
    assert ids(fleet, pool="pool") == ids(fleet, "review", pool="pool") == sent
    assert refused(call(fleet, "DELETE", "history", pool="other")) == (404, "unknown_pool")
    assert call(fleet, "DELETE", "history", pool="pool").json() == {"deleted": 1}


def test_a_retrainings_result_and_its_being_cut_short_outlast_a_restart(fleet):
    def restarted():
        fleet.kill("coordinator")
        fleet.start()
        return get(fleet, "retrain")

    label(fleet, dict.fromkeys(send(fleet, [picture("red", 0)]), "red"))
    finished = retrain(fleet, dry_run=True)
    assert finished["comparison"] and restarted() == finished
    with closing(sqlite3.connect(fleet.state / "covey.db")) as database:
        call(fleet, "POST", "retrain", {"dry_run": True})
        database.execute("BEGIN IMMEDIATE")  # so that it cannot be stored as finished
        fleet.kill("coordinator")
    cut = restarted()
    assert cut["state"] == "failed" and "A restart" in cut["error"]
    assert cut["started"] > finished["started"]
    fleet.settle()
