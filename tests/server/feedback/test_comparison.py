"""Comparing two pools on samples that only one of them has scores for."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback.comparison import compare
from covey_tasks import Classes
from tests.export.toys import covey_json
from tests.parts import onnx_bytes
from tests.sounds import patch_model, tone, wav

LABELS = np.random.default_rng(0).integers(0, 2, 400)


def compared(*pools):
    return compare(*(Ranking(first_policy(pool), pool, "") for pool in pools), [])


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """Train a pool on twelve clips a class, each of several windows."""
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    (net := tmp_path / "net.onnx").write_bytes(patch_model())

    def train(first, **classes):
        data, pool = tmp_path / f"data{first}", tmp_path / f"pool{first}"
        for name, hertz in classes.items():
            (data / name).mkdir(parents=True)
            for seed in range(first, first + 12):
                (data / name / f"{seed}.wav").write_bytes(wav(tone(hertz, 2, seed=seed)))
        covey_json("train", data, "--out", pool, "--backbone", net)
        return Pool.open(pool)

    return train


def test_each_pool_hears_the_others_sounds(notes):
    old = notes(1, hum=300, whistle=2500)
    found = compared(old, notes(101, hum=300, whistle=2500))
    assert (found["count"], found["old"], found["new"]) == (48, 1, 1)
    found = compared(old, notes(201, hum=2500, whistle=300))
    assert (found["old"], found["new"], found["changed"]) == (0.5, 0.5, 48)


def test_a_pool_is_the_same_as_itself_on_however_few_labels(notes):
    pool = notes(1, hum=300, whistle=2500)
    found = compared(pool, pool)
    assert (found["verdict"], found["count"], found["low"], found["high"]) == ("same", 24, 0, 0)


def memoriser(folder, fitted, held):
    """It knows the noisy labels of the rows that it was fitted on, and of no others."""
    answers = np.where(np.isin(np.arange(400), fitted), LABELS, 0)
    nodes = [
        helper.make_node("Constant", [], ["axes"], value_ints=[1]),
        helper.make_node("Squeeze", ["x", "axes"], ["flat"]),
        helper.make_node("Cast", ["flat"], ["row"], to=TensorProto.INT64),
        helper.make_node("Gather", ["table", "row"], ["probabilities"]),
    ]
    source = ("x", TensorProto.FLOAT, ["n", 1])
    model = onnx_bytes(nodes, source, ["probabilities"], table=np.eye(2)[answers])
    with new_pool(folder, Classes(("no", "yes"), "y")) as pool:
        pool.set_samples(Samples.split(np.array(held, np.float32)[:, None], LABELS[held]))
        pool.add_member("m", model, TableSpec((Column("row"),)))
    return Pool.open(folder)


@pytest.mark.parametrize("shared", [0, 40])
def test_a_pool_gains_nothing_from_having_been_fitted_on_the_old_ones_samples(tmp_path, shared):
    one = memoriser(tmp_path / "a", range(200, 400), range(200))
    other = memoriser(tmp_path / "b", range(shared, 200), [*range(shared), *range(200, 400)])
    for pair in ((one, other), (other, one)):
        found = compared(*pair)
        assert found["verdict"] == "cannot_tell"
        if shared:
            assert (found["count"], found["changed"]) == (shared, 0)
        else:
            assert "may have been fitted on 200 of them" in found["text"]


def test_a_loss_counts_even_where_the_new_pool_may_have_been_fitted(tmp_path):
    good = memoriser(tmp_path / "a", range(400), range(200))
    assert compared(good, memoriser(tmp_path / "b", [], range(200, 400)))["verdict"] == "worse"


def test_a_retraining_is_not_judged_on_labels_that_were_taken_back(tmp_path):
    old = memoriser(tmp_path / "a", range(400), range(200))
    new = memoriser(tmp_path / "b", range(100), range(100))
    rankings = [Ranking(first_policy(pool), pool, "") for pool in (old, new)]
    assert compare(*rankings, [])["verdict"] == "worse"
    found = compare(*rankings, [], retrained=True)
    assert (found["count"], found["changed"]) == (100, 0)
