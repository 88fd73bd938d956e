"""From inputs with several labels each to a pool of heads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.pool.transactions import new_pool
from covey_export.training.heads.backbones import Backbone
from covey_export.training.heads.features import features_of
from covey_export.training.heads.members import add_head
from covey_export.training.heads.trainer import SUGGESTED
from covey_export.training.splits import split_by_group
from covey_selector.heads.groups import near_duplicates
from covey_selector.heads.several import fit_label_head, rarest_label
from covey_selector.novelty import unit
from covey_tasks import SeveralLabels


def require_examples(marks: Array) -> None:
    held = marks.sum(axis=0)
    if not ((held >= 2) & (len(marks) - held >= 2)).any():
        raise BadInput(
            f"Training needs a label that two inputs have and two lack; these {len(marks)} have "
            "none such. Label more."
        )


def train_label_heads(
    inputs: Inputs,
    marks: Array,
    names: Sequence[str],
    out: Path,
    backbones: Sequence[Backbone],
    seed: int,
) -> Pool:
    """`marks` has a row for each input, and a column for each name."""
    features = features_of(backbones, inputs)
    groups = near_duplicates(np.hstack(list(map(unit, features.values()))), rarest_label(marks))
    samples = split_by_group(inputs, marks, groups, seed)
    with new_pool(out, SeveralLabels(tuple(names))) as editor:
        editor.set_samples(replace(samples, folds=groups, kind=kind_of(backbones[0].spec).tag))
        assert editor.samples is not None
        editor.set_training(editor.samples)
        editor.suggest(SUGGESTED)
        for backbone in backbones:
            values = features[backbone.name]
            fitted = fit_label_head(values, marks, groups)
            add_head(editor, backbone.name, backbone, fitted, values, names)
    return Pool.open(out)
