"""The members of a table pool: small perceptrons, held as stacked weights so they train at once."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.inputs.specs import TableSpec

# These keep the outputs finite for any finite row, however far from the training rows.
_FARTHEST_FEATURE = 100.0
_LOG_WIDTHS = (-9.0, 4.0)


class Features(nn.Module):
    """Rows (…×columns) as a network's inputs: numbers scaled, categories one-hot.

    Features are in order of column name, so the order of a file's columns changes nothing.
    """

    source: Tensor
    code: Tensor
    shift: Tensor
    gain: Tensor

    def __init__(self, spec: TableSpec, rows: Array, unit_range: bool) -> None:
        super().__init__()
        source: list[int] = []
        code: list[int] = []
        for index, column in sorted(enumerate(spec.columns), key=lambda c: loose(c[1].name)):
            codes = [-1] if column.categories is None else range(len(column.categories))
            source += [index] * len(codes)
            code += codes
        values = rows.astype(np.float64)
        shift = values.min(axis=0) if unit_range else values.mean(axis=0)
        spread = np.ptp(values, axis=0) if unit_range else values.std(axis=0)
        # A column that never varies says nothing, whatever it holds later.
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)
        self.register_buffer("source", torch.tensor(source))
        for name, array in (("code", code), ("shift", shift[source]), ("gain", gain[source])):
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        values = rows.index_select(-1, self.source)
        scaled = ((values - self.shift) * self.gain).clamp(-_FARTHEST_FEATURE, _FARTHEST_FEATURE)
        return torch.where(self.code < 0, scaled, (values == self.code).float())


class Stack(nn.Module):
    """M perceptrons side by side: M×N×features in, M×N×outputs out."""

    def __init__(self, members: int, sizes: tuple[int, ...], dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise(sizes):
            reach = 1 / math.sqrt(inputs)
            self.weights.append(torch.empty(members, inputs, outputs).uniform_(-reach, reach))
            self.biases.append(torch.empty(members, 1, outputs).uniform_(-reach, reach))

    def forward(self, values: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                values = values.relu_()
                if self.training and self.dropout:
                    # One mask for all members costs far less, and their units are unrelated.
                    keep = torch.rand(values.shape[1:]) >= self.dropout
                    values = values * (keep / (1 - self.dropout))
            values = torch.baddbmm(bias, values, weight)
        return values

    def member(self, index: int) -> nn.Sequential:
        layers: list[nn.Module] = []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            linear = nn.Linear(*weight.shape[1:])
            linear.load_state_dict({"weight": weight[index].T, "bias": bias[index, 0]})
            layers += [linear, nn.ReLU()]
        return nn.Sequential(*layers[:-1])


def middle_and_reach(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """An interval's middle and half its width, which is positive: the bounds cannot cross."""
    middle, log_reach = outputs.unbind(-1)
    return middle, log_reach.clamp(*_LOG_WIDTHS).exp()


class Bounds(nn.Module):
    """A network's two outputs as a lower and an upper bound in the target's units."""

    def __init__(self, mean: float, scale: float, stretch: float) -> None:
        super().__init__()
        self.mean, self.scale, self.stretch = mean, scale, stretch

    def forward(self, outputs: Tensor) -> Tensor:
        middle, reach = middle_and_reach(outputs)
        reach = reach * self.stretch
        return torch.stack([middle - reach, middle + reach], dim=-1) * self.scale + self.mean
