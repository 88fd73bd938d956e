"""Accuracy, novelty and speed on ESC-10, by its five folds. A run resumes from WORK.

python benchmarks/sound/esc10.py DATA WORK [--backbone NAME_OR_FILE]... [--known A,B,C]
"""

import argparse
from pathlib import Path

import numpy as np
from common import (
    FOLDS,
    answers,
    chosen,
    clips,
    kept,
    others,
    outputs_of,
    train_pool,
    trained,
)
from sklearn.metrics import roc_auc_score

from covey_export.training.labelled_files import with_classes
from covey_export.training.sounds.network import REBUILD_ERROR


def measure(args, fold, folder):
    def train(out):
        dataset = clips(args.data, others(fold), args.known)
        return train_pool(with_classes(dataset, "sound"), out, args.backbone)

    (pool, seconds), test = trained(folder, train), clips(args.data, [fold])
    outputs, members = outputs_of(pool, test.inputs), chosen(pool)
    found, names = answers(pool, outputs, members), np.array(pool.task["names"])
    truth = np.array(test.classes)[test.labels]
    novel = ~np.isin(truth, names)
    alone = [(names[each["output"].argmax(1)] == truth)[~novel].mean() for each in outputs]
    figures = {
        "accuracy": (np.array([a["label"] for a in found]) == truth)[~novel].mean(),
        "member that scored best in the pool": alone[members[0]],
        "best member, with hindsight": max(alone),
        "mean member": np.mean(alone),
        **dict(zip(pool.names, alone, strict=True)),
        "members chosen": len(members),
        "CPU seconds to train": seconds,
        "ms a window, first member": pool.members[0].cost_ms,
    }
    if novel.any():
        flagged = np.array([a["unfamiliar"] for a in found])
        scores = {name: [a[name] for a in found] for name in ("novelty", "entropy")}
        for name in {"distance", REBUILD_ERROR} & set(outputs[0]):
            scores[name] = np.mean([outputs[m][name].ravel() for m in members], axis=0)
        figures |= {f"AUROC of {k}": roc_auc_score(novel, v) for k, v in sorted(scores.items())}
        figures |= {"novel flagged": flagged[novel].mean(), "known flagged": flagged[~novel].mean()}
    return {name: float(value) for name, value in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--backbone", action="append", default=[])
    parser.add_argument("--known", type=lambda text: text.split(","))
    args = parser.parse_args()
    parts = [Path(name).stem for name in args.backbone] or ["scratch"]
    work, rows = args.work / "-".join(parts + (args.known or [])), []
    for fold in FOLDS:
        folder = work / f"fold{fold}"
        rows.append(kept(folder.with_suffix(".json"), lambda f=fold, p=folder: measure(args, f, p)))
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name:38}{np.mean(values):8.4f}  ", *(f"{value:.3f}" for value in values))


if __name__ == "__main__":
    main()
