"""Admin changes at once, and restarts, against a model in which they happen one at a time."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

from covey_core.errors import Conflict
from covey_core.pool import Pool
from covey_server.deployments.pending import PendingDeploys
from covey_server.storage.database import Database
from covey_server.storage.records import Keys
from covey_server.storage.schema import GENERATIONS, PLACEMENTS, POLICIES, SETTINGS
from harness.fleet import Fleet, until
from harness.history import call
from harness.traffic import demo_part
from tests.parts import wide_pool

ROUNDS, RESTART_EVERY = 40, 10
UNSURE = {"superseded", "no_devices", "no_quorum"}  # it may have been stored before it was refused


def deploy(fleet, name, pool, before_upload=lambda: None, after_upload=lambda: None, resume=True):
    body = {"manifest": pool.manifest_json.decode(), "force": True}
    while (reply := call(fleet, "PUT", f"pools/{name}", body)).json().get("missing"):
        body["resume"] = reply.json()["resume"] if resume else None
        before_upload()
        for file in reply.json()["missing"]:
            data, headers = pool.checked(file).read_bytes(), reply.request.headers["authorization"]
            sent = fleet.http.put(
                f"/v1/admin/files/{file}", content=data, headers={"authorization": headers}
            )
            if not sent.is_success:
                return sent
        after_upload()
    return reply


def perform(fleet, action, delay):
    verb, name, value = action
    time.sleep(delay)
    if verb == "deploy":
        reply = deploy(fleet, name, value)
    elif verb == "undeploy":
        reply = call(fleet, "DELETE", f"pools/{name}")
    elif verb in ("drain", "resume"):
        reply = call(fleet, "POST", f"devices/d1/{verb}")
    else:
        reply = call(fleet, "POST", f"pools/{name}/{verb}", {"k": value} if value else None)
    return "ok" if reply.is_success else reply.json()["code"]


def step(state, action):
    """The state is each pool's stack of (version, k), and whether d1 is drained."""
    verb, name, value = action
    stack = state.get(name, ())
    if verb in ("drain", "resume"):
        return "ok", state | {"drained": verb == "drain"}
    if verb == "deploy" and not stack:
        return "ok", state | {name: ((value.version, 2),)}
    if not stack:
        return "unknown_pool", state
    if verb == "undeploy":
        return "ok", {key: kept for key, kept in state.items() if key != name}
    if verb == "rollback":
        return ("ok", state | {name: stack[:-1]}) if stack[1:] else ("no_rollback", state)
    version, k = stack[-1]
    top = (value.version, k) if verb == "deploy" else (version, value)
    return "ok", state if top == stack[-1] else state | {name: (*stack, top)}


def possible(state, outcomes):
    """The states that some order of these actions, with these outcomes, ends in."""
    cancelled = {action[1] for action, code in outcomes if action[0] == "deploy" and code != "ok"}
    for order in itertools.permutations(outcomes):
        states = [state]
        for action, code in order:
            stepped = [step(each, action) for each in states]
            fitting = [after for said, after in stepped if said == code]
            if code in UNSURE:
                fitting = states + [after for _, after in stepped]
            elif action[0] == "deploy" and code == "not_found":  # its upload was cancelled
                fitting = states
            elif action[0] == "undeploy" and code == "ok" and action[1] in cancelled:
                fitting = [after for _, after in stepped]
            states = fitting
        yield from states


def stored(fleet):
    def read(store):
        keys = store.get(SETTINGS, "deployment_keys", Keys).by_title
        for table in (POLICIES, GENERATIONS, PLACEMENTS):
            owners = {row.deployment for row in store.connection.execute(table.select())}
            assert owners <= set(store.deployments())
        stacks = {name: store.policies(key) for name, key in keys.items()}
        return {name: tuple((p.pool, p.k) for p in s) for name, s in stacks.items() if s}

    with closing(Database(None, fleet.state)) as database:
        return database.transact(read)


def require_served(fleet, stacks):
    def served():
        pools = fleet.http.get("/v1/pools").json()
        return {pool["name"]: pool["version"] for pool in pools if pool["ready"]}

    assert {pool["name"] for pool in fleet.http.get("/v1/pools").json()} == set(stacks)
    until(lambda: served() == {name: stack[-1][0] for name, stack in stacks.items()})


