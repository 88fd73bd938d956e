"""Fitting MobileNetV2s, from scratch or from given weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.errors import Unavailable
from covey_core.files import sha256_file
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.inputs.specs import PictureSpec
from covey_core.machine import cores
from covey_core.pool.samples import Samples, stratified_mask, take
from covey_core.pool.scoring import batch_for
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.base import Fit, NewMember, Say, TrainingData, TrainingOptions
from covey_export.training.labelled_files import describe
from covey_export.training.pictures import pretrained
from covey_export.training.pictures.estimate import estimate_seconds, one_thread, spoken
from covey_export.training.pictures.fitting import FEATURES, START, Job, save_tensors
from covey_export.training.pictures.recipes import FINE_TUNING, RECIPES, Recipe
from covey_export.training.pictures.tuned_heads import with_head
from covey_export.training.pictures.work_folder import is_older_run, work_folder
from covey_export.training.pictures.workers import best_device, run_jobs, workers_for
from covey_export.training.progress import progress_bar
from covey_export.training.splits import split_by_group
from covey_selector.heads.groups import near_duplicates, random_groups

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION = 4500
_MOST_PHOTOS = 5000
_THUMBNAIL = PictureSpec(12, 12)
_NEAR_IN_PIXELS = 0.03  # unlike things look more alike in thumbnails than in features


@contextmanager
def fit_mobilenets(data: TrainingData, options: TrainingOptions, say: Say) -> Iterator[Fit]:
    seed, weights = options.seed, _starting_weights(data, options, say)
    start = pretrained.load_start(weights) if weights else None
    if start is not None and len(data.labels) <= _MOST_PHOTOS:
        say("On a few hundred photos, --pretrained alone is quicker than tuning, and no weaker.")
    groups = alike_groups(data)
    held_out = _split(data, groups, options, say)
    recipe = FINE_TUNING if weights else RECIPES[options.recipe or "small"]
    spec = input_spec(data.inputs, recipe, colour=start is not None)
    pictures = batch_for(data.inputs, spec)[~held_out]
    labels = data.labels[~held_out]
    recipe = recipe.fitted(len(labels), options.epochs)
    say(f"Recipe {recipe.name}: {spec.height}×{spec.width} px, {recipe.epochs} epochs a member.")

    sample = pictures[:: max(1, pictures.size // 6_000_000)] / 255
    mean = tuple(sample.mean(axis=(0, 1, 2)).tolist())
    std = tuple(np.maximum(sample.std(axis=(0, 1, 2)), 0.01).tolist())
    shared = (recipe, spec, len(data.used), mean, std, start is not None)
    settings = repr((shared, seed, weights and sha256_file(weights)))
    steps = recipe.epochs * (len(labels) // recipe.batch)
    with work_folder(options.out, pictures, labels, settings, say) as folder, one_thread():
        jobs = [Job(folder, f"m{i:02}", seed + i, *shared) for i in range(options.members or 8)]
        say(f"Estimated time: {spoken(estimate_seconds(jobs, steps, pictures, labels, start))}.")
        if start is not None and not (folder / FEATURES).exists():
            _prepare_fine_tuning(start, pictures, folder, seed, say)
        run_jobs(jobs, steps)

        say("Scoring the exported files on the validation pictures.")
        rows = np.flatnonzero(held_out)
        samples = split_by_group(take(data.inputs, rows), data.labels[rows], groups[rows], seed)
        samples = replace(samples, names=data.names_of(rows))
        members = (_member(job, data, np.flatnonzero(~held_out), samples) for job in jobs)
        yield Fit(recipe.name, samples, members)


def _member(job: Job, data: TrainingData, training: Array, held: Samples) -> NewMember:
    model = onnx.load(job.result)
    if job.fine_tuning:
        model = with_head(model, job.spec, data, training, held)
    metadata = {"covey.member": job.name, "classes": json.dumps(list(data.used))}
    origin = f"covey train: recipe {job.recipe.name}, {job.recipe.epochs} epochs, seed {job.seed}"
    return NewMember(job.name, portable_bytes(model, metadata), job.spec, origin)


def _starting_weights(data: TrainingData, options: TrainingOptions, say: Say) -> Path | None:
    if options.weights or options.recipe or options.pretrained is False:
        return options.weights
    if options.pretrained:
        return pretrained.imagenet_weights()
    if not suits_fine_tuning(data.inputs):
        return None
    say("So few photos are tuned from ImageNet weights; --no-pretrained turns that off.")
    try:
        return pretrained.imagenet_weights()
    except Unavailable as error:
        say(f"Warning: {error} Training from scratch instead, which gives weaker members.")
        return None


def suits_fine_tuning(inputs: Inputs) -> bool:
    """Whether this is a small folder of photos, too few to train a network from nothing."""
    if isinstance(inputs, np.ndarray) or len(inputs) > _MOST_PHOTOS:
        return False
    return min(_usual_size(inputs)) >= FINE_TUNING.smallest_side


def alike_groups(data: TrainingData) -> Array:
    """Near duplicates, going by thumbnails: no network has been trained yet to give features."""
    small = batch_for(data.inputs, _THUMBNAIL).reshape(len(data.labels), -1)
    centred = small - small.mean(axis=1, keepdims=True, dtype=np.float32)
    return near_duplicates(centred, data.labels, _NEAR_IN_PIXELS)


def _split(data: TrainingData, groups: Array, options: TrainingOptions, say: Say) -> Array:
    held_out = hold_out(groups, options.seed)
    if is_older_run(options.out):
        say("Warning: an older covey split this run by class, so rare classes may lack coverage.")
        held_out = stratified_mask(data.labels, _share(len(groups)), options.seed, at_least=1)
    say(describe(data, held_out))
    if unseen := np.setdiff1d(data.labels, data.labels[~held_out]).tolist():
        say(
            f"Warning: the split left no training picture of {len(unseen)} rare classes, such as "
            f"{list(data.used)[unseen[0]]}. Add pictures, or train heads, which use every label."
        )
    return held_out


def hold_out(groups: Array, seed: int) -> Array:
    """Mark the validation pictures. They are drawn without regard to class, as new inputs are."""
    return random_groups(groups, max(2, round(_share(len(groups)) * len(groups))), seed)


def _share(count: int) -> float:
    return min(_VALIDATION_SHARE, _MOST_VALIDATION / count)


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
