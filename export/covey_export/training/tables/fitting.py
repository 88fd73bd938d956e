"""Training table members on bootstrap samples, each stopped and widened on its out-of-bag rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from covey_core.arrays import Array
from covey_core.inputs.specs import TableSpec
from covey_export.training.tables.network import Bounds, Features, Stack, middle_and_reach
from covey_tasks import Classes, Interval, Task

PENALTY = 15.0
"""The weight of missing coverage against width."""

_AT_ONCE = 32
_CHECKS = 20
_MOST_HELD = 512
_WARM_UP = 30


@dataclass(frozen=True)
class TableRecipe:
    """`softening` is in 1 / the batch's mean half-width if `relative`, else in 1 / deviations."""

    name: str
    hidden: tuple[int, ...] = (64, 64)
    dropout: float = 0.0
    unit_range: bool = False
    rate: float = 0.01
    decay: float = 0.05
    softening: float = 8.0
    relative: bool = True
    centring: float = 4.0


TABLE_RECIPES = {
    "small": TableRecipe("small"),
    "paper": TableRecipe("paper", (100,), 0.2, True, 0.03, 0.0, 50.0, False, 0.0),
}


class Objective(Protocol):
    """Both take outputs (M×N×outputs) and labels (M×N), and give one value a member."""

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """What gradient descent lowers."""

    def check(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """What picks the moment to keep, on rows that the member has not trained on."""


class LogLoss:
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return -outputs.log_softmax(dim=2).gather(2, labels[..., None]).mean(dim=(1, 2))

    check = loss


@dataclass(frozen=True)
class CapturedWidth:
    """MBPEP's loss (Hu and others, arXiv 1902.09238), on standardised targets.

    A target far outside its interval gives that loss no gradient, so capturing nothing is a
    minimum. The recipe's `centring` adds a pull on the middle, which leaves no such trap.
    """

    recipe: TableRecipe
    coverage: float

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        middle, reach = middle_and_reach(outputs)
        error = labels - middle
        if self.recipe.relative:
            unit = reach.detach().mean(dim=1, keepdim=True)
            error, reach = error / unit, reach / unit
        s = self.recipe.softening
        captured = torch.sigmoid(s * (reach - error)) * torch.sigmoid(s * (reach + error))
        each = 2 * reach * captured + self.recipe.centring * error.square()
        return each.mean(dim=1) + PENALTY * (self.coverage - captured.mean(dim=1)).relu()

    def check(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Winkler's interval score, once the intervals are stretched to the coverage."""
        middle, reach = middle_and_reach(outputs)
        reach = reach * self.stretch(outputs, labels)[:, None]
        outside = ((labels - middle).abs() - reach).relu()
        return (reach + outside / (1 - self.coverage)).mean(dim=1)

    def stretch(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The factor on each member's widths that would cover the right share of these rows."""
        middle, reach = middle_and_reach(outputs)
        return ((labels - middle).abs() / reach).quantile(self.coverage, dim=1)


@dataclass(frozen=True)
class Draws:
    """Labelled rows, and as indices into them (M×n) those that each member trains and stops on."""

    inputs: Tensor
    labels: Tensor
    trained: Tensor
    held: Tensor


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int

    @classmethod
    def of(cls, rows: int, task: Task, epochs: int | None = None) -> "Schedule":
        batch = min(rows, 64 if rows < 2000 else 128)
        epoch = math.ceil(rows / batch)
        goal = _GOALS[task.kind]
        default = max(goal.fewest_steps, min(goal.usual_epochs * epoch, 3000), 5 * epoch)
        return cls(epochs * epoch if epochs else default, batch)


def fit_members(
    spec: TableSpec,
    task: Task,
    rows: Array,
    labels: Array,
    members: int,
    *,
    recipe: TableRecipe = TABLE_RECIPES["small"],
    epochs: int | None = None,
    seed: int = 0,
) -> Iterator[nn.Module]:
    """Members that take rows (float32, N×columns) and give probabilities or bounds."""
    features = Features(spec, rows, recipe.unit_range)
    sizes = (len(features.source), *recipe.hidden, *task.shape)
    schedule = Schedule.of(len(rows), task, epochs)
    generator = np.random.default_rng(seed)
    for start in range(0, members, _AT_ONCE):
        count = min(_AT_ONCE, members - start)
        trained, held = bootstrap(len(rows), count, generator)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(generator.integers(2**31)))
            stack = Stack(count, sizes, recipe.dropout)
            draws = Draws(torch.from_numpy(rows), torch.from_numpy(labels), trained, held)
            heads = _GOALS[task.kind].fit(
                task, nn.Sequential(features, stack), draws, schedule, recipe
            )
        for index, head in enumerate(heads):
            yield nn.Sequential(features, stack.member(index), head).eval()


def _fit_classes(
    task: Classes, network: nn.Sequential, draws: Draws, schedule: Schedule, recipe: TableRecipe
) -> list[nn.Module]:
    fit(network, LogLoss(), draws, schedule, recipe)
    return [nn.Softmax(dim=-1)] * len(draws.trained)


def _fit_intervals(
    task: Interval, network: nn.Sequential, draws: Draws, schedule: Schedule, recipe: TableRecipe
) -> list[nn.Module]:
    mean, objective = float(draws.labels.mean()), CapturedWidth(recipe, task.coverage)
    draws = replace(draws, labels=((draws.labels - mean) / task.scale).float())
    start_wide(cast(Stack, network[-1]))
    fit(network, objective, draws, schedule, recipe)
    with torch.no_grad():
        stretches = objective.stretch(network(draws.inputs[draws.held]), draws.labels[draws.held])
    return [Bounds(mean, task.scale, stretch) for stretch in stretches.tolist()]


class _Goal(NamedTuple):
    """How a kind of task is learnt. `fit` trains the members, and gives each one's last layer."""

    fit: Callable[..., list[nn.Module]]
    fewest_steps: int
    usual_epochs: int


_GOALS = {Classes.kind: _Goal(_fit_classes, 300, 25), Interval.kind: _Goal(_fit_intervals, 800, 40)}


def bootstrap(rows: int, members: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Each member's sample, drawn with replacement, and equally many rows that are not in it."""
    samples: list[Array] = []
    others = []
    while len(samples) < members:
        sample = generator.integers(rows, size=rows)
        if len(unseen := np.flatnonzero(np.bincount(sample, minlength=rows) == 0)):
            samples.append(sample)
            others.append(generator.permutation(unseen)[:_MOST_HELD])
    fewest = min(map(len, others))
    return torch.tensor(np.array(samples)), torch.tensor(np.array([o[:fewest] for o in others]))


def start_wide(stack: Stack) -> None:
    """Begin 2.7 deviations either side of the mean, where nearly every target is captured."""
    stack.biases[-1].data[..., 1] = 1.0


def fit(
    network: nn.Module, objective: Objective, draws: Draws, schedule: Schedule, recipe: TableRecipe
) -> None:
    """Train stacked members by AdamW, and leave each as it was at its best check.

    Every parameter's first axis is the member. The losses are summed and AdamW works value by
    value, so no member influences another.
    """
    parameters = list(network.parameters())
    optimizer = torch.optim.AdamW(
        parameters, betas=(0.9, 0.99), weight_decay=recipe.decay, fused=True
    )
    kept = [parameter.detach().clone() for parameter in parameters]
    best = torch.full((len(draws.trained),), math.inf)
    # A saturated sigmoid's gradients are denormal numbers, which some processors crawl through.
    torch.set_flush_denormal(True)
    network.train()
    for step in range(1, schedule.steps + 1):
        cosine = (1 + math.cos(math.pi * (step - 1) / schedule.steps)) / 2
        optimizer.param_groups[0]["lr"] = recipe.rate * min(1, step / _WARM_UP) * cosine
        batch = draws.trained[:, torch.randint(draws.trained.shape[1], (schedule.batch,))]
        optimizer.zero_grad()
        loss = objective.loss(network(draws.inputs[batch]), draws.labels[batch])
        torch.autograd.backward(loss.sum())
        optimizer.step()
        if (schedule.steps - step) % max(1, schedule.steps // _CHECKS) == 0:
            with torch.no_grad():
                outputs = network.eval()(draws.inputs[draws.held])
                value = objective.check(outputs, draws.labels[draws.held])
                better = value < best
                best[better] = value[better]
                for copy, parameter in zip(kept, parameters, strict=True):
                    copy[better] = parameter[better]
            network.train()
    torch.set_flush_denormal(False)
    for copy, parameter in zip(kept, parameters, strict=True):
        parameter.data = copy
    network.eval()
