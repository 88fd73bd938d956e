"""Fitting multitask members for sounds, from scratch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx
import torch

from covey_core.arrays import FEATURES, OWN_DISTANCE, Array
from covey_core.datasets.labelled import Inputs
from covey_core.files import write_atomically
from covey_core.inputs.sound.kind import prepare
from covey_core.inputs.specs import SoundSpec
from covey_core.pool.manifest import Suggestion
from covey_core.pool.samples import Samples, take
from covey_core.pool.scoring import score_all
from covey_core.runner import Runner
from covey_export.named_sets import cache_folder
from covey_export.onnx import log_mel
from covey_export.onnx.from_torch import export
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.base import Fit, NewMember, Say, TrainingData, TrainingOptions
from covey_export.training.labelled_files import describe
from covey_export.training.progress import progress_bar
from covey_export.training.sounds.fitting import Trained, fit, steps_for
from covey_export.training.sounds.held_out import hold_out
from covey_export.training.sounds.network import REBUILD_ERROR, Served

MEMBERS, EPOCHS = 4, 50
_WORK_FORMAT = 2


@contextmanager
def fit_multitask(
    data: TrainingData, spec: SoundSpec, options: TrainingOptions, say: Say
) -> Iterator[Fit]:
    """A finished member is kept in the cache until the pool is written, so a run resumes."""
    count, epochs, classes = options.members or MEMBERS, options.epochs or EPOCHS, len(data.used)
    log_mels, owners = log_mels_of(data.inputs, spec)
    held = hold_out(log_mels, owners, data.labels, options.seed)
    say(describe(data, held))
    trained_on = take(data.inputs, np.flatnonzero(~held))
    log_mels, labels = log_mels[~held[owners]], data.labels[owners[~held[owners]]]
    identity = hashlib.sha256(log_mels.tobytes() + labels.tobytes()).hexdigest()[:32]
    work = cache_folder() / f"sound-members-{_WORK_FORMAT}"
    work.mkdir(parents=True, exist_ok=True)
    seeds = range(options.seed, options.seed + count)
    paths = {seed: work / f"{identity}-{classes}-{epochs}-{seed}.onnx" for seed in seeds}
    steps = steps_for(len(labels), epochs)
    done = sum(path.exists() for path in paths.values())
    members = []
    with progress_bar("Training", count * steps, "step", done * steps) as bar:
        for index, (seed, path) in enumerate(paths.items()):
            if not path.exists():
                trained = fit(log_mels, labels, classes, epochs, seed, None, bar.update)
                write_atomically(path, member_file(trained, log_mels, labels, spec))
            origin = f"covey train: multitask, {epochs} epochs, seed {seed}"
            features = score_all(Runner(path), spec, trained_on)[FEATURES]
            model, name = path.read_bytes(), f"crnn-{index:02}"
            members.append(NewMember(name, model, spec, origin, training_features=features))
    validation = take(data.inputs, np.flatnonzero(held))
    samples = Samples.split(validation, data.labels[held], options.seed, "sound")
    samples = replace(samples, names=data.names_of(held))
    # Members of like strength: so few held-out clips could only choose among them by chance.
    yield Fit("multitask", samples, members, Suggestion("soft-margin", min(count, MEMBERS)))
    for path in paths.values():
        path.unlink(missing_ok=True)


def log_mels_of(inputs: Inputs, spec: SoundSpec) -> tuple[Array, Array]:
    """The features of every window of these sounds, and the sound that each is from."""
    runner = Runner(portable_bytes(log_mel.alone(log_mel.OWN, spec.samples)))
    parts = [runner.run(prepare(data, [spec])[0].batch) for data in inputs]
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def member_file(trained: Trained, log_mels: Array, labels: Array, spec: SoundSpec) -> bytes:
    """One ONNX file, from a waveform to all of the member's outputs."""
    served = Served(trained.network, torch.from_numpy(log_mels), torch.from_numpy(labels))
    outputs = ("probabilities", FEATURES, REBUILD_ERROR, OWN_DISTANCE)
    model = onnx.load_from_string(export(served, log_mels[:4], *outputs))
    weights = "rebuilding {:.3f}, naming {:.3f}".format(*trained.weights)
    model = log_mel.with_front_end(model, log_mel.OWN, spec.samples)
    return portable_bytes(model, {"covey.loss_weights": weights})
