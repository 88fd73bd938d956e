"""Fitting heads on backbones' features: for a new pool, a retrained one, or an int8 copy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from covey_core.arrays import FEATURES, MAIN, Array
from covey_core.inputs.kinds import kind_of
from covey_core.pool.manifest import Suggestion
from covey_core.pool.samples import Samples
from covey_export.training.base import Fit, NewMember, Say, TrainingData, TrainingOptions
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.heads.features import features_of
from covey_export.training.heads.head_file import head_file
from covey_export.training.labelled_files import describe
from covey_export.training.splits import split_by_group
from covey_selector.heads.groups import near_duplicates
from covey_selector.heads.kernel import fit_heads
from covey_selector.heads.links import ONE_CLASS, SEVERAL_LABELS
from covey_selector.novelty import unit
from covey_tasks import Classes, SeveralLabels, Task

LINKS = {Classes.kind: ONE_CLASS, SeveralLabels.kind: SEVERAL_LABELS}
"""The kinds of task that a head can learn, and how its scores become their probabilities."""

_MANY_INPUTS = 10_000


def fit_on_backbones(
    data: TrainingData, backbones: Sequence[BackboneFile], options: TrainingOptions, say: Say
) -> Fit:
    """With more members than backbones, each backbone in turn gets a further head."""
    kind = kind_of(backbones[0].spec)
    say(describe(data))
    if len(data.labels) > _MANY_INPUTS and len(backbones) > 1 and not options.backbone:
        say(f"Backbones take long on so many {kind.noun}s. --members 1 is quicker, and weaker.")
    features = features_of(backbones, data.inputs)
    samples = replace(out_of_fold_samples(data, features.values(), options.seed), kind=kind.tag)
    sizes = np.bincount(np.asarray(samples.groups))
    if alike := int(sizes[sizes > 1].sum()):
        say(f"{alike} {kind.noun}s have near duplicates; each set is held out as one.")
    heads = list(backbones)
    for index in range(len(backbones), options.members or 0):
        turn, place = divmod(index, len(backbones))
        first = backbones[place]
        heads.append(replace(first, name=f"{first.name}.{turn + 1}"))
        features[heads[-1].name] = features[first.name]
    say(f"Fitting each head on all {len(data.labels):,} {kind.noun}s.")
    members = head_members(data.task, samples, heads, features)
    # Members are of unlike strength, so a fixed k would make weak ones vote.
    return Fit("heads", samples, members, Suggestion(data.task.selector.suggested_method, "auto"))


def out_of_fold_samples(data: TrainingData, features: Iterable[Array], seed: int) -> Samples:
    """Every input is a sample, and each group of near duplicates is a fold."""
    groups = alike_groups(data.task, data.labels, features)
    return replace(split_by_group(data.inputs, data.labels, groups, seed), folds=groups)


def alike_groups(task: Task, labels: Array, features: Iterable[Array]) -> Array:
    joined = np.hstack([unit(each) for each in features])
    return near_duplicates(joined, LINKS[task.kind].strata(labels))


def head_members(
    task: Task,
    samples: Samples,
    backbones: Sequence[BackboneFile],
    features: Mapping[str, Array],
    favour: Array | float = 1.0,
) -> list[NewMember]:
    """A head for each backbone and under its name, with out-of-fold scores on the samples."""
    classes = list(task.vocabulary())
    tuning = ~samples.calibration
    link = LINKS[task.kind]
    fitted = fit_heads(features, samples.labels, len(classes), samples.groups, tuning, favour, link)
    members = []
    for backbone in backbones:
        name = backbone.name
        metadata = {
            "covey.member": name,
            "covey.backbone": backbone.sha256,
            "classes": json.dumps(classes),
        }
        member = NewMember(
            name,
            head_file(fitted[name].head, metadata),
            backbone.spec,
            backbone.origin,
            backbone.tolerance,
            backbone.path,
            scores={MAIN: fitted[name].out_of_fold, FEATURES: features[name]},
            training_features=features[name],
        )
        members.append(member)
    return members
