"""The rivals of covey's interval pools: LUBE, concrete dropout and MAPIE.

The two networks get covey's layer sizes, optimiser, steps and final stretch. Each trains on all
of a problem's training rows and stops on its selection rows. One network for each problem trains
in a single stack.
"""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from common import COVERAGE, outputs_of
from torch import Tensor, nn

from covey_core.arrays import Array
from covey_core.inputs.specs import Column, TableSpec
from covey_export.training.tables.data import Split, split_rows
from covey_export.training.tables.fitting import (
    TABLE_RECIPES,
    CapturedWidth,
    Draws,
    Schedule,
    fit,
    fit_members,
    start_wide,
)
from covey_export.training.tables.network import Bounds, Features, Stack, middle_and_reach
from covey_selector import conformal
from covey_selector.intervals import coverage_and_width
from covey_tasks import Interval

RECIPE = TABLE_RECIPES["small"]
_LUBE_PENALTY = 10.0
_DROPOUT_SAMPLES = 30
_TREES = ({"num_leaves": 6, "min_child_samples": 10}, {"num_leaves": 31, "min_child_samples": 20})


@dataclass(frozen=True)
class Problem:
    """One split of one data set. Methods give intervals for all its rows."""

    rows: Array
    targets: Array
    split: Split
    test: Array
    seed: int

    @classmethod
    def of(cls, rows: Array, targets: Array, test: Array, seed: int) -> "Problem":
        """Split what is not for testing as `covey train` would."""
        given = np.setdiff1d(np.arange(len(rows)), test)
        parts = split_rows(targets[given], Interval("target", 1.0), seed)
        split = Split(given[parts.training], given[parts.selection], given[parts.calibration])
        return cls(rows.astype(np.float32), targets, split, test, seed)

    @property
    def spec(self) -> TableSpec:
        return TableSpec(tuple(Column(f"x{i:03}") for i in range(self.rows.shape[1])))

    @property
    def task(self) -> Interval:
        return Interval("target", float(np.delete(self.targets, self.test).std()), COVERAGE)

    def members(self, count: int, recipe: str = "small") -> list[nn.Module]:
        rows, targets = self.rows[self.split.training], self.targets[self.split.training]
        chosen = TABLE_RECIPES[recipe]
        return list(
            fit_members(self.spec, self.task, rows, targets, count, recipe=chosen, seed=self.seed)
        )

    def pool(self, count: int, recipe: str = "small") -> Array:
        return outputs_of(self.members(count, recipe), self.rows)

    def corrected(self, intervals: Array) -> Array:
        held = self.split.calibration
        scores = conformal.interval_scores(intervals[held], self.targets[held])
        correction = conformal.quantile(scores, COVERAGE)
        assert correction is not None
        return conformal.corrected(intervals, correction)

    def measure(self, intervals: Array) -> tuple[float, float]:
        """Coverage on the test rows, and width in standard deviations of the target."""
        coverage, width = coverage_and_width(intervals[self.test], self.targets[self.test])
        return coverage, width / self.task.scale


class Lube(CapturedWidth):
    """Width times an exponential penalty on low coverage, as the MBPEP paper gives LUBE's cost.

    The original anneals. Here coverage is softened and the cost's logarithm is descended.
    """

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        middle, reach = middle_and_reach(outputs)
        width, error = reach.mean(dim=1), labels - middle
        s = self.recipe.softening / width.detach()[:, None]
        captured = torch.sigmoid(s * (reach - error)) * torch.sigmoid(s * (reach + error))
        shortfall = (self.coverage - captured.mean(dim=1)).relu()
        return width.log() + nn.functional.softplus(_LUBE_PENALTY * shortfall)


