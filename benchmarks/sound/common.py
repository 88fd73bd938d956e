"""ESC-10's folds, pools that are trained once, and the answers that a fleet would give."""

import json
import sys
import time
from dataclasses import replace
from functools import cache

import numpy as np

from covey_core.datasets.pictures import Dataset
from covey_core.datasets.sounds import load_sounds
from covey_core.inputs.specs import SoundSpec
from covey_core.pool import Pool
from covey_core.pool.scoring import score_all
from covey_export.training import pipeline
from covey_export.training.base import TrainingOptions
from covey_export.training.heads.backbones import sources_for
from covey_export.training.sounds.trainer import obtain
from covey_tasks import task_of
from covey_tasks.choosing import Choice
from covey_tasks.voting import Options, Vote

FOLDS = range(1, 6)
WINDOW = SoundSpec(16_000, 80_000)


def say(text):
    print(text, file=sys.stderr)


@cache
def _fold(data, number):
    return load_sounds(data / f"fold{number}", "training")


def clips(data, folds, known=None):
    """With `known`, only those classes."""
    parts = [_fold(data, number) for number in folds]
    inputs = [clip for part in parts for clip in part.inputs]
    whole = Dataset(inputs, np.concatenate([part.labels for part in parts]), parts[0].classes)
    if known is None:
        return whole
    rows = [i for i, label in enumerate(whole.labels) if whole.classes[label] in known]
    kept = replace(whole, inputs=[inputs[i] for i in rows], labels=whole.labels[rows])
    return kept.aligned_to(known)


def others(fold):
    return [number for number in FOLDS if number != fold]


def backbones(names):
    return [obtain(WINDOW, source, say) for source in sources_for(names)]


def train_pool(data, out, names):
    """Heads on these backbones, or with none, multitask members."""
    options = TrainingOptions(out, backbone=tuple(names), pretrained=None if names else False)
    return pipeline.train(pipeline.TRAINERS["sound"], data, options, say)[0]


def kept(path, compute):
    """A result, computed once."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def trained(folder, train):
    """The pool, and the CPU seconds that it took."""

    def timed():
        started = time.process_time()
        train(folder)
        return time.process_time() - started

    seconds = kept(folder.with_name(folder.name + ".seconds"), timed)
    return Pool.open(folder), seconds


def chosen(pool):
    """The members that `covey serve` would choose."""
    task = task_of(pool.task)
    usual = task.selector.usual_choice(pool)
    return task.selector.select(pool.selection, Choice(usual.method, usual.k)).members


def outputs_of(pool, inputs):
    task, found = task_of(pool.task), []
    for index, member in enumerate(pool.members):
        outputs = score_all(pool.runner(member, 1), member.input, inputs, None, task.over_windows)
        found.append((task.voting.reader(pool, index) or dict)(outputs))
    return found


def answers(pool, outputs, members):
    task = task_of(pool.task)
    calibration = task.voting.calibrate(pool, members, 0.05)
    return [
        task.voting.combine(
            [Vote(m, {name: v[row] for name, v in outputs[m].items()}) for m in members],
            calibration,
            Options(),
        )
        for row in range(len(outputs[0]["output"]))
    ]
