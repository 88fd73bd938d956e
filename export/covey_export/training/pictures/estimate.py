"""How long training will take, from a trial step on this machine."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from covey_core.arrays import Array
from covey_core.machine import cores
from covey_export.training.pictures.fitting import FEATURES, Job, Learner
from covey_export.training.pictures.pretrained import features_of, trunk_of
from covey_export.training.pictures.workers import best_device, workers_for

_START_S = 5  # for workers to load torch
_FINISH_S = 2  # to export, check and score one member
_CPU_TRIAL_BATCH = 32


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def estimate_seconds(
    jobs: Sequence[Job], steps: int, pictures: Array, labels: Array, start: Any
) -> float:
    """For the members still to train, from the network `start` if any. Call it on one thread."""
    waiting = [job for job in jobs if not job.result.exists()]
    if not waiting:
        return _FINISH_S * len(jobs)
    job, device, workers = waiting[0], best_device(), workers_for(len(waiting))
    size = job.recipe.batch if device == "cuda" else min(job.recipe.batch, _CPU_TRIAL_BATCH)
    inputs, extracting, start = pictures[:size], 0.0, copy.deepcopy(start)
    if start is not None:
        trunk, few = trunk_of(start).to(device), pictures[:4]
        if not (job.folder / FEATURES).exists():
            each = _seconds(lambda: features_of(trunk, few, (0,), device), device) / len(few)
            extracting = each * len(pictures) / workers_for(cores())
        inputs = np.repeat(features_of(trunk, few[:1], (0,), device), size, axis=0)
    targets = torch.from_numpy(labels)
    learner = Learner(job, targets, device, start)
    step = _seconds(lambda: learner.step(inputs, targets[:size], 0.0), device)
    step *= job.recipe.batch / size
    training = math.ceil(len(waiting) / workers) * steps * step
    return _START_S + extracting + training + _FINISH_S * len(jobs)


def spoken(seconds: float) -> str:
    if seconds < 90:
        return "about a minute" if seconds > 45 else "under a minute"
    if seconds < 2 * 3600:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:,.0f} hours"


def _seconds(work: Callable[[], object], device: str) -> float:
    """The first run also builds kernels and fills caches, so it does not count."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return sum(times[1:]) / 2
