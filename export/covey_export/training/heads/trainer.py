"""From labelled pictures to a pool of heads: get backbones, extract features, fit, write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.pictures import Dataset
from covey_core.errors import CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.pool.manifest import Suggestion
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_export.training.heads.backbones import Backbone, Source, obtain
from covey_export.training.heads.features import features_of
from covey_export.training.heads.members import add_head
from covey_export.training.splits import split_by_group
from covey_selector.heads.groups import near_duplicates
from covey_selector.heads.kernel import fit_heads
from covey_selector.novelty import unit
from covey_tasks import Classes

# Members of unlike strength: a fixed k would make weak ones vote.
SUGGESTED = Suggestion("brier", "auto")

Say = Callable[[str], None]


def gather(
    sources: Sequence[Source],
    most: int | None,
    say: Say,
    obtain: Callable[[Source, Say], Backbone] = obtain,
) -> tuple[list[Backbone], dict[str, str]]:
    """The first `most` backbones that can be had, and why each one before them could not."""
    backbones: list[Backbone] = []
    skipped = {}
    for source in sources:
        if len(backbones) == most:
            break
        try:
            backbones.append(obtain(source, say))
        except CoveyError as error:
            skipped[source.location] = str(error)
            say(f"Skipped the backbone {source}: {error}")
    return backbones, skipped


def train_heads(
    dataset: Dataset,
    out: Path,
    backbones: Sequence[Backbone],
    members: int | None,
    seed: int,
    say: Say,
) -> Pool:
    """With more members than backbones, each backbone in turn gets a further head."""
    features = features_of(backbones, dataset.inputs)
    kind = kind_of(backbones[0].spec)
    samples = replace(out_of_fold_samples(dataset, features, seed), kind=kind.tag)
    assert samples.groups is not None
    sizes = np.bincount(samples.groups)
    if alike := int(sizes[sizes > 1].sum()):
        say(f"{alike} {kind.noun}s have near duplicates; each set is held out as one.")
    chosen = {
        backbone.name + (f".{turn + 1}" if (turn := i // len(backbones)) else ""): backbone
        for i, backbone in enumerate(islice(cycle(backbones), members or len(backbones)))
    }
    count = f"{len(chosen)} heads" if len(chosen) > 1 else "a head"
    say(f"Fitting {count} on all {len(dataset.labels):,} {kind.noun}s.")
    inputs = {name: features[backbone.name] for name, backbone in chosen.items()}
    heads = fit_heads(
        inputs, samples.labels, len(dataset.classes), samples.groups, ~samples.calibration
    )
    with new_pool(out, Classes(dataset.classes)) as editor:
        editor.set_samples(samples)
        editor.set_training(editor.samples or samples)
        editor.suggest(SUGGESTED)
        for name, backbone in chosen.items():
            add_head(editor, name, backbone, heads[name], inputs[name], dataset.classes)
    return Pool.open(out)


def out_of_fold_samples(dataset: Dataset, features: Mapping[str, Array], seed: int) -> Samples:
    """Every picture is a sample, and each group of near duplicates is a fold."""
    groups = near_duplicates(np.hstack(list(map(unit, features.values()))), dataset.labels)
    return replace(split_by_group(dataset.inputs, dataset.labels, groups, seed), folds=groups)
