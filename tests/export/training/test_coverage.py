"""The promise of label sets, simulated through the trainers' own splits."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from covey_export.training.base import TrainingData
from covey_export.training.heads.fitting import out_of_fold_samples
from covey_export.training.pictures.mobilenets import alike_groups, hold_out
from covey_export.training.splits import split_by_group
from covey_selector.conformal import label_scores, quantile
from covey_tasks import Classes
from tests.selector.heads.fitting import fit_heads

WIDTH = 24


class World:
    """Classes of unequal frequency. A camera gives each scene as so many frames."""

    def __init__(self, classes, noise, seed):
        self.generator, self.noise = np.random.default_rng(seed), noise
        self.centres = self.generator.normal(size=(classes, WIDTH))
        self.shares = 1 / np.sqrt(np.arange(1, classes + 1))

    def draw(self, scenes, frames=1):
        labels = self.generator.choice(len(self.shares), scenes, p=self.shares / self.shares.sum())
        features = self.centres[labels] + self.generator.normal(0, self.noise, (scenes, WIDTH))
        features, labels = features.repeat(frames, axis=0), labels.repeat(frames)
        features = (features + self.generator.normal(0, 0.05, features.shape)).astype(np.float32)
        return TrainingData(Classes(tuple(map(str, range(len(self.shares))))), features, labels)


def covered(head, scores, labels, new):
    """By the threshold alone: a served set also holds the top class, which only adds."""
    threshold = quantile(label_scores(scores, labels), 0.9)
    return (label_scores(head.probabilities(new.inputs), new.labels) <= threshold).mean()


def heads_trial(world, data, grouped=True):
    features = {"a": data.inputs}
    samples = out_of_fold_samples(data, features.values(), 0)
    groups, rows = samples.groups if grouped else None, samples.calibration
    fitted = fit_heads(features, data.labels, len(data.task.names), groups, ~rows)["a"]
    return covered(fitted.head, fitted.out_of_fold[rows], data.labels[rows], world.draw(500))


@pytest.mark.parametrize(
    ("classes", "noise", "scenes", "frames"),
    [(4, 2.5, 120, 1), (200, 0.6, 300, 1), (4, 2.5, 60, 3)],
)
def test_heads_fitted_on_every_label_cover_what_they_promise(classes, noise, scenes, frames):
    worlds = [World(classes, noise, seed) for seed in range(6000 // (scenes * frames))]
    found = np.mean([heads_trial(world, world.draw(scenes, frames)) for world in worlds])
    assert 0.88 < found < 0.94


def test_frames_that_straddled_folds_would_break_the_promise():
    worlds = [World(4, 2.5, seed) for seed in range(3)]
    assert np.mean([heads_trial(w, w.draw(60, 3), grouped=False) for w in worlds]) < 0.6


def test_held_out_pictures_cover_200_classes_with_300_samples():
    found = []
    for seed in range(30):
        world = World(200, 0.6, seed)
        data = world.draw(300)
        out = hold_out(np.arange(300), seed)
        samples = split_by_group(data.inputs[out], data.labels[out], np.flatnonzero(out), seed)
        head = fit_heads({"a": data.inputs[~out]}, data.labels[~out], 200)["a"].head
        rows = samples.calibration
        scores = head.probabilities(samples.inputs[rows])
        found.append(covered(head, scores, samples.labels[rows], world.draw(300)))
    assert 0.88 < np.mean(found) < 0.95


def test_frames_of_one_scene_are_held_out_together():
    generator = np.random.default_rng(0)
    blocks = generator.integers(30, 220, (30, 5, 5, 3), np.uint8)
    scenes = np.stack([Image.fromarray(b).resize((96, 96), Image.BICUBIC) for b in blocks])
    shifted = np.concatenate([scenes[:, i : i + 94, :94] for i in range(3)])
    frames = np.clip(shifted + generator.normal(5, 4, shifted.shape), 0, 255).astype(np.uint8)
    data = TrainingData(Classes(("a", "b")), frames, np.arange(90) % 2)
    out = hold_out(alike_groups(data), 0).reshape(3, 30)
    assert out.sum() == 18 and (out == out[0]).all()
    assert alike_groups(replace(data, inputs=scenes, labels=data.labels[:30])).max() == 29
