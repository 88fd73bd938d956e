"""The choice of provider: on the real onnxruntime, and on a stand-in for a GPU that wraps it."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from covey_agent import hardware, providers
from covey_agent.loading import load
from covey_agent.providers import CUDA, TENSORRT, Opener
from covey_core.errors import BadInput
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.pool import Pool
from covey_core.runner import CPU, Runner
from harness.fleet import DEMO, covey

cpu_only = pytest.mark.skipif(
    CUDA in onnxruntime.get_available_providers(), reason="this onnxruntime is a GPU build"
)


@pytest.fixture(autouse=True)
def plain_device(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "ROOT", tmp_path)
    monkeypatch.setattr(hardware, "_provider_warning", "")


@pytest.fixture
def member(tmp_path):
    source = min((DEMO / "pool" / "members").iterdir())
    path = tmp_path / "members" / source.name
    path.parent.mkdir()
    path.write_bytes(source.read_bytes())
    probe = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 1), np.uint8)
    tensors = {
        "probe": protocol.to_tensor(probe),
        "expected": protocol.to_tensor(Runner(path).run(probe)),
    }
    return path, pb.Shipment(name="m", tolerance=1e-4, largest_batch=16, **tensors)


@pytest.fixture
def gpu_build(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])


@pytest.fixture
def gpu(gpu_build, monkeypatch):
    """Widens and stores its engine's range of batches, as TensorRT's provider does."""
    state = SimpleNamespace(builds=[], broken=set(), wrong=set())

    class Simulated(Runner):
        provider = None

        def __init__(self, model, threads, chosen, backbone=None):
            super().__init__(model, threads)
            self.provider, options = chosen[0] if isinstance(chosen[0], tuple) else (chosen[0], {})
            self.engine = options and Path(options["trt_engine_cache_path"]) / "graph.engine"

        def outputs(self, batch, chunk=32):
            size = min(len(batch), chunk)
            if self.provider in state.broken:
                raise BadInput("out of memory")
            if self.engine:
                met = list(self.engine.read_bytes()) if self.engine.exists() else None
                if met == []:
                    raise BadInput("could not deserialize engine from cache")
                if met is None or not min(met) <= size <= max(met):
                    state.builds.append(size)
                    self.engine.write_bytes(bytes([*(met or []), size]))
            shift = int(self.provider in state.wrong)
            return {k: np.roll(v, shift, 1) for k, v in super().outputs(batch, chunk).items()}

    monkeypatch.setattr(providers, "Runner", Simulated)
    return state


def warning():
    return hardware.describe().get("warning", "")


@cpu_only
def test_a_cpu_build_runs_on_the_cpu_without_a_warning(member):
    assert load(*member, Opener(1)).model.provider == providers.trial("auto") == CPU
    assert not warning()


@cpu_only
def test_a_provider_that_is_not_installed_is_refused_at_the_start():
    with pytest.raises(BadInput, match="--provider cuda needs a GPU build"):
        Opener(1, "cuda")


@cpu_only
def test_a_jetson_on_its_cpu_warns_unless_that_was_asked_for(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc" / "nv_tegra_release").touch()
    Opener()
    assert "Jetson runs on its CPU" in warning()
    Opener(choice="cpu")
    assert not warning()


@cpu_only
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_silent_fallback_of_onnxruntime_is_reported(gpu_build, member):
    assert load(*member, Opener(1)).model.provider == CPU
    assert "runs on CPU, as TensorRT did not start" in warning()


@pytest.mark.parametrize(
    ("choice", "used"), [("auto", TENSORRT), ("tensorrt", TENSORRT), ("cuda", CUDA), ("cpu", CPU)]
)
def test_the_fastest_provider_is_taken_unless_another_is_named(gpu, member, choice, used):
    assert load(*member, Opener(1, choice)).model.provider == used
    assert not warning()


def test_no_engine_is_built_while_serving_or_after_a_restart(gpu, member):
    for _ in range(2):
        loaded = load(*member, Opener(1))
        for size in range(1, 17):
            loaded.model.run(np.zeros((size, 28, 28, 1), np.uint8), 16)
        assert gpu.builds == [16, 1]


def test_a_damaged_engine_is_built_again(gpu, member, tmp_path):
    load(*member, Opener(1))
    next(tmp_path.glob("engines/*/*.engine")).write_bytes(b"")
    assert load(*member, Opener(1)).model.provider == TENSORRT
    assert gpu.builds == [16, 1, 16, 1]


def test_an_engine_leaves_with_its_member(gpu, member, tmp_path):
    (tmp_path / "engines" / "evicted").mkdir(parents=True)
    load(*member, Opener(1))
    assert [folder.name for folder in (tmp_path / "engines").iterdir()] == [member[0].stem]


@pytest.mark.parametrize(("broken", "used"), [({TENSORRT}, CUDA), ({TENSORRT, CUDA}, CPU)])
@pytest.mark.parametrize("how", ["broken", "wrong"])
def test_a_provider_that_fails_gives_way_to_the_next(gpu, member, how, broken, used):
    setattr(gpu, how, broken)
    assert load(*member, Opener(1)).model.provider == used
    assert "TensorRT did not start" in warning()


def test_an_int8_copy_is_kept_from_tensorrt_without_a_warning(gpu, tmp_path):
    pytest.importorskip("onnx")
    folder = shutil.copytree(DEMO / "pool", tmp_path / "pool")
    covey("pool", "quantize", folder, "m00")
    pool = Pool.open(folder)
    probe, expected = map(protocol.to_tensor, pool.probe(pool.members[-1]))
    shipment = pb.Shipment(probe=probe, expected=expected, tolerance=1e-4)
    assert load(pool.model_path(pool.members[-1]), shipment, Opener(1)).model.provider == CUDA
    assert not gpu.builds and not warning()
