"""Several labels at once, on sums of one to three ESC-10 clips of the same fold.

python benchmarks/sound/mixed.py DATA WORK --backbone NAME_OR_FILE...
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from common import (
    FOLDS,
    WINDOW,
    answers,
    backbones,
    chosen,
    clips,
    kept,
    others,
    train_pool,
    trained,
)

from covey_core.inputs.sound.decoding import decode, to_wav
from covey_core.runner import Runner
from covey_export.training.base import TrainingData
from covey_export.training.heads.features import features_of
from covey_tasks import SeveralLabels, task_of

FIGURES = ("mean_average_precision", "mean_f1", "exactly_right")


@cache
def mixtures(data, fold):
    """One for each clip, with up to two clips of other classes, each peaking within 10 dB."""
    found, generator = clips(data, [fold]), np.random.default_rng(fold)
    sounds = [np.resize(decode(clip, WINDOW.rate), WINDOW.samples) for clip in found.inputs]
    files, marks = [], np.zeros((len(sounds), len(found.classes)), bool)
    for row in range(len(sounds)):
        parts = [row]
        for _ in range(generator.integers(3)):
            parts.append(
                generator.choice(np.flatnonzero(~np.isin(found.labels, found.labels[parts])))
            )
        gains = 0.3 * 10 ** generator.uniform(-0.5, 0, len(parts))
        scaled = (
            g * sounds[p] / np.abs(sounds[p]).max() for g, p in zip(gains, parts, strict=True)
        )
        files.append(to_wav(sum(scaled), WINDOW.rate))
        marks[row, found.labels[parts]] = True
    return files, marks, found.classes


def measure(args, fold, folder):
    files, marks, names = zip(*(mixtures(args.data, n) for n in others(fold)), strict=True)
    inputs, nets = [file for part in files for file in part], backbones(args.backbone)
    data = TrainingData(SeveralLabels(names[0]), inputs, np.vstack(marks))
    pool, _ = trained(folder, lambda out: train_pool(data, out, args.backbone))
    (test, truth, _), task = mixtures(args.data, fold), task_of(pool.task)
    features = features_of(nets, test)  # cached, since each fold trains four other pools
    outputs = [
        task.voting.reader(pool, index)(
            Runner(pool.model_path(member)).outputs(features[member.name])
        )
        for index, member in enumerate(pool.members)
    ]
    sets = {name: [index] for index, name in enumerate(pool.names)}
    sets |= {"all": list(range(len(pool.names))), "selected": chosen(pool)}
    found = {}
    for name, members in sets.items():
        value = task.evaluation.measure_answers(answers(pool, outputs, members), truth).value
        found[name] = [*(value[figure] for figure in FIGURES), len(members)]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--backbone", action="append", required=True)
    args = parser.parse_args()
    work = args.work / "-".join(["mixed", *(Path(name).stem for name in args.backbone)])
    rows = [
        kept(work / f"fold{n}.json", lambda n=n: measure(args, n, work / f"fold{n}")) for n in FOLDS
    ]
    print(*FIGURES, "members")
    for name in rows[0]:
        print(f"{name:20}", *np.mean([row[name] for row in rows], axis=0).round(4))


if __name__ == "__main__":
    main()
