"""Loading a real member. These need only the `agent` extra."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from covey_agent.loading import load
from covey_agent.work import Work
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.pool import Pool
from covey_core.runner import Runner

POOL = Pool.open(Path(__file__).parents[2] / "cli" / "covey" / "demo_data" / "pool")
PROBE, EXPECTED = POOL.probe(POOL.members[0])


def loaded(member=0, error=0.0, runner=Runner):
    expected = protocol.to_tensor(EXPECTED + np.float32(error))
    shipment = pb.Shipment(
        probe=protocol.to_tensor(PROBE), expected=expected, tolerance=1e-3, largest_batch=8
    )
    return load(POOL.model_path(POOL.members[member]), shipment, lambda path, _: runner(path, 1))


def test_a_batch_gets_the_scores_stored_in_the_pool():
    ready = loaded()
    batch = pb.Batch(id=7, input=protocol.to_tensor(POOL.samples().inputs[:37, ..., None]))
    reply = Work(batch, [ready]).do([0])[0].reply
    assert reply.id == 7 and 1 <= ready.chunk <= 8 and ready.item_ms > 0
    assert (
        np.abs(protocol.from_tensor(reply.output) - POOL.both_splits().outputs[0, :37]).max() < 1e-4
    )


def test_another_model_fails_the_self_check():
    with pytest.raises(CoveyError, match="self-check on CPUExecutionProvider"):
        loaded(member=1)


def test_an_accelerator_gets_a_wider_tolerance():
    class OnCuda(Runner):
        provider = "CUDAExecutionProvider"

    assert loaded(error=0.01, runner=OnCuda).item_ms > 0
    for error, runner in ((0.01, Runner), (0.05, OnCuda)):
        with pytest.raises(CoveyError, match="self-check"):
            loaded(error=error, runner=runner)


@pytest.mark.parametrize(
    "tensor",
    [
        pb.Tensor(dtype="object"),
        pb.Tensor(dtype="uint8", shape=[2, 3], data=b"x"),
        protocol.to_tensor(PROBE[:, :5]),
    ],
)
def test_a_malformed_batch_gets_an_error_reply(tensor):
    assert Work(pb.Batch(input=tensor), [loaded()]).do([0])[0].reply.error


def test_the_agent_loads_no_heavy_library():
    code = "import sys, covey.main, covey_agent.agent, covey_agent.providers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "grpc" in modules and not {"torch", "fastapi", "PIL", "cryptography"} & set(modules)
