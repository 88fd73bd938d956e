"""How well an ensemble and its best member tell another data set from their own.

By default: the demo's Fashion-MNIST pool against handwritten digits.
"""

from pathlib import Path

import numpy as np
from common import ROOT, parser, print_table

from covey_core.arrays import Array, read_npz
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from covey_core.runner import Runner
from covey_selector import select, soft_vote
from covey_selector.classes.uncertainty import entropy
from covey_selector.classes.voting import member_accuracy
from covey_selector.novelty import alarm_threshold

DEMO = ROOT / "cli" / "covey" / "demo_data"
FALSE_ALARMS = 0.05


def auroc(familiar: Array, unfamiliar: Array) -> float:
    """The chance that an unfamiliar input scores above a familiar one; ties count half."""
    ordered = np.sort(familiar)
    below = np.searchsorted(ordered, unfamiliar) + np.searchsorted(ordered, unfamiliar, "right")
    return float(below.mean() / 2 / len(ordered))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--pool", type=Path, default=DEMO / "pool")
    options.add_argument("--familiar", type=Path, default=DEMO / "held_out.npz")
    options.add_argument("--unfamiliar", type=Path, help="default: mnist_sample.npz in --data")
    options.add_argument("--k", type=int, default=5)
    options.add_argument("--limit", type=int, default=2000, help="pictures from each file")
    args = options.parse_args()
    pool, generator = Pool.open(args.pool), np.random.default_rng(0)
    held = pool.selection
    chosen = select(held.outputs, held.labels, args.k).members
    best = int(member_accuracy(held.outputs, held.labels).argmax())
    members = [pool.members[index] for index in chosen]
    outputs = []
    for path in (args.familiar, args.unfamiliar or args.data / "mnist_sample.npz"):
        images = generator.permutation(read_npz(path, ("images",))["images"])[: args.limit]
        runs = [score(Runner(pool.model_path(m), 1), m.input, images) for m in members]
        outputs.append(np.stack(runs))
    alone = [chosen.index(best)]
    measures = {
        "best member, entropy": (lambda p: entropy(soft_vote(p, alone))),
        "ensemble, entropy": (lambda p: entropy(soft_vote(p))),
        "ensemble, disagreement": lambda p: entropy(soft_vote(p)) - entropy(p).mean(axis=0),
    }
    draws = [[generator.integers(p.shape[1], size=p.shape[1]) for p in outputs] for _ in range(500)]
    table, resampled = [], []
    for name, measure in measures.items():
        familiar, unfamiliar = map(measure, outputs)
        threshold = alarm_threshold(measure(held.outputs[chosen]), FALSE_ALARMS)
        resampled.append(np.array([auroc(familiar[a], unfamiliar[b]) for a, b in draws]))
        low, high = np.quantile(resampled[-1] - resampled[0], [0.025, 0.975])
        table.append(
            [
                name,
                f"{auroc(familiar, unfamiliar):.3f}",
                f"{low:+.3f} to {high:+.3f}" if table else "",
                *(f"{(values > threshold).mean():.1%}" for values in (familiar, unfamiliar)),
            ]
        )
    header = ["Score", "AUROC", "Gain, 95% interval", "Familiar flagged", "Unfamiliar flagged"]
    print_table(f"k = {args.k} of {len(pool.members)}", header, table)


if __name__ == "__main__":
    main()
