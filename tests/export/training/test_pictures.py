"""`covey train` on pictures, with real networks on tiny data."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import onnx
import psutil
import pytest
import torch
from huggingface_hub import constants
from onnx.numpy_helper import to_array
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models import MobileNetV2

from covey_core.datasets.pictures import Dataset, load_dataset
from covey_core.errors import BadInput, Conflict, CoveyError
from covey_core.files import sha256_file
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.samples import stratified_mask
from covey_core.runner import Runner
from covey_export.onnx.from_torch import export
from covey_export.training import pipeline
from covey_export.training.base import TrainingOptions
from covey_export.training.heads import hub
from covey_export.training.labelled_files import with_classes
from covey_export.training.pictures import mobilenets, pretrained
from covey_export.training.pictures.fitting import Job, Learner, fit_member
from covey_export.training.pictures.mobilenets import hold_out, suits_fine_tuning
from covey_export.training.pictures.network import build_network
from covey_export.training.pictures.recipes import RECIPES
from covey_export.training.pictures.work_folder import work_folder
from tests.export.toys import COLOURS, answers, covey, covey_json, refusal, tinted, write_folder

LABELS = np.arange(30) % 3
DATASET = Dataset(tinted(LABELS, side=16), LABELS, tuple(COLOURS))


class Stopped(Exception):
    pass


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch):
    """Where the ImageNet weights belong, in the empty cache of a hub that is offline."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--{hub.MOBILENET.replace('/', '--')}"
    (folder := repository / "snapshots" / hub.PINS[hub.MOBILENET].revision).mkdir(parents=True)
    (folder / hub.CONFIG).write_text("{}")
    return folder / hub.SAFETENSORS


@pytest.fixture
def train_here(monkeypatch):
    """Train in this process, which spares each worker's import of torch. `stop_at` interrupts."""

    def use(stop_at=None):
        steps_seen = []

        def report(step):
            steps_seen.append(step)
            if len(steps_seen) == stop_at:
                raise Stopped

        def run_jobs(jobs, steps):
            for job in jobs:
                if not job.result.exists():
                    fit_member(job, "cpu", report)

        monkeypatch.setattr(mobilenets, "run_jobs", run_jobs)
        return steps_seen

    return use


def train_pool(dataset, out, plan, say):
    options = TrainingOptions(out, **plan)
    return pipeline.train(pipeline.TRAINERS["picture"], with_classes(dataset), options, say)[0]


def planned(members, recipe, epochs, **more):
    return {"members": members, "recipe": recipe, "epochs": epochs, **more}


def narrow_weights(path):
    torch.manual_seed(0)
    torch.save(MobileNetV2(width_mult=0.35).state_dict(), path)
    return path


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl-C to a process group")
def test_ctrl_c_leaves_no_pool_and_no_process_and_the_same_command_finishes(tmp_path):
    data = write_folder(tmp_path / "data", {"red": 20, "green": 10, "blue": 10}, side=16)
    (data / "red" / "broken.jpg").write_text("no picture")
    out, checkpoints = tmp_path / "pool", tmp_path / "pool.training"
    arguments = [
        "train",
        data,
        "--out",
        out,
        "--members",
        "1",
        "--epochs",
        "15",
        "--recipe",
        "small",
    ]
    command = [sys.executable, "-m", "covey", *arguments]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        while run.poll() is None and not (checkpoints / "m00.pt").exists():
            time.sleep(0.005)
        children = psutil.Process(run.pid).children()
        os.killpg(run.pid, signal.SIGINT)
        log = run.communicate()[1]
    assert run.returncode and "Traceback" not in log and "Estimated time" in log
    assert re.search(r"^red +20 +\d+ +\d+ +1$", log, re.MULTILINE) and "same command again" in log
    alive = psutil.wait_procs(children, timeout=1)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not out.exists()

    result = covey(*arguments, "--json")
    report = json.loads(result.stdout)
    assert "Resuming" in result.stderr and "broken.jpg" in report["skipped"][0]["path"]
    assert report["used"] == {"blue": 10, "green": 10, "red": 20}
    assert (report["samples"], report["members"][0]["accuracy"]) == (8, 1)
    assert "too few to trust" in report["warnings"][0]
    assert not checkpoints.exists()
    pool = Pool.open(out)
    assert answers(out, pool.samples().inputs) == pytest.approx(pool.both_splits().outputs[0])
    assert "already holds a pool" in refusal(*arguments)


