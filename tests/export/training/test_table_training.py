from dataclasses import replace

import numpy as np
import pytest
import torch

from covey_core.inputs.specs import Column, TableSpec
from covey_core.runner import Runner
from covey_export.training import pipeline
from covey_export.training.base import TrainingData, TrainingOptions
from covey_export.training.tables.data import TableData
from covey_export.training.tables.fitting import TABLE_RECIPES, CapturedWidth, bootstrap
from covey_selector.intervals import coverage_and_width, median_vote
from covey_tasks import Classes, Interval

SPEC = TableSpec((Column("area"), Column("town", ("a", "b", "c")), Column("constant")))
NOISE = 10_000


def houses(count, seed):
    """Prices far from zero, which a category moves out of its order."""
    generator = np.random.default_rng(seed)
    area, town = generator.uniform(1000, 1200, count), generator.integers(3, size=count)
    prices = 1000 * area + np.array([0, 90_000, 10_000])[town] + generator.normal(0, NOISE, count)
    rows = np.stack([area, town, np.ones(count)], axis=1).astype(np.float32)
    return TableData(SPEC, Interval("price", float(prices.std())), rows, prices)


def train(data, folder, recipe="small", epochs=40, members=3):
    table = TrainingData(data.task, data.rows, data.labels, columns=data.spec)
    options = TrainingOptions(folder, members, recipe=recipe, epochs=epochs)
    return pipeline.train(pipeline.TRAINERS["table"], table, options, print)[0]


def run(pool, rows):
    return np.stack([Runner(pool.model_path(member)).run(rows) for member in pool.members])


@pytest.mark.parametrize(("recipe", "widest"), [("small", 1.2), ("paper", 2.2)])
def test_exported_members_cover_new_targets_in_their_units(tmp_path, recipe, widest):
    pool, new = train(houses(600, 0), tmp_path / "pool", recipe), houses(2000, 1)
    bounds = run(pool, new.rows)
    coverage, width = coverage_and_width(median_vote(bounds), new.labels)
    assert (np.diff(bounds) > 0).all()
    assert 0.9 < coverage < 0.99
    assert width < widest * 2 * 1.96 * NOISE


def test_bounds_stay_finite_and_in_order_far_from_the_training_rows(tmp_path):
    pool = train(houses(100, 0), tmp_path / "pool", epochs=5, members=2)
    bounds = run(pool, np.array([[1e30, 0, 1], [-1e30, 2, 1e30]], np.float32))
    assert np.isfinite(bounds).all()
    assert (np.diff(bounds) >= 0).all()


def test_classifiers_learn_from_numbers_and_categories(tmp_path):
    def classed(data):
        labels = ((data.rows[:, 0] > 1100) ^ (data.rows[:, 1] == 1)).astype(np.int64)
        return replace(data, task=Classes(("cheap", "dear"), "kind"), labels=labels)

    pool, new = train(classed(houses(400, 0)), tmp_path / "pool"), classed(houses(500, 1))
    assert (run(pool, new.rows).argmax(axis=2) == new.labels).mean() > 0.95


def test_the_order_of_columns_changes_no_score(tmp_path):
    data = houses(100, 0)
    turned = replace(data, spec=TableSpec(SPEC.columns[::-1]), rows=data.rows[:, ::-1].copy())
    first, second = (train(d, tmp_path / n, epochs=5) for d, n in ((data, "a"), (turned, "b")))
    assert np.array_equal(first.selection.outputs, second.selection.outputs)


def test_a_member_never_trains_on_the_rows_that_stop_it():
    trained, held = bootstrap(3, 200, np.random.default_rng(0))
    assert trained.shape == (200, 3)
    assert held.shape[1] > 0
    assert not (trained[:, :, None] == held[:, None, :]).any()


@pytest.mark.parametrize(("recipe", "escapes"), [("small", True), ("paper", False)])
def test_only_the_published_loss_is_stuck_when_nothing_is_captured(recipe, escapes):
    outputs = torch.tensor([[[5.0, -3.0]]], requires_grad=True)
    CapturedWidth(TABLE_RECIPES[recipe], 0.95).loss(outputs, torch.zeros(1, 1)).backward()
    assert (outputs.grad[0, 0, 0] > 1e-6) == escapes
