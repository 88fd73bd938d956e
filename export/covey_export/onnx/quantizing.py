"""Adding statically quantised int8 copies of a pool's members."""

import logging
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from covey_core.arrays import Array
from covey_core.errors import BadInput, NotFound
from covey_core.inputs.specs import PictureSpec
from covey_core.names import LONGEST_NAME
from covey_core.pool import Pool
from covey_core.pool.manifest import Member, member_file
from covey_core.pool.samples import take
from covey_core.pool.scoring import batch_for, cost_ms
from covey_core.pool.transactions import edit_pool
from covey_core.runner import CPU, Runner, onnxruntime  # type: ignore[attr-defined]
from covey_export.importing.feeds import METADATA_KEY
from covey_export.onnx.graphs import metadata_of, portable_bytes
from covey_tasks import task_of

_SUFFIX = "-int8"
_ORIGIN = "covey pool quantize"
_CALIBRATION_PICTURES = 200
_WEIGHTED = ["Conv", "Gemm", "MatMul"]
_BETWEEN = ["Add", "Clip", "Relu", "MaxPool", "AveragePool", "GlobalAveragePool", "Concat"]


@dataclass(frozen=True)
class Quantized:
    """A member and its copy, with their times for one picture, measured in alternation."""

    original: Member
    copy: Member
    original_ms: float
    copy_ms: float


def quantize_pool(
    folder: Path, names: Sequence[str], say: Callable[[str], None]
) -> list[Quantized]:
    """Add a copy of each named member, or of every one that has none. All are added, or none."""
    results = []
    with edit_pool(folder, task_of) as editor:
        pool = Pool.open(folder)
        members = _chosen(pool, names)
        samples = pool.samples()
        # The calibration split is kept for conformal quantiles, so ranges come from the other.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~samples.calibration))
        pictures = take(samples.inputs, rows[:_CALIBRATION_PICTURES])
        for member in members:
            say(f"Quantising {member.name}.")
            path, batch = (
                pool.checked(member_file(member.sha256)),
                batch_for(pictures, member.input),
            )
            data = _quantized(path, member.name, batch)
            runners = Runner(path, threads=1), Runner(data, threads=1)
            # Processors' int8 kernels differ by roundings, as the copy does from its original.
            noise = float(np.abs(runners[0].run(batch, 1) - runners[1].run(batch, 1)).max())
            copy = editor.add_member(
                _copy_name(member.name),
                data,
                member.input,
                origin=f"{_ORIGIN}: {member.name}",
                tolerance=round(min(max(noise, 0.05), 0.25), 3),
            )
            times = zip(*([cost_ms(r, batch) for r in runners] for _ in range(5)), strict=True)
            results.append(Quantized(member, copy, *map(statistics.median, times)))
    return results


def _chosen(pool: Pool, names: Sequence[str]) -> list[Member]:
    if not isinstance(pool.members[0].input, PictureSpec):
        raise BadInput("Only members for pictures can be quantised; this pool is for tables.")
    if unknown := [name for name in names if name not in pool.names]:
        raise NotFound(f"The pool has no member {unknown[0]!r}. `covey pool show` lists them.")
    wanted = [member for member in pool.members if member.name in (names or pool.names)]
    left = [
        member
        for member in wanted
        if not member.origin.startswith(_ORIGIN) and _copy_name(member.name) not in pool.names
    ]
    if not left:
        raise BadInput("There is nothing to quantise: each member is an int8 copy or has one.")
    return left


def _copy_name(name: str) -> str:
    return name[: LONGEST_NAME - len(_SUFFIX)] + _SUFFIX


class _Pictures:
    """onnxruntime's calibration reader."""

    def __init__(self, input_name: str, batch: Array) -> None:
        self._feeds = ({input_name: batch[i : i + 8]} for i in range(0, len(batch), 8))

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _quantized(path: Path, name: str, batch: Array) -> bytes:
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        folded, result = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        # Folding first turns batch normalisation and shared weights into plain convolutions.
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        session = onnxruntime.InferenceSession(str(path), options, [CPU])
        graph = onnx.load(folded).graph
        types = {tensor.data_type for tensor in graph.initializer}
        weighted = any(node.op_type in _WEIGHTED for node in graph.node)
        if not weighted or types & {onnx.TensorProto.INT8, onnx.TensorProto.FLOAT16}:
            raise BadInput(
                f"{name} cannot be quantised: it is int8 or float16 already, or has no layers "
                "outside a loop. Name the other members."
            )
        logging.disable(logging.WARNING)  # it advises the folding that has just been done
        try:
            quantization.quantize_static(
                folded,
                result,
                _Pictures(session.get_inputs()[0].name, batch),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=_WEIGHTED + _BETWEEN,
                per_channel=True,
                # With 7-bit weights, x86 processors without VNNI cannot overflow.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                nodes_to_exclude=_after_the_logits(graph),
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
            )
        except Exception as error:  # the quantiser raises many kinds of error on foreign graphs
            raise BadInput(f"{name} cannot be quantised: {error}", "bad_model") from error
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(result)
    metadata = {k: v for k, v in metadata_of(model).items() if k != METADATA_KEY}
    return portable_bytes(model, metadata | {"covey.member": _copy_name(name)})


def _after_the_logits(graph: onnx.GraphProto) -> list[str]:
    """The nodes from the last softmax or sigmoid on: probabilities must stay exact."""
    ends = [i for i, node in enumerate(graph.node) if node.op_type in ("Softmax", "Sigmoid")]
    return [node.name for node in graph.node[ends[-1] :] if node.name] if ends else []