class ConcreteDropout(Stack):
    """A Gaussian's mean and log deviation, with learned dropout rates (Gal, Hron and Kendall).

    It is its own objective. Out of training, its outputs are the moments over sampled masks.
    """

    def __init__(self, members: int, sizes: tuple[int, ...], rows: int) -> None:
        super().__init__(members, sizes)
        self.logits = nn.Parameter(torch.full((members, len(sizes) - 1, 1, 1), math.log(1 / 9)))
        self.rows = rows

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            return self._sample(values)
        samples = torch.stack([self._sample(values) for _ in range(_DROPOUT_SAMPLES)])
        mean, deviation = middle_and_reach(samples)
        variance = mean.var(dim=0) + deviation.square().mean(dim=0)
        return torch.stack([mean.mean(dim=0), variance.log() / 2], dim=-1)

    def _sample(self, values: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                logit = self.logits[:, layer]
                noise = torch.rand(values.shape[1:]).logit(1e-6)
                keep = torch.sigmoid(-(logit + noise) / 0.1)
                values = values.relu() * keep / torch.sigmoid(-logit)
            values = torch.baddbmm(bias, values, weight)
        return values

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        mean, deviation = middle_and_reach(outputs)
        total = (((labels - mean) / deviation).square() + 2 * deviation.log()).mean(dim=1)
        for layer, weight in list(enumerate(self.weights))[1:]:
            p = self.logits[:, layer, 0, 0].sigmoid()
            negentropy = p * p.log() + (1 - p) * (1 - p).log()
            prior = 1e-4 * weight.square().sum(dim=(1, 2)) / (1 - p)
            total = total + (prior + 2 * weight.shape[1] * negentropy) / self.rows
        return total

    def check(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return CapturedWidth(RECIPE, COVERAGE).check(outputs, labels)


def networks(method: str, problems: Sequence[Problem]) -> list[Array]:
    """Each problem's intervals by `LUBE` or `concrete dropout`. The problems are of one size."""
    torch.manual_seed(0)
    inputs, labels, means = [], [], []
    for p in problems:
        features = Features(p.spec, p.rows[p.split.training], unit_range=False)
        means.append(float(p.targets[p.split.training].mean()))
        inputs.append(features(torch.from_numpy(p.rows)))
        labels.append(torch.from_numpy((p.targets - means[-1]) / p.task.scale).float())
    starts = np.arange(len(problems))[:, None] * len(problems[0].rows)
    trained = torch.from_numpy(starts + np.stack([p.split.training for p in problems]))
    held = torch.from_numpy(starts + np.stack([p.split.selection for p in problems]))
    draws = Draws(torch.cat(inputs), torch.cat(labels), trained, held)
    sizes, rows = (inputs[0].shape[1], *RECIPE.hidden, 2), trained.shape[1]
    lube, schedule = Lube(RECIPE, COVERAGE), Schedule.of(rows, problems[0].task)
    if method == "LUBE":
        network = Stack(len(problems), sizes)
        start_wide(network)
        fit(network, lube, draws, schedule, RECIPE)
    else:
        network = ConcreteDropout(len(problems), sizes, rows)
        fit(network, network, draws, schedule, RECIPE)
    with torch.no_grad():
        stretches = lube.stretch(network(draws.inputs[held]), draws.labels[held]).tolist()
        each = zip(problems, means, stretches, network(torch.stack(inputs)), strict=True)
        return [Bounds(mean, p.task.scale, s)(outputs).numpy() for p, mean, s, outputs in each]


def mapie(problem: Problem) -> Array:
    """MAPIE's conformalised quantile regression on boosted trees.

    Each quantile's tree size and number of trees are chosen on the selection rows.
    """
    import lightgbm
    from mapie.regression import ConformalizedQuantileRegressor

    logging.disable(logging.INFO)
    split, rows, targets = problem.split, problem.rows, problem.targets

    def boosted(alpha: float, size: dict[str, int], most: int = 1000) -> lightgbm.LGBMRegressor:
        model = lightgbm.LGBMRegressor(
            objective="quantile", alpha=alpha, n_estimators=most, n_jobs=1, verbose=-1, **size
        )
        return model.fit(
            rows[split.training],
            targets[split.training],
            eval_set=[(rows[split.selection], targets[split.selection])],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tails = [
            min(
                (boosted(alpha, size) for size in _TREES),
                key=lambda model: model.best_score_["valid_0"]["quantile"],
            )
            for alpha in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
        ]
        median = boosted(0.5, _TREES[0], 10)  # MAPIE wants one, but it has no part in the bounds
        regressor = ConformalizedQuantileRegressor([*tails, median], COVERAGE, prefit=True)
        regressor.conformalize(rows[split.calibration], targets[split.calibration])
        return regressor.predict_interval(rows, symmetric_correction=True)[1][:, :, 0]
