"""Opening a member on the execution provider that suits the device."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from covey_agent import hardware
from covey_agent.loading import self_check
from covey_agent.quantisation import suits_tensorrt
from covey_core.errors import BadInput, CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.runner import CPU, Provider, Runner, Stage

import onnxruntime  # isort: skip  (after the runner, which turns its telemetry off)

log = logging.getLogger("covey.agent")

TENSORRT, CUDA = "TensorrtExecutionProvider", "CUDAExecutionProvider"
_BY_CHOICE = {"tensorrt": TENSORRT, "cuda": CUDA, "cpu": CPU}  # the fastest first
_LARGEST_CHUNK = 64
# An ONNX graph that doubles N×1×1×2 floats by a convolution, for which a GPU needs cuDNN.
_TRIAL_MODEL = bytes.fromhex(
    "08083a650a0f0a01780a01771201792204436f6e761201672a13080108010801080110014201774a0400000040"
    "5a1c0a017812170a15080112110a0312016e0a0208010a0208010a020802621c0a017912170a15080112110a03"
    "12016e0a0208010a0208010a02080242040a001011"
)


def candidates(choice: str) -> list[str]:
    """The installed providers to try, from the chosen one down to the CPU."""
    installed, order = onnxruntime.get_available_providers(), list(_BY_CHOICE.values())
    if choice != "auto":
        if _BY_CHOICE[choice] not in installed:
            raise BadInput(
                f"--provider {choice} needs a GPU build of onnxruntime, and this one has only "
                f"{', '.join(map(short_name, installed))}. Install one, or use --provider auto."
            )
        order = order[order.index(_BY_CHOICE[choice]) :]
    return [provider for provider in order if provider in installed]


def short_name(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider").replace("Tensorrt", "TensorRT")


def shortfall(choice: str, used: str, best: str = "") -> str:
    """A warning if the provider in use is slower than its owner would expect, or nothing."""
    best = best or candidates(choice)[0]
    if used != best:
        return (
            f"runs on {short_name(used)}, as {short_name(best)} did not start or was wrong: check "
            "that the onnxruntime wheel fits the installed CUDA and TensorRT, and that this user "
            "may use the GPU"
        )
    if used == CPU and choice == "auto" and hardware.is_jetson():
        return "this Jetson runs on its CPU: install a GPU wheel of onnxruntime (--onnxruntime)"
    return ""


def trial(choice: str) -> str:
    """Run a tiny model, and return the provider that really ran it."""
    runner = Runner(_TRIAL_MODEL, 1, candidates(choice))
    if runner.run(np.array([[[[-1, 2]]]], np.float32)).ravel().tolist() != [-2, 4]:
        raise BadInput(f"onnxruntime computes wrong values on {short_name(runner.provider)}.")
    return runner.provider


@dataclass(frozen=True)
class Opener:
    threads: int = 0
    choice: str = "auto"
    _backbones: WeakValueDictionary[Path, Stage] = field(default_factory=WeakValueDictionary)

    def __post_init__(self) -> None:
        self._warn(candidates(self.choice)[0])

    def __call__(self, path: Path, shipment: pb.Shipment) -> Runner:
        providers = candidates(self.choice)
        graph = path.with_stem(shipment.backbone or path.stem)  # a head runs on the CPU
        if TENSORRT in providers and not suits_tensorrt(graph.read_bytes()):
            log.info("%s is quantised in a way that TensorRT would misread.", shipment.name)
            providers.remove(TENSORRT)
        *faster, last = providers
        for place, provider in enumerate(faster):
            try:
                if provider == TENSORRT:
                    runner = self._with_engine(path, shipment, providers[place + 1 :])
                else:
                    runner = _warmed(self._open(path, shipment, providers[place:]), shipment)
                self_check(runner, shipment)
            except (CoveyError, OSError) as error:
                log.warning("%s fails on %s: %s", shipment.name, short_name(provider), error)
                continue
            if runner.provider == provider:
                break
        else:
            runner = self._open(path, shipment, [last])
        self._warn(runner.provider, providers[0])
        return runner

    def _open(self, path: Path, shipment: pb.Shipment, providers: Sequence[Provider]) -> Runner:
        backbone: Path | Stage | None = None
        if shipment.backbone:
            backbone = path.with_stem(shipment.backbone)
            if list(providers) == [CPU]:  # heads on one backbone share it
                stage = self._backbones.get(backbone) or Stage(backbone, self.threads, providers)
                self._backbones[backbone] = stage
                backbone = stage
        return Runner(path, self.threads, providers, backbone=backbone)

    def _with_engine(self, path: Path, shipment: pb.Shipment, others: list[str]) -> Runner:
        """Engines are kept beside the cache, for as long as their file is in it."""
        engines = path.parent.with_name("engines")
        for kept in engines.glob("*"):
            if not path.with_stem(kept.name).exists():
                shutil.rmtree(kept, ignore_errors=True)
        folder = engines / (shipment.backbone or path.stem)
        options = {
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(folder),
            "trt_timing_cache_enable": True,  # makes the second build short
        }

        def build() -> Runner:
            folder.mkdir(parents=True, exist_ok=True)
            return _warmed(self._open(path, shipment, [(TENSORRT, options), *others]), shipment)

        if any(folder.glob("*.engine")):
            try:
                if (runner := build()).provider == TENSORRT:
                    return runner
            except BadInput as error:
                log.warning("%s", error)
            log.warning("The engine of %s is damaged, or of another TensorRT.", shipment.name)
        shutil.rmtree(folder, ignore_errors=True)
        log.info("Building a TensorRT engine for %s. This takes minutes, once.", shipment.name)
        return build()

    def _warn(self, used: str, best: str = "") -> None:
        warning = shortfall(self.choice, used, best)
        if warning:
            log.warning("Slower than it could be: %s.", warning)
        hardware.set_provider_warning(warning)


def _warmed(runner: Runner, shipment: pb.Shipment) -> Runner:
    """Run the largest batch and the smallest, so that nothing is built while serving.

    TensorRT widens its engine to each size that it meets. A stated range would do as well, but
    fails for a graph that is split between providers, and builds while the session opens, when
    the member in use cannot answer.
    """
    probe = protocol.from_tensor(shipment.probe)
    largest = max(len(probe), min(shipment.largest_batch, _LARGEST_CHUNK))
    for size in (largest, 1):
        runner.run(np.resize(probe, (size, *probe.shape[1:])), size)
    return runner
