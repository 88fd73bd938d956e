"""Comparing two pools on samples that only one of them has scores for."""

import pytest

from covey_core.pool import Pool
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback.comparison import compare
from tests.export.toys import covey_json
from tests.sounds import patch_model, tone, wav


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
