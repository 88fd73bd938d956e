"""Table 5 of Hu and others: one member under four weightings of its two losses.

python benchmarks/sound/table5.py DATA WORK --known A,B,C
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from common import WINDOW, clips, kept, others
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from covey_export.training.sounds.fitting import fit
from covey_export.training.sounds.multitask import EPOCHS, log_mels_of
from covey_export.training.sounds.network import Served
from covey_selector.novelty import unit

WEIGHTS = {
    "detection": (1.0, 0.0),
    "classification": (0.0, 1.0),
    "equal": (0.5, 0.5),
    "learnt": None,
}
FOLD, SEEDS = 1, range(3)


def first_windows(inputs):
    """A few clips run a little past five seconds."""
    log_mels, owners = log_mels_of(inputs, WINDOW)
    return log_mels[np.unique(owners, return_index=True)[1]]


def measure(training, labels, test, truth, weights, seed):
    """`truth` is -1 for a novel clip. A branch without weight is left as it started."""
    result = fit(training, labels, labels.max() + 1, EPOCHS, seed, weights)
    with torch.no_grad():
        served = Served(result.network, torch.from_numpy(training), torch.from_numpy(labels))
        (_, known, *_), (probabilities, features, error, _) = (
            [values.numpy() for values in served(torch.from_numpy(x))] for x in (training, test)
        )
    novel, distance = truth < 0, 1 - (unit(features) @ unit(known).T).max(axis=1)
    precision, recall, *_ = precision_recall_fscore_support(
        truth[~novel], probabilities.argmax(1)[~novel], average="macro", zero_division=0
    )
    return {
        "weight of rebuilding": result.weights[0],
        "AUROC of rebuilding error": roc_auc_score(novel, error),
        "AUROC of distance": roc_auc_score(novel, distance),
        "precision": precision,
        "recall": recall,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--known", type=lambda text: text.split(","), required=True)
    args = parser.parse_args()
    training, test = clips(args.data, others(FOLD), args.known), clips(args.data, [FOLD])
    places = np.array([args.known.index(c) if c in args.known else -1 for c in test.classes])
    data = (first_windows(training.inputs), training.labels)
    data += (first_windows(test.inputs), places[test.labels])
    work = args.work / "-".join(["table5", *args.known])
    for name, weights in WEIGHTS.items():
        rows = [
            kept(work / f"{name}-{seed}.json", lambda w=weights, s=seed: measure(*data, w, s))
            for seed in SEEDS
        ]
        print(name)
        for figure in rows[0]:
            values = [row[figure] for row in rows]
            print(f"  {figure:28}{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


if __name__ == "__main__":
    main()
