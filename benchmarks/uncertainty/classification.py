"""Pruning against dynamic selection on the UCI classification sets, all on the same pool.

Each repeat splits the rows 50/20/30 by class into training, selection and test.
"""

import warnings

import numpy as np
import torch
from common import cached, margin, outputs_of, parser, print_table
from deslib.des import DESKL, DESP, KNORAU, METADES
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

from covey_core.arrays import Array
from covey_core.pool.samples import stratified_mask
from covey_export.training.tables.data import TableData, load_table
from covey_export.training.tables.fitting import fit_members
from covey_selector import select, soft_vote

SETS = "ionosphere letter optdigits satimage sonar spambase vehicle vote wine".split()  # noqa: SIM905
OURS = ("pareto", "mdm")
RIVALS = {
    "DES-P": lambda pool: DESP(pool, voting="soft"),
    "KL": lambda pool: DESKL(pool, voting="soft"),
    "DFP": lambda pool: KNORAU(pool, DFP=True, voting="soft"),
    "META-DES": lambda pool: METADES(pool, voting="soft"),
}


class Fitted(ClassifierMixin, BaseEstimator):
    """A trained member as DESlib wants it: on scaled features, in which it finds neighbours."""

    def __init__(self, network: nn.Module, classes: int) -> None:
        self.network, self.classes = network, classes
        self.classes_ = np.arange(classes)

    def fit(self, features: Array, labels: Array) -> "Fitted":
        raise TypeError("The member is trained already.")

    def predict_proba(self, features: Array) -> Array:
        return outputs_of([self.network], features.astype(np.float32))[0].astype(np.float64)

    def predict(self, features: Array) -> Array:
        return self.predict_proba(features).argmax(axis=1)


def repeat(data: TableData, members: int, seed: int) -> dict[str, tuple[float, int]]:
    """Each method's test error, and the members that it runs for one input."""
    training = stratified_mask(data.labels, 0.5, seed)
    rows, labels = data.rows[~training], data.labels[~training]
    held = stratified_mask(labels, 0.4, seed)
    trained = list(
        fit_members(
            data.spec, data.task, data.rows[training], data.labels[training], members, seed=seed
        )
    )
    scores = outputs_of(trained, rows)
    choices = {m: select(scores[:, held], labels[held], "auto", m, seed=seed).members for m in OURS}
    answers = {
        name: (soft_vote(scores[:, ~held], chosen).argmax(axis=1), len(chosen))
        for name, chosen in {**choices, "all": range(members)}.items()
    }
    features = trained[0][0](torch.from_numpy(rows)).numpy()
    pool = [Fitted(member[1:], data.task.shape[0]) for member in trained]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, rival in RIVALS.items():
            model = rival(pool).fit(features[held], labels[held])
            if name == "META-DES" and len(model.meta_classifier_.classes_) < 2:
                # It saw no member err, and DESlib would fail. All are then equally competent.
                answers[name] = answers["all"]
                continue
            parts = np.array_split(features[~held], 1 + len(features) // 1000)
            # DESlib runs every member on an input before it selects among their answers.
            answers[name] = np.concatenate([model.predict(part) for part in parts]), members
    return {name: (float((a != labels[~held]).mean()), n) for name, (a, n) in answers.items()}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--members", type=int, default=24)
    options.add_argument("--repeats", type=int, default=30, help="for sets under 1,000 rows")
    options.add_argument("--large-repeats", type=int, default=5)
    args = options.parse_args()
    table = []
    for name in args.sets:
        data = load_table(args.data / "uci" / "classification" / f"{name}.csv", "target", "classes")
        runs = [
            cached(
                args.cache,
                f"{name}-{seed}-classes-{args.members}",
                repeat,
                data,
                args.members,
                seed,
            )
            for seed in range(args.repeats if len(data.rows) < 1000 else args.large_repeats)
        ]
        error = {m: 100 * np.array([run[m][0] for run in runs]) for m in runs[0]}
        best = min(RIVALS, key=lambda m: error[m].mean())
        gap = error["pareto"] - error[best]
        table.append(
            [
                name,
                len(runs),
                *(f"{error[m].mean():.2f} / {np.mean([r[m][1] for r in runs]):.1f}" for m in OURS),
                *(f"{error[m].mean():.2f}" for m in ("all", *RIVALS)),
                f"{gap.mean():+.2f} ± {margin(gap, 30 / 70):.2f}",
            ]
        )
    header = ["Set", "Repeats", *OURS, "All", *RIVALS, "pareto less the best rival"]
    print_table(f"Error in % / members run, of {args.members}", header, table)


if __name__ == "__main__":
    main()