def test_a_resumed_run_gives_the_files_of_an_unbroken_one(tmp_path, train_here):
    plan = planned(2, "small", epochs=2)
    train_here()
    unbroken = train_pool(DATASET, tmp_path / "a", plan, print)
    train_here(stop_at=11)  # in the second epoch of the second member
    with pytest.raises(Stopped):
        train_pool(DATASET, tmp_path / "b", plan, print)
    with pytest.raises(Conflict, match="other data or settings"):
        train_pool(DATASET, tmp_path / "b", plan | {"seed": 1}, print)
    steps = train_here()
    resumed = train_pool(DATASET, tmp_path / "b", plan, print)
    assert steps == [4, 5, 6]
    assert [m.sha256 for m in resumed.members] == [m.sha256 for m in unbroken.members]
    assert not np.array_equal(*resumed.selection.outputs)


def test_a_failure_while_writing_leaves_no_pool_and_loses_no_training(
    tmp_path, train_here, monkeypatch
):
    def full_disk(path, data):
        raise OSError(28, "No space left on device")

    plan, steps = planned(1, "small", epochs=1), train_here()
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("covey_core.pool.editor.write_atomically", full_disk)
        train_pool(DATASET, tmp_path / "out" / "pool", plan, print)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["pool.training"]
    train_pool(DATASET, tmp_path / "out" / "pool", plan, print).verify()
    assert steps == [1, 2, 3]


def test_the_checkpoint_folder_is_never_shared_or_taken_from_the_user(tmp_path):
    arguments = (DATASET.inputs, LABELS, "settings", print)
    with work_folder(tmp_path / "a", *arguments), pytest.raises(Conflict, match="Another command"):
        work_folder(tmp_path / "a", *arguments).__enter__()
    (tmp_path / "b.training").mkdir()
    (tmp_path / "b.training" / "notes.txt").write_text("mine")
    with pytest.raises(Conflict, match="in the way"):
        work_folder(tmp_path / "b", *arguments).__enter__()
    assert [path.name for path in (tmp_path / "b.training").iterdir()] == ["notes.txt"]


def test_a_picture_of_a_rare_class_is_held_out_as_often_as_any_other():
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    draws = np.array([hold_out(np.arange(len(labels)), seed) for seed in range(500)])
    assert set(draws.sum(axis=1)) == {25}
    assert draws[:, -3:].mean(axis=0) == pytest.approx(0.2, abs=0.05)
    with pytest.raises(BadInput, match="two classes"):
        with_classes(Dataset([], labels[:100], tuple("abcd")))


def test_an_older_coveys_run_resumes_on_its_own_split(tmp_path, train_here, monkeypatch):
    plan, stamp = planned(1, "small", epochs=2), tmp_path / "pool.training" / "run"
    train_here(stop_at=5)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(
            mobilenets, "hold_out", lambda *_: stratified_mask(LABELS, 0.2, 0, at_least=1)
        )
        train_pool(DATASET, tmp_path / "pool", plan, print)
    stamp.write_bytes(b"1" + stamp.read_bytes()[1:])
    steps, said = train_here(), []
    pool = train_pool(DATASET, tmp_path / "pool", plan, said.append)
    assert steps == [4, 5, 6] and "older covey" in said[0]
    assert np.bincount(pool.samples().labels).tolist() == [2, 2, 2]


def test_a_rare_class_weighs_as_much_as_a_common_one(tmp_path):
    labels, pictures = torch.tensor([0] * 9 + [1]), np.full((10, 16, 16, 1), 100, np.uint8)
    job = Job(tmp_path, "m", 0, RECIPES["small"], PictureSpec(16, 16, 1), 2, (0.5,), (0.5,))
    learner = Learner(job, labels, "cpu")
    for _ in range(30):
        learner.step(pictures, labels, 0.01)
    answer = learner.model(torch.from_numpy(pictures)).softmax(dim=1)[0]
    assert answer.tolist() == pytest.approx([0.5, 0.5], abs=0.15)


def test_the_paper_recipe_trains_torchvisions_full_network(tmp_path, train_here):
    network = build_network(RECIPES["paper"], PictureSpec(32, 32), 10)
    assert sum(p.numel() for p in network.parameters()) == 2_236_682
    assert network.features(torch.zeros(2, 3, 32, 32)).shape == (2, 1280, 4, 4)
    train_here()
    pool = train_pool(DATASET, tmp_path / "pool", planned(1, "paper", epochs=1), print)
    assert pool.members[0].size > 4 * 2_200_000
    assert pool.both_splits().outputs.shape == (1, 6, 3)
    assert pool.features(pool.members[0]).values.shape == (6, 1280)


