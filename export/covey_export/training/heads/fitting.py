"""Fitting heads on backbones' features: for a new pool, a retrained one, or an int8 copy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from covey_core.arrays import FEATURES, MAIN, Array
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.kinds import kind_of
from covey_core.pool.manifest import Suggestion
from covey_core.pool.parts import digest_of
from covey_core.pool.samples import Samples, Unlabelled, take
from covey_export.training.base import Fit, NewMember, Say, TrainingData, TrainingOptions
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.heads.features import features_of
from covey_export.training.heads.head_file import head_file
from covey_export.training.labelled_files import describe
from covey_export.training.splits import split_by_group
from covey_selector.heads.groups import near_duplicates
from covey_selector.heads.kernel import Fitted, Problem
from covey_selector.heads.links import ONE_CLASS, SEVERAL_LABELS
from covey_selector.heads.tutor import MOST_LABELS, fit_with_tutor
from covey_selector.novelty import unit
from covey_tasks import Classes, SeveralLabels, Task

LINKS = {Classes.kind: ONE_CLASS, SeveralLabels.kind: SEVERAL_LABELS}
"""The kinds of task that a head can learn, and how its scores become their probabilities."""

_MANY_INPUTS = 10_000
_MOST_UNLABELLED = 2000


def fit_on_backbones(
    data: TrainingData, backbones: Sequence[BackboneFile], options: TrainingOptions, say: Say
) -> Fit:
    """With more members than backbones, each backbone in turn gets a further head."""
    kind = kind_of(backbones[0].spec)
    say(describe(data))
    if len(data.labels) > _MANY_INPUTS and len(backbones) > 1 and not options.backbone:
        say(f"Backbones take long on so many {kind.noun}s. --members 1 is quicker, and weaker.")
    heads = list(backbones)
    for index in range(len(backbones), options.members or 0):
        turn, place = divmod(index, len(backbones))
        heads.append(replace(backbones[place], name=f"{backbones[place].name}.{turn + 1}"))
    unlabelled = _unlabelled(data, heads, say)
    features = features_of(heads, data.inputs)
    distinct = [features[backbone.name] for backbone in backbones]
    samples = replace(out_of_fold_samples(data, distinct, options.seed), kind=kind.tag)
    sizes = np.bincount(np.asarray(samples.groups))
    if alike := int(sizes[sizes > 1].sum()):
        say(f"{alike} {kind.noun}s have near duplicates; each set is held out as one.")
    say(f"Fitting each head on all {len(data.labels):,} {kind.noun}s.")
    return fit_head_members(data.task, samples, heads, features, unlabelled, say)


def _unlabelled(data: TrainingData, heads: Sequence[BackboneFile], say: Say) -> Unlabelled | None:
    if not len(data.unlabelled):
        return None
    if len(heads) < 2:
        say("Warning: --unlabelled does nothing for one member, which has no other to tutor it.")
        return None
    if len(data.labels) > MOST_LABELS:
        say(f"Warning: --unlabelled does nothing beside more than {MOST_LABELS:,} labels.")
        return None
    inputs: Inputs = data.unlabelled
    if len(inputs) > _MOST_UNLABELLED:
        say(f"Using {_MOST_UNLABELLED:,} of the {len(inputs):,} unlabelled inputs, at random.")
        drawn = np.random.default_rng(0).permutation(len(inputs))[:_MOST_UNLABELLED]
        inputs = take(inputs, np.sort(drawn))
    features = features_of(heads, inputs, title="Unlabelled inputs")
    return Unlabelled(list(map(digest_of, inputs)), len(inputs), features)


def out_of_fold_samples(data: TrainingData, features: Iterable[Array], seed: int) -> Samples:
    """Every input is a sample, and each group of near duplicates is a fold."""
    groups = alike_groups(data.task, data.labels, features)
    samples = split_by_group(data.inputs, data.labels, groups, seed)
    return replace(samples, folds=groups, names=data.names)


def alike_groups(task: Task, labels: Array, features: Iterable[Array]) -> Array:
    joined = np.hstack([unit(each) for each in features])
    return near_duplicates(joined, LINKS[task.kind].strata(labels))


def problem_of(task: Task, samples: Samples, favour: Array | float = 1.0) -> Problem:
    classes, tuning = len(task.vocabulary()), ~samples.calibration
    return Problem.of_labels(
        samples.labels, classes, samples.groups, tuning, favour, LINKS[task.kind]
    )


def fit_head_members(
    task: Task,
    samples: Samples,
    backbones: Sequence[BackboneFile],
    features: Mapping[str, Array],
    unlabelled: Unlabelled | None,
    say: Say,
    favour: Array | float = 1.0,
) -> Fit:
    """A head for each backbone and under its name, with out-of-fold scores on the samples.

    A tutor of `unlabelled` that has no backbone here teaches from the features that it left.
    """
    features, absent = dict(features), None
    if unlabelled and unlabelled.tutor and unlabelled.tutor not in features:
        absent = unlabelled.tutor
        features[absent] = np.asarray(unlabelled.tutor_features)
    problem = problem_of(task, samples, favour)
    taught = unlabelled.features if unlabelled else {}
    fitted, tutor = fit_with_tutor(features, taught, problem, absent)
    if unlabelled and tutor:
        say(
            f"{tutor} tutored the other heads, on {len(unlabelled.keys):,} unlabelled inputs less "
            "the unfamiliar ones and copies of labelled ones."
        )
        kept = {name: x for name, x in taught.items() if name in fitted or name == tutor}
        unlabelled = replace(unlabelled, features=kept, tutor=tutor, tutor_features=features[tutor])
    members = [_member(task, each, fitted[each.name], features[each.name]) for each in backbones]
    # Members are of unlike strength, so a fixed k would make weak ones vote.
    suggested = Suggestion(task.selector.suggested_method, "auto")
    return Fit("heads", samples, members, suggested, unlabelled if tutor else None)


def _member(task: Task, backbone: BackboneFile, fitted: Fitted, features: Array) -> NewMember:
    metadata = {
        "covey.member": backbone.name,
        "covey.backbone": backbone.sha256,
        "classes": json.dumps(list(task.vocabulary())),
    }
    return NewMember(
        backbone.name,
        head_file(fitted.head, metadata),
        backbone.spec,
        backbone.origin,
        backbone.tolerance,
        backbone.path,
        scores={MAIN: fitted.out_of_fold, FEATURES: features},
        training_features=features,
    )
