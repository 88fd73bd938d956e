"""From labelled pictures to a pool: split, train every member, export, score, write."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.datasets.pictures import Dataset
from covey_core.files import sha256_file
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.samples import stratified_mask, take
from covey_core.pool.scoring import batch_for
from covey_core.pool.transactions import new_pool, require_free
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.pictures import pretrained
from covey_export.training.pictures.estimate import estimate_seconds, one_thread, spoken
from covey_export.training.pictures.fitting import FEATURES, START, Job, save_tensors
from covey_export.training.pictures.recipes import FINE_TUNING, Recipe
from covey_export.training.pictures.work_folder import is_older_run, work_folder
from covey_export.training.pictures.workers import best_device, run_jobs, workers_for
from covey_export.training.progress import cores, progress_bar
from covey_export.training.splits import describe, require_enough, split_by_group
from covey_selector.heads.groups import near_duplicates, random_groups
from covey_tasks import Classes

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION = 4500
_MOST_PHOTOS = 5000
_THUMBNAIL = PictureSpec(12, 12)
_NEAR_IN_PIXELS = 0.03  # unlike things look more alike in thumbnails than in features

Say = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    """With `weights`, a MobileNetV2 state dict, members are fine-tuned from it."""

    members: int
    recipe: Recipe
    epochs: int | None = None
    seed: int = 0
    weights: Path | None = None


def train_pool(dataset: Dataset, out: Path, plan: Plan, say: Say) -> Pool:
    """Train, or go on with an interrupted run of the same data and settings."""
    require_free(out)
    start = pretrained.load_start(plan.weights) if plan.weights else None
    groups = alike_groups(dataset)
    held_out = hold_out(dataset, plan.seed, groups)
    if is_older_run(out):
        say("Warning: an older covey split this run by class, so rare classes may lack coverage.")
        held_out = stratified_mask(dataset.labels, _share(dataset), plan.seed, at_least=1)
    say(describe(dataset, held_out))
    if unseen := sorted(set(dataset.labels.tolist()) - set(dataset.labels[~held_out].tolist())):
        say(
            f"Warning: the split left no training picture of {len(unseen)} rare classes, such as "
            f"{dataset.classes[unseen[0]]}. Add pictures, or train heads, which use every label."
        )
    spec = input_spec(dataset.inputs, plan.recipe, colour=start is not None)
    pictures = batch_for(dataset.inputs, spec)[~held_out]
    labels = dataset.labels[~held_out]
    recipe = plan.recipe.fitted(len(labels), plan.epochs)
    say(f"Recipe {recipe.name}: {spec.height}×{spec.width} px, {recipe.epochs} epochs a member.")

    sample = pictures[:: max(1, pictures.size // 6_000_000)] / 255
    mean = tuple(sample.mean(axis=(0, 1, 2)).tolist())
    std = tuple(np.maximum(sample.std(axis=(0, 1, 2)), 0.01).tolist())
    shared = (recipe, spec, len(dataset.classes), mean, std, start is not None)
    settings = repr((shared, plan.seed, plan.weights and sha256_file(plan.weights)))
    steps = recipe.epochs * (len(labels) // recipe.batch)
    with work_folder(out, pictures, labels, settings, say) as folder, one_thread():
        jobs = [Job(folder, f"m{i:02}", plan.seed + i, *shared) for i in range(plan.members)]
        say(f"Estimated time: {spoken(estimate_seconds(jobs, steps, pictures, labels, start))}.")
        if start is not None and not (folder / FEATURES).exists():
            _prepare_fine_tuning(start, pictures, folder, plan.seed, say)
        run_jobs(jobs, steps)

        say("Scoring the exported files on the validation pictures.")
        rows = np.flatnonzero(held_out)
        samples = split_by_group(
            take(dataset.inputs, rows), dataset.labels[rows], groups[rows], plan.seed
        )
        with new_pool(out, Classes(dataset.classes)) as editor:
            editor.set_samples(samples)
            for job in jobs:
                metadata = {"covey.member": job.name, "classes": json.dumps(dataset.classes)}
                model = portable_bytes(onnx.load(job.result), metadata)
                how = f"recipe {recipe.name}, {recipe.epochs} epochs, seed {job.seed}"
                editor.add_member(job.name, model, spec, origin=f"covey train: {how}")
    return Pool.open(out)


def suits_fine_tuning(dataset: Dataset) -> bool:
    """Whether this is a small folder of photos, too few to train a network from nothing."""
    if isinstance(dataset.inputs, np.ndarray) or len(dataset.labels) > _MOST_PHOTOS:
        return False
    return min(_usual_size(dataset.inputs)) >= FINE_TUNING.smallest_side


def alike_groups(dataset: Dataset) -> Array:
    """Near duplicates, going by thumbnails: no network has been trained yet to give features."""
    small = batch_for(dataset.inputs, _THUMBNAIL).reshape(len(dataset.labels), -1)
    centred = small - small.mean(axis=1, keepdims=True, dtype=np.float32)
    return near_duplicates(centred, dataset.labels, _NEAR_IN_PIXELS)


def hold_out(dataset: Dataset, seed: int, groups: Array | None = None) -> Array:
    """Mark the validation pictures. They are drawn without regard to class, as new inputs are."""
    require_enough(dataset)
    count = len(dataset.labels)
    groups = np.arange(count) if groups is None else groups
    return random_groups(groups, max(2, round(_share(dataset) * count)), seed)


def _share(dataset: Dataset) -> float:
    return min(_VALIDATION_SHARE, _MOST_VALIDATION / len(dataset.labels))


def input_spec(inputs: Inputs, recipe: Recipe, colour: bool = False) -> PictureSpec:
    """The pictures' usual size, brought within what the recipe takes; grey if all are grey."""
    if isinstance(inputs, np.ndarray):
        colour = colour or inputs.shape[3:] == (3,)
    else:
        colour = colour or any(decode(open_picture(data)).mode != "L" for data in inputs)
    height, width = np.clip(_usual_size(inputs), recipe.smallest_side, recipe.largest_side).tolist()
    return PictureSpec(height, width, 3 if colour else 1)


def _usual_size(inputs: Inputs) -> tuple[int, int]:
    if isinstance(inputs, np.ndarray):
        return inputs.shape[1], inputs.shape[2]
    some = inputs[:: max(1, len(inputs) // 50)]
    width, height = np.median([decode(open_picture(data)).size for data in some], axis=0)
    return int(height), int(width)


def _prepare_fine_tuning(start: Any, pictures: Array, folder: Path, seed: int, say: Say) -> None:
    if pretrained.is_untrained(start):
        say("Warning: the starting weights have never been trained, so expect weak members.")
        pretrained.fit_normalisation(start, pictures)
    save_tensors(folder / START, start.state_dict())
    with progress_bar("Extracting features", len(pictures), "picture") as bar:
        path, threads = folder / FEATURES, workers_for(cores())
        pretrained.cache_features(start, pictures, path, seed, best_device(), threads, bar.update)
