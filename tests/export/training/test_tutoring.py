"""Unlabelled inputs in `covey train` and in retraining, and an untaught pool's first heads."""

import msgspec
import numpy as np
import pytest

from covey_core.errors import Conflict
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import POOL_FORMAT, Manifest
from covey_core.pool.scoring import score, score_all
from covey_core.retraining import DescribingOrder, HistoryLabel, RetrainingOrder
from covey_export.training import refitting
from covey_export.training.describing import describe_inputs
from covey_export.training.heads import features
from covey_export.training.heads.backbones import Source
from covey_export.training.pictures.trainer import PictureTrainer
from covey_export.training.retraining import retrain
from covey_tasks import Classes
from covey_tasks.voting import Options, Vote
from tests.export.backbones import convolution
from tests.export.toys import covey, covey_json, refusal
from tests.server.feedback.using import KNOWN, picture

FRAMES = [picture(colour, seed) for seed in range(100, 120) for colour in KNOWN]


@pytest.fixture
def train(tmp_path, monkeypatch):
    sources = [
        Source(name, str(convolution(tmp_path / f"{name}.onnx", ord(name)))) for name in "ab"
    ]
    monkeypatch.setattr(PictureTrainer, "default_backbones", sources)
    for colour in (*KNOWN, "../frames"):
        (tmp_path / "photos" / colour).mkdir(parents=True)
    for seed in range(12):
        (tmp_path / "photos" / KNOWN[seed % 3] / f"{seed}.png").write_bytes(
            picture(KNOWN[seed % 3], seed)
        )
    for number, data in enumerate(FRAMES[:30]):
        (tmp_path / "frames" / f"{number}.png").write_bytes(data)
    return [
        "train",
        tmp_path / "photos",
        "--out",
        tmp_path / "pool",
        "--unlabelled",
        tmp_path / "frames",
    ]


def retrained(pool, labels=(), unlabelled=()):
    labels = [HistoryLabel(picture(name, seed), name, False, str(seed)) for name, seed in labels]
    result = retrain(
        RetrainingOrder(str(pool.folder), pool.manifest_json, labels, list(unlabelled))
    )
    return Pool(pool.folder, result.manifest), result


def pupil_of(pool):
    return next(member for member in pool.members if member.name != pool.unlabelled().tutor)


def test_unlabelled_inputs_are_no_samples_and_outlast_the_tutor(tmp_path, train):
    report = covey_json(*train)
    assert [member["name"] for member in report["members"]] == ["a", "b"] and report[
        "samples"
    ] == 12
    pool = Pool.open(tmp_path / "pool")
    pupil, tutor = pupil_of(pool), pool.unlabelled().tutor
    assert len(pool.training().labels) == 12 and len(pool.unlabelled().keys) == 30

    covey_json("pool", "remove", pool.folder, tutor)
    alone, result = retrained(Pool.open(pool.folder), [("red", 50)], FRAMES[30:])
    assert f"{tutor} tutored the other heads, on 30" in result.notes[1]
    assert alone.members[0].size > 0.9 * pupil.size  # it still has a landmark for each of them
    assert not alone.unlabelled().tutor_features[-1].any()
    alone.verify()


def test_an_int8_copy_is_tutored_and_retrains(tmp_path, train):
    covey_json(*train)
    pupil = pupil_of(Pool.open(tmp_path / "pool"))
    covey_json("pool", "quantize", tmp_path / "pool", pupil.name)
    pool, _ = retrained(Pool.open(tmp_path / "pool"), [("red", 50)], FRAMES[30:])
    assert {name: len(x) for name, x in pool.unlabelled().features.items()} == dict.fromkeys(
        pool.names, 60
    )


def test_the_history_tutors_as_far_as_time_allows_and_leaves_when_deleted(
    tmp_path, train, monkeypatch
):
    covey_json(*train)
    monkeypatch.setattr(refitting, "_TUTORING_SECONDS", -1)
    monkeypatch.setattr(features, "cores", lambda: 2)
    pool, counts = Pool.open(tmp_path / "pool"), []
    for history in ([b"no picture", *FRAMES], FRAMES, FRAMES[:40], []):
        pool = retrained(pool, [("red", 50)], history)[0]
        counts.append(len(pool.unlabelled().keys))
    assert counts == [30 + 16, 60, 40, 30]
    assert retrained(pool, [("red", 50)])[0].version == pool.version


def test_it_says_when_unlabelled_inputs_are_of_no_use(tmp_path, train):
    assert "does not exist" in refusal(*train[:-1], tmp_path / "none")
    assert "--unlabelled does nothing for one member" in covey(*train, "--members", 1).stderr
    assert Pool.open(tmp_path / "pool").unlabelled() is None


def test_an_untaught_pool_gets_its_first_heads_from_the_history(tmp_path, train):
    spec = PictureSpec(16, 16)
    manifest = Manifest(POOL_FORMAT, Classes(("red", "blue")).record(), (), untaught_input=spec)
    untaught = Pool(tmp_path, msgspec.json.encode(manifest))
    with pytest.raises(Conflict, match="more examples of blue"):
        retrained(untaught, [("red", 0), ("red", 1), ("blue", 0)])
    labels = [(name, seed) for name in ("blue", "red") for seed in range(3)]
    pool, result = retrained(untaught, labels, [picture("red", 9), picture("blue", 9)])
    assert list(pool.task["names"]) == ["red", "blue"] and pool.names == ["a", "b"]
    assert "All 6 labels" in result.advice and pool.samples().names.tolist() == list("012012")
    for member in pool.members:
        found = score(pool.runner(member), member.input, [picture("red", 7), picture("blue", 7)])
        assert found.diagonal().min() > 0.7

    voting, member = Classes(("red", "blue")).voting, pool.members[0]
    frames = [picture((230, 90, 40), 7), picture("green", 7)]  # in other light, and another thing
    outputs = voting.reader(pool, 0)(score_all(pool.runner(member), member.input, frames))
    votes = [Vote(0, {name: values[row] for name, values in outputs.items()}) for row in (0, 1)]
    answers = [
        voting.combine([vote], voting.calibrate(pool, [0], 0.05), Options()) for vote in votes
    ]
    assert [answer["unfamiliar"] for answer in answers] == [False, True]
    assert answers[0]["novelty"] > 3

    described = describe_inputs(DescribingOrder(str(tmp_path), spec, [FRAMES[0], b"no picture"]))
    assert described.backbone == pool.members[0].backbone.sha256 and not described.features[1]
    assert np.linalg.norm(np.frombuffer(described.features[0], "f2")) == pytest.approx(1, abs=0.01)


def test_advice_names_a_class_that_has_no_label(tmp_path, train):
    task, spec = Classes(KNOWN).record(), PictureSpec(16, 16)
    untaught = Pool(
        tmp_path, msgspec.json.encode(Manifest(POOL_FORMAT, task, (), untaught_input=spec))
    )
    labels = [(name, seed) for name in ("red", "blue") for seed in range(2)]
    assert "no label of green" in retrained(untaught, labels)[1].advice


def test_advice_names_the_class_that_is_told_worst(tmp_path, train):
    covey_json(*train[:-2])
    advice = retrained(Pool.open(tmp_path / "pool"), [("yellow", 0)])[1].advice
    assert "The weakest class is yellow: 0 of its 1" in advice
