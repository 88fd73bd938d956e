"""Devices that hold several members of a pool."""

import asyncio
import signal
import socket

import grpc
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_agent.loading import load
from covey_agent.providers import Opener
from covey_agent.work import Work
from covey_core.arrays import MAIN
from covey_core.inputs.picture import packing
from covey_core.inputs.specs import PictureSpec
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.link.shortcut import Shortcut
from covey_core.pool import Pool
from covey_server.devices.shipments import Shipment
from covey_tasks import task_of
from harness.fleet import DEMO, Fleet, until
from harness.traffic import Traffic, held_out
from tests.server.feedback.using import train

FILES = held_out()[1]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("slots"), DEMO / "pool", "--k", 3, "--agent") as fleet:
        until(lambda: len(fleet.ensemble().get("members", ())) == 3)
        yield fleet


def test_the_local_agent_serves_a_whole_ensemble_from_one_copy_of_each_input(fleet):
    (device,) = fleet.devices().values()
    assert {device["member"], *device["further_members"]["pool"]} == set(fleet.members())
    before = fleet.metric("covey_batch_size_sum")
    for file in FILES[:100]:
        assert len(fleet.predict(file)["voters"]) == 3
    assert 100 <= fleet.metric("covey_batch_size_sum") - before < 200  # probes count too
    status = fleet.covey("status").stdout
    assert "would take 3 voters" in " ".join(status.split())
    assert all(status.count(member) == 3 for member in fleet.members())


def test_answers_stay_right_and_whole_through_changes_and_a_loss(fleet):
    with Traffic(fleet.url) as traffic:
        for change in ({"k": 5}, {"k": 2, "method": "random"}, {"k": 3, "method": "brier"}):
            assert len(fleet.admin("POST", "reselect", **change)["members"]) == change["k"]
        fleet.agent("d0", "--slots", 3)
        until(lambda: all(len(m["devices"]) == 2 for m in fleet.ensemble()["members"]))
        assert not fleet.ensemble()["warnings"]
        fleet.kill("d0")
        until(lambda: fleet.in_state("lost"))
    assert traffic.log and not traffic.failed and not traffic.wrong
    assert not any(answer["degraded"] for _, _, answer in traffic.log)


def test_the_local_agent_is_missed_while_frozen_and_serves_again(fleet):
    (agent,) = psutil.Process(fleet.processes["coordinator"].pid).children()
    agent.suspend()
    try:
        until(lambda: not fleet.http.get("/readyz").is_success)
    finally:
        agent.resume()
    until(lambda: fleet.ensemble().get("degraded") is False)
    assert len(fleet.predict(FILES[0])["voters"]) == 3
    assert agent.is_running()


def test_a_restart_brings_the_whole_ensemble_back(fleet):
    before = fleet.members()
    fleet.kill("coordinator", signal.SIGTERM)
    fleet.processes["coordinator"].wait()
    fleet.start()
    until(lambda: fleet.http.get("/readyz").is_success)
    until(lambda: fleet.predict(FILES[0])["voters"] == before)


def test_one_member_that_goes_wrong_does_not_take_the_others_with_it(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 2) as fleet:
        fleet.agent("d0", "--slots", 3, faulty=True)
        until(lambda: len(fleet.ensemble().get("members", ())) == 2)
        sound = fleet.members()
        fleet.fault("d0", marked=True)
        fleet.admin("POST", "reselect", k=3)
        fleet.fault("d0", marked_output="nan")
        answer = fleet.predict(FILES[0])
        assert answer["voters"] == sound and answer["degraded"]


def test_heads_on_one_backbone_share_its_session_and_its_run(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    pool, opener = Pool.open(train(tmp_path, options=("--members", 3))), Opener(1)
    backbones = [member.backbone for member in pool.members]
    heads = [m for m in pool.members if backbones.count(m.backbone) > 1]
    shipments = [Shipment(pool, head, task_of(pool.task), "").message() for head in heads]
    loaded = [load(pool.model_path(h), s, opener) for h, s in zip(heads, shipments, strict=True)]
    assert len(loaded) == 2 and len(opener._backbones) == 1
    (stage,), runs = opener._backbones.values(), []
    run = stage.session.run
    monkeypatch.setattr(stage.session, "run", lambda *given: runs.append(1) or run(*given))
    picture = pool.probe(heads[0])[0][:1]
    batch = pb.Batch(input=protocol.to_tensor(picture), further=[pb.Part()])
    work = Work(batch, loaded)
    replies = [message.reply for places in work.runs for message in work.do(places)]
    assert len(runs) == 1 and [reply.place for reply in replies] == [0, 1]
    for head, its in zip(heads, replies, strict=True):
        expected = pool.runner(head).outputs(picture)[MAIN]
        assert protocol.from_tensor(its.output) == pytest.approx(expected, abs=1e-6)


def test_a_file_is_decoded_once_for_members_of_unlike_sizes(monkeypatch):
    recipes = packing.recipes([PictureSpec(64, 64), PictureSpec(96, 80, resize="crop")])
    files, decoded = packing.trial(PictureSpec(64, 64)).files, []
    expected = [packing.unpack(recipe, files) for recipe in recipes]
    decode = packing.decode
    monkeypatch.setattr(packing, "decode", lambda *given: decoded.append(1) or decode(*given))
    assert all(map(np.array_equal, packing.unpack_each(recipes, files), expected))
    assert len(decoded) == len(files)


@given(st.lists(st.integers(0, 1_500_000), max_size=3))
@settings(max_examples=8)
def test_the_shortcut_carries_whole_messages_in_order_and_then_ends(sizes):
    sent = [pb.Chunk(data=bytes([place]) * size) for place, size in enumerate(sizes)]

    async def carry():
        near, far = [await Shortcut.over(end, pb.Chunk) for end in socket.socketpair()]
        writing = asyncio.gather(*map(near.write, sent))
        received = [await far.read() for _ in sent]
        await writing
        near.cancel()
        await far.write(pb.Chunk(data=b"too late"))
        last = await far.read()
        far.cancel()
        return received, last

    assert asyncio.run(carry()) == (sent, grpc.aio.EOF)
