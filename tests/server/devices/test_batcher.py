"""A device's queue, for inputs that go to three members at once."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_core.arrays import MAIN
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.pool import Pool
from covey_server.devices.batcher import Batcher
from covey_server.devices.jobs import Form, Job
from covey_server.devices.pace import Pace
from covey_tasks import task_of
from harness.fleet import DEMO

POOL = Pool.open(DEMO / "pool")
FIRST, *OTHERS = (Form(member, task_of(POOL.task), "") for member in POOL.members[:3])
FORM = FIRST.together_with(OTHERS)


def asked(count, seconds=1e-4, workers=1):
    batcher, asker = Batcher(1.0, Mock()), Mock()
    batcher.workers = workers
    batcher.paces = {part.sha256: Pace(seconds) for part in FORM.parts}
    for _ in range(count):
        batcher.submit(Job(asker, (0, 1, 2), FORM, bytes(28 * 28)))
    batches = [message.batch for message in iter(batcher._next_batch, None)]
    return batcher, asker, batches


def reply(batch, place):
    """It is sure of the class whose index is its place."""
    count = batch.input.shape[0]
    output = protocol.to_tensor(np.eye(10, dtype=np.float32)[[place] * count])
    extras = {"features": protocol.to_tensor(np.zeros((count, 192), np.float32))}
    return pb.Reply(id=batch.id, place=place, output=output, extras=extras)


@given(st.permutations(range(3)), st.integers(1, 8))
def test_replies_in_any_order_give_each_member_its_own_outputs(order, count):
    batcher, asker, (batch,) = asked(count)
    for place in [order[0], *order]:
        assert not asker.mock_calls
        batcher.take_reply(reply(batch, place))
    found = [[each[MAIN].argmax() for each in call.args[1]] for call in asker.answered.mock_calls]
    assert found == [[0, 1, 2]] * count and batcher.idle


@pytest.mark.parametrize("wrong", [{"error": "it broke"}, {"place": 3}, {"place": 1}])
def test_one_bad_reply_ends_the_batch_once(wrong):
    batcher, asker, (batch,) = asked(1)
    for each in (reply(batch, 0), pb.Reply(id=batch.id, **wrong), reply(batch, 1), reply(batch, 2)):
        batcher.take_reply(each)
    assert [call[0] for call in asker.mock_calls] == ["failed"] and batcher.idle


@pytest.mark.parametrize(
    ("count", "seconds", "workers", "sizes"),
    [(32, 1e-4, 1, [16, 16]), (8, 1e-4, 1, [8]), (9, 0.01, 1, [1, 1]), (9, 0.01, 2, [3, 3, 3])],
)
def test_a_batch_leaves_work_for_the_coordinator_and_fills_the_workers(
    count, seconds, workers, sizes
):
    assert [batch.input.shape[0] for batch in asked(count, seconds, workers)[2]] == sizes
