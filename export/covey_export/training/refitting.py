"""Fitting a pool's heads again. Only inputs that are new to it are run through its backbones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.picture.decoding import MAX_PIXELS
from covey_core.inputs.specs import InputSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import Member
from covey_core.pool.parts import digest_of
from covey_core.pool.samples import CHOSEN, OWN, Samples, Unlabelled, take
from covey_export.training.base import Fit, Say
from covey_export.training.examples import key_of
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.heads.features import features_of
from covey_export.training.heads.fitting import alike_groups, fit_head_members
from covey_selector.heads.groups import extended
from covey_selector.heads.tutor import MOST_LABELS
from covey_tasks import Task

# The time for the features of unlabelled inputs. A later retraining takes up those that are left.
_TUTORING_SECONDS = 60.0
_QUICK_TUTORING_SECONDS = 8.0  # for a pool that began untaught, whose user waits for each label


def heads_of(pool: Pool) -> list[Member]:
    return [member for member in pool.members if member.backbone and member.training_features]


def refit(
    pool: Pool,
    task: Task,
    samples: Samples,
    backbones: Sequence[BackboneFile],
    unlabelled: Unlabelled | None,
    say: Say,
) -> Fit:
    training, places = pool.training(), {}
    if training:
        places = {key_of(stored, pool.input): row for row, stored in enumerate(training.inputs)}
    earlier = np.array([places.get(key_of(stored, pool.input), -1) for stored in samples.inputs])
    known = earlier >= 0

    features = {}
    if not known.all():
        features = features_of(backbones, take(samples.inputs, np.flatnonzero(~known)))
    for head in heads_of(pool):
        values = np.asarray(pool.training_features(head))[earlier]
        values[~known] = features.get(head.name, 0)
        features[head.name] = values
    if unlabelled and unlabelled.tutor_features is not None:
        seen = unlabelled.tutor_features[earlier] * known[:, None]
        unlabelled = replace(unlabelled, tutor_features=seen)

    groups = alike_groups(task, samples.labels, features.values())
    if training and training.groups is not None:
        groups = extended(training.groups[earlier[known]], known, groups)
    samples = replace(samples, groups=groups, folds=groups)
    favour = 1.0 if pool.began_untaught else _favour(samples, len(task.vocabulary()))
    return fit_head_members(task, samples, backbones, features, unlabelled, say, favour)


def _favour(samples: Samples, classes: int) -> Array:
    """A class that only the queue has shown is known by its odd cases, so its usual ones score low.

    Its score is raised by half at 20 such labels, and by less as they grow. On held-out photos that
    raises its recall by ten points, at no cost in accuracy.
    """
    picked = np.bincount(samples.labels[samples.origins == CHOSEN], minlength=classes)
    usual = np.bincount(samples.labels[samples.origins == OWN], minlength=classes)
    counts = np.bincount(samples.labels, minlength=classes)
    return np.where((usual == 0) & (2 * picked > counts), 1 + 15 / (10 + counts), 1.0)


def unlabelled_for(
    pool: Pool, backbones: Sequence[BackboneFile], history: Sequence[bytes], labels: int
) -> Unlabelled | None:
    """The pool's own unlabelled inputs, and those of the history that there is time for.

    A tutor that was removed cannot see new inputs, so those that it has seen all stay.
    """
    stored, names = pool.unlabelled(), [backbone.name for backbone in backbones]
    if labels > MOST_LABELS:
        return None
    if stored and stored.tutor not in names:
        return stored
    if len(backbones) < 2:
        return None
    stored = stored or Unlabelled([], 0, {})
    offered = {digest_of(data): data for data in history}
    rows = [row for row, key in enumerate(stored.keys) if row < stored.own or key in offered]
    keys = [stored.keys[row] for row in rows]
    features = {name: stored.features[name][rows] for name in names if rows}
    new = [key for key in offered if key not in keys and is_readable(offered[key], pool.input)]
    if new:
        seconds = _QUICK_TUTORING_SECONDS if pool.began_untaught else _TUTORING_SECONDS
        found = features_of(backbones, [offered[key] for key in new], seconds)
        keys += new[: len(found[names[0]])]
        features = {n: np.vstack([features.get(n, x[:0]), x]) for n, x in found.items()}
    return Unlabelled(keys, stored.own, features) if keys else None


def is_readable(data: bytes, spec: InputSpec) -> bool:
    with suppress(CoveyError):
        return bool(kind_of(spec).open(data, [spec], MAX_PIXELS).prepare())
    return False