def test_the_paper_recipe_divides_its_rate_by_five_at_epochs_60_120_and_160():
    rates = [RECIPES["paper"].rate_at(10 * epoch, 2000) for epoch in (0, 1, 59, 60, 120, 160)]
    assert rates == pytest.approx([0.01, 0.1, 0.1, 0.02, 0.004, 0.0008])


def test_an_export_that_differs_from_torch_is_refused():
    class DependsOnItsBatch(torch.nn.Module):
        def forward(self, x):
            return x + float(len(x))

    sample = np.ones((5, 2), np.float32)
    assert Runner(export(torch.nn.Softmax(dim=1), sample)).run(sample[:1]).tolist() == [[0.5, 0.5]]
    with pytest.raises(CoveyError, match="differs from torch"):
        export(DependsOnItsBatch(), sample)


def test_a_small_folder_of_photos_is_fine_tuned_and_resumes(
    tmp_path, weights, train_here, monkeypatch
):
    pin = hub.PINS[hub.MOBILENET]._replace(sha256=sha256_file(narrow_weights(weights)))
    monkeypatch.setitem(hub.PINS, hub.MOBILENET, pin)
    data = write_folder(tmp_path / "data", dict.fromkeys(COLOURS, 10), side=96)
    arguments = ["train", data, "--out", tmp_path / "pool", "--members", 1, "--epochs", 20]
    train_here(stop_at=8)
    with pytest.raises(Stopped):
        covey(*arguments)
    steps = train_here()
    report = covey_json(*arguments)
    assert (report["recipe"], steps[0]) == ("pretrained", 7)
    assert report["members"][0]["accuracy"] == 1
    assert Pool.open(tmp_path / "pool").members[0].input == PictureSpec(96, 96)


def test_without_the_weights_only_the_default_falls_back_to_scratch(tmp_path, weights, train_here):
    data = write_folder(tmp_path / "data", dict.fromkeys(COLOURS, 3), side=96)
    arguments = ["train", data, "--out", tmp_path / "pool", "--members", 1, "--epochs", 1]
    assert "--weights FILE" in refusal(*arguments, "--pretrained")
    assert "None of the backbones" in refusal(*arguments[:-2], "--pretrained")
    narrow_weights(weights)  # not the file that is pinned
    assert "hash" in refusal(*arguments, "--pretrained")
    assert "cannot be used" in refusal(*arguments, "--weights", data / "red" / "0.png")
    assert "only one kind" in refusal(*arguments, "--pretrained", "--recipe", "small")
    train_here()
    result = covey(*arguments, "--json")
    assert "Training from scratch instead" in result.stderr
    assert json.loads(result.stdout)["recipe"] == "small"


def test_tiny_pictures_and_arrays_are_not_fine_tuned_by_default(tmp_path):
    assert not suits_fine_tuning(
        load_dataset(str(write_folder(tmp_path / "d", {"red": 2}, 32))).inputs
    )
    assert not suits_fine_tuning(tinted(LABELS, side=128))


def test_fine_tuning_starts_from_the_given_weights_and_keeps_their_trunk(tmp_path, train_here):
    pictures, network = (
        tinted(LABELS, side=96),
        pretrained.load_start(narrow_weights(tmp_path / "start.pth")),
    )
    pretrained.fit_normalisation(network, pictures)
    torch.save(network.state_dict(), tmp_path / "start.pth")
    train_here()
    plan = planned(1, None, epochs=1, weights=tmp_path / "start.pth")
    pool = train_pool(replace(DATASET, inputs=pictures), tmp_path / "pool", plan, print)
    shipped = [to_array(t) for t in onnx.load(pool.model_path(pool.members[0])).graph.initializer]

    def change_in(block):
        weight = fuse_conv_bn_eval(*list(block)[:2]).weight.detach().numpy()
        found = next(tensor for tensor in shipped if tensor.shape == weight.shape)
        return 1 - np.corrcoef(found.ravel(), weight.ravel())[0, 1]

    assert change_in(network.features[0]) < 1e-9
    assert 1e-7 < change_in(network.features[pretrained.FROZEN_BLOCKS].conv[0]) < 0.1