def test_changes_at_once_end_as_some_order_of_them_would(tmp_path):
    luck = random.Random(0)
    pools = [Pool.open(demo_part(tmp_path / f"v{n}", [0, n], scored=True)) for n in (1, 2, 3)]
    choices = [("drain", None, None), ("resume", None, None)]
    for name in "aaab":
        choices += [("deploy", name, pool) for pool in pools]
        choices += [("undeploy", name, None), ("rollback", name, None)] * 2
        choices += [("reselect", name, k) for k in (1, 2)]
    state, codes = {"drained": False}, set()
    with Fleet(tmp_path, None, "--k", 2) as fleet, ThreadPoolExecutor(3) as threads:
        for name in ("d0", "d1"):
            fleet.agent(name)
        until(lambda: len(fleet.in_state("idle")) == 2)
        for number in range(1, ROUNDS + 1):
            actions = luck.sample(choices, 3)
            if number % 2 and "a" in state:  # the pair with the most to go wrong
                actions[:2] = ("deploy", "a", luck.choice(pools)), ("undeploy", "a", None)
            running = [threads.submit(perform, fleet, a, luck.uniform(0, 0.03)) for a in actions]
            outcomes = [(a, job.result()) for a, job in zip(actions, running, strict=True)]
            codes |= {code for _, code in outcomes}
            if number % RESTART_EVERY == 0:
                fleet.kill("coordinator")
                fleet.start()
                until(lambda: not fleet.in_state("lost"))
            stacks = stored(fleet)
            found = stacks | {"drained": fleet.devices()["d1"]["state"].startswith("drain")}
            assert found in list(possible(state, outcomes)), (number, state, outcomes)
            require_served(fleet, stacks)
            state = found
    assert codes >= {"ok", "unknown_pool", "no_rollback"}


def test_an_undeploy_cancels_a_deploy_and_nothing_of_it_is_left(tmp_path):
    first, second = (Pool.open(wide_pool(tmp_path / f"v{n}", 3, n)) for n in (1, 2))

    def undeploy():
        assert fleet.admin("DELETE", "pools/a")["name"] == "a"

    def has_no_files():
        return not any(path.is_file() for path in copies.rglob("*"))

    with Fleet(tmp_path, None) as fleet:
        copies = fleet.state / "pools"
        assert "cancelled" in deploy(fleet, "a", first, undeploy).text  # of a new pool
        for resume in (True, False):
            refused = deploy(fleet, "a", first, after_upload=undeploy, resume=resume)
            assert refused.json()["code"] == "superseded"
            until(has_no_files)  # or the next would have nothing to upload
        assert deploy(fleet, "a", first).is_success
        assert "cancelled" in deploy(fleet, "a", second, undeploy).text  # of a replacement
        until(has_no_files)

        fleet.kill("coordinator")
        left = [copies / "tmpab12cd" / "cache", copies / "members" / "a.1234.part"]
        left += [copies / "data" / ".b.npz.1234.tmp", copies / "members" / f"{'0' * 64}.onnx"]
        for path in left:
            path.parent.mkdir(exist_ok=True)
            path.write_text("left by kill -9")
        fleet.start()
        assert fleet.http.get("/v1/pools").json() == []
        assert sorted(path.name for path in copies.rglob("*")) == ["data", "members"]


def test_a_deploy_that_hears_of_its_cancellation_in_its_last_call_bars_no_later_one():
    deploys, pool = PendingDeploys(Mock()), Mock(version="1")
    deploys.begin("a", pool).uploading = True
    last = deploys.begin("a", pool)
    deploys.cancel("a")
    deploys.end(last)
    assert last.cancelled and not deploys.begin("a", pool).cancelled


def test_a_cancelled_deploy_stays_so_if_another_keeps_its_uploads_open():
    deploys, pool = PendingDeploys(Mock()), Mock(version="1")
    first = deploys.begin("a", pool)
    first.uploading, first.missing = True, {"shared"}
    deploys.cancel("a")
    later = deploys.begin("a", pool)
    with pytest.raises(Conflict, match="removed meanwhile"):
        deploys.begin("a", pool, first.number)
    assert not deploys.begin("a", pool, later.number).cancelled
