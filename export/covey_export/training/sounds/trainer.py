"""From labelled sounds to a pool of multitask members, trained from scratch."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch

from covey_core.arrays import FEATURES, OWN_DISTANCE, Array
from covey_core.datasets.labelled import Inputs
from covey_core.datasets.pictures import Dataset
from covey_core.files import write_atomically
from covey_core.inputs.sound.kind import prepare
from covey_core.inputs.specs import SoundSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import Suggestion
from covey_core.pool.samples import Samples, take
from covey_core.pool.scoring import score_all
from covey_core.pool.transactions import new_pool
from covey_core.runner import Runner
from covey_export.named_sets import cache_folder
from covey_export.onnx import log_mel
from covey_export.onnx.from_torch import export
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.progress import progress_bar
from covey_export.training.sounds.fitting import Trained, fit, steps_for
from covey_export.training.sounds.held_out import hold_out
from covey_export.training.sounds.network import REBUILD_ERROR, Served
from covey_export.training.splits import describe
from covey_tasks import Classes

MEMBERS, EPOCHS = 4, 50
_WORK_FORMAT = 2


def train_pool(
    dataset: Dataset,
    out: Path,
    spec: SoundSpec,
    members: int | None,
    epochs: int | None,
    seed: int,
    say: Callable[[str], None],
) -> Pool:
    """A finished member is kept in the cache until the pool is written, so a run resumes."""
    members, epochs, classes = members or MEMBERS, epochs or EPOCHS, len(dataset.classes)
    log_mels, owners = log_mels_of(dataset.inputs, spec)
    held = hold_out(log_mels, owners, dataset.labels, seed)
    say(describe(dataset, held))
    trained_on = take(dataset.inputs, np.flatnonzero(~held))
    log_mels, labels = log_mels[~held[owners]], dataset.labels[owners[~held[owners]]]
    identity = hashlib.sha256(log_mels.tobytes() + labels.tobytes()).hexdigest()[:32]
    work = cache_folder() / f"sound-members-{_WORK_FORMAT}"
    work.mkdir(parents=True, exist_ok=True)
    paths = [work / f"{identity}-{classes}-{epochs}-{seed + i}.onnx" for i in range(members)]
    steps, done = steps_for(len(labels), epochs), sum(path.exists() for path in paths)
    with progress_bar("Training", members * steps, "step", done * steps) as bar:
        for index, path in enumerate(paths):
            if not path.exists():
                trained = fit(log_mels, labels, classes, epochs, seed + index, None, bar.update)
                write_atomically(path, member_file(trained, log_mels, labels, spec))
    validation = take(dataset.inputs, np.flatnonzero(held))
    with new_pool(out, Classes(dataset.classes)) as editor:
        editor.set_samples(Samples.split(validation, dataset.labels[held], seed, "sound"))
        # Members of like strength: so few held-out clips could only choose among them by chance.
        editor.suggest(Suggestion("soft-margin", min(members, MEMBERS)))
        for index, path in enumerate(paths):
            editor.add_member(
                f"crnn-{index:02}",
                path.read_bytes(),
                spec,
                origin=f"covey train: multitask, {epochs} epochs, seed {seed + index}",
                training_features=score_all(Runner(path), spec, trained_on)[FEATURES],
            )
    for path in paths:
        path.unlink(missing_ok=True)
    return Pool.open(out)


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
