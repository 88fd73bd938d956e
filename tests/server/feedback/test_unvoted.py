"""An input on which no member voted is kept like any other."""

import asyncio
import json

from covey_core.pool import Pool
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback.history import History
from covey_server.storage.database import Database
from harness.history import call, get, ids, items, label
from tests.server.feedback.using import picture


def keep_unvoted(fleet, pictures):
    """Their ids. The coordinator is stopped meanwhile."""
    fleet.kill("coordinator")
    pool, database = Pool.open(fleet.pool), Database(None, fleet.state)
    ranking, answers = Ranking(first_policy(pool), pool, ""), [{"label": None} for _ in pictures]

    async def keep():
        history = History("", database, fleet.state, 1 << 20)
        for data, answer in zip(pictures, answers, strict=True):
            history.keep(data, ranking, answer, [])
        await history.flush()

    asyncio.run(keep())
    database.close()
    fleet.start()
    return [answer["id"] for answer in answers]


def test_it_is_listed_reviewed_labelled_exported_and_deleted(fleet, tmp_path):
    red, copy, blue = keep_unvoted(fleet, [picture(c, 0) for c in ("red", "red", "blue")])
    assert [(i["id"], i["answer"]["label"]) for i in items(fleet)] == [
        (number, None) for number in (blue, copy, red)
    ]
    assert set(ids(fleet, "review")) == {red, blue} and ids(fleet, like=red) == [copy]
    assert "open Review" in fleet.covey("history").stderr
    assert fleet.covey("label", red, "red").stdout.startswith(f"{red}: red.")
    (given,) = label(fleet, {red: "red"})
    assert (given["label"], given["right"]) == ("red", None)
    assert get(fleet, "review")["accuracy"]["count"] == 0
    done = json.loads(fleet.covey("history", "--export", tmp_path / "out", "--json").stdout)
    assert done["exported"] == 1
    assert (tmp_path / "out" / "red" / f"{red}.png").read_bytes() == picture("red", 0)
    assert call(fleet, "DELETE", "history").json() == {"deleted": 2}
    assert ids(fleet) == [red]
