"""Running one member in onnxruntime: a file alone, or a backbone and then its head."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.errors import BadInput

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

CPU = "CPUExecutionProvider"
ONE_AT_A_TIME = "covey.one_at_a_time"
"""In a file's metadata: its outputs would depend on the rest of a batch."""

# By default, idle threads spin and keep a small device's cores busy.
_SETTINGS = {"session.intra_op.allow_spinning": "0"}

Provider = str | tuple[str, dict[str, Any]]


def share_working_memory() -> None:
    """From now on, this process's members work in one arena, and not each in its own.

    That suits members that run in turn. The arena keeps its size when a member is unloaded.
    """
    place = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    grows_as_asked = onnxruntime.OrtArenaCfg(0, 1, -1, -1)  # the others are the defaults
    onnxruntime.create_and_register_allocator(place, grows_as_asked)
    _SETTINGS["session.use_env_allocators"] = "1"
    _SETTINGS["session.use_device_allocator_for_initializers"] = "1"  # so that weights are freed


class Runner:
    """A member has one input with a free batch size, and float32 outputs, N×…"""

    def __init__(
        self,
        model: Path | bytes,
        threads: int = 0,
        providers: Sequence[Provider] = (CPU,),
        *,
        backbone: "Path | bytes | Stage | None" = None,
    ) -> None:
        if backbone is None:
            self._stages = [Stage(model, threads, providers)]
        else:
            if not isinstance(backbone, Stage):
                backbone = Stage(backbone, threads, providers)
            # A head is too small to gain from threads or a GPU.
            self._stages = [backbone, Stage(model, 1, (CPU,))]
        self.one_at_a_time = any(stage.one_at_a_time for stage in self._stages)

    @property
    def provider(self) -> str:
        """The provider really in use: onnxruntime falls back to the CPU in silence."""
        return str(self._stages[0].session.get_providers()[0])

    def run(self, batch: Array, chunk: int = 32) -> Array:
        """The first output, which is the one that votes."""
        return self.outputs(batch, chunk)[MAIN]

    def outputs(self, batch: Array, chunk: int = 32) -> Outputs:
        """The first output as `MAIN`, and the others under their names in the graph."""
        return self._through(self._stages, batch, chunk)

    def features(self, batch: Array, chunk: int = 32) -> Array:
        """What a head's backbone gives, which any head on it can take."""
        return self._through(self._stages[:1], batch, chunk)[MAIN]

    def head_outputs(self, features: Array) -> Outputs:
        return self._through(self._stages[1:], features, len(features))

    def _through(self, stages: Sequence["Stage"], batch: Array, chunk: int) -> Outputs:
        chunk = 1 if self.one_at_a_time else chunk
        if len(batch) > chunk:
            starts = range(0, len(batch), chunk)
            parts = [self._through(stages, batch[i : i + chunk], chunk) for i in starts]
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        values = [batch]
        try:
            for stage in stages:
                values = stage.session.run(stage.outputs, {stage.input: values[0]})
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise BadInput(f"The model failed to run: {error}", "bad_model") from error
        return dict(zip(stages[-1].names, values, strict=True))


class Stage:
    """One ONNX file in onnxruntime. Any number of threads may run it at once."""

    def __init__(self, model: Path | bytes, threads: int, providers: Sequence[Provider]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        for name, value in _SETTINGS.items():
            options.add_session_config_entry(name, value)
        try:
            self.session = onnxruntime.InferenceSession(
                model if isinstance(model, bytes) else str(model), options, list(providers)
            )
        except Exception as error:  # as above
            raise BadInput(f"onnxruntime cannot load the model: {error}", "bad_model") from error
        self.input = self.session.get_inputs()[0].name
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.names = [MAIN, *self.outputs[1:]]
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.one_at_a_time = metadata.get(ONE_AT_A_TIME) == "1"
