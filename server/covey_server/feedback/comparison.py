"""Is a new ensemble worse than the one that serves? On labels that neither was fitted on.

A pool's own samples are held out, or scored out of fold, so its stored scores count. On the other
pool's samples, and on the history's fair labels, its members are run. Labels that were chosen for
being hard count nowhere. This runs members, so call it on a thread.
"""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from covey_core.arrays import MAIN, Array
from covey_core.class_names import loose
from covey_core.errors import CoveyError
from covey_core.inputs.base import Item
from covey_core.pool.manifest import Member
from covey_core.pool.samples import Samples
from covey_core.retraining import HistoryLabel
from covey_core.runner import Runner
from covey_core.text import percent, some
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import id_of
from covey_tasks.teaching import Teacher

_Z = 1.96
_FEWEST, _FEWEST_OWN = 5, 20
_RUN_SECONDS = 30.0  # by the members' stored times
_LEAST_RUNS, _MOST_RUNS = 100, 2000
_NEGLIGIBLE = 0.01
_EXAMPLES = 20
_ANY_SIZE = 10**9

_Cases = dict[str, tuple[Item, str]]


class _Outcome(NamedTuple):
    """One input's hash and label, with the old pool's merit and answer, then the new one's."""

    key: str
    label: str
    was: float
    said: str
    now: float
    says: str


class _Ensemble:
    """One pool's voters. `rows` finds its stored scores, and `excluded` holds the inputs that it
    was fitted on or that were picked for being hard; both go by the inputs' hashes."""

    def __init__(self, ranking: Ranking, teacher: Teacher[Any]) -> None:
        self.ranking, self.teacher, pool = ranking, teacher, ranking.pool
        self.voters = set(ranking.wanted)
        self.members = [ranking.index[member] for member in ranking.wanted]
        self.cost = sum(pool.members[member].cost_ms for member in self.members) / 1000
        self.cases: _Cases = {}
        self.rows: dict[str, int] = {}
        training = pool.training()
        self.knows_its_training = training is not None
        self.excluded = {key for key, _ in _keyed(ranking, training)} if training else set()
        if pool.is_scored:
            samples = pool.samples()
            for row, (key, item) in enumerate(_keyed(ranking, samples)):
                if pool.fair[row]:
                    self.cases[key], self.rows[key] = (item, teacher.text(samples.labels[row])), row
                else:
                    self.excluded.add(key)
        self.excluded -= self.rows.keys()

    def can_take(self, item: Item) -> bool:
        kind, spec = self.ranking.kind, self.ranking.pool.input
        with suppress(CoveyError):
            return bool(kind.open(item, [spec], _ANY_SIZE).prepare())
        return False

    def judge(self, cases: _Cases) -> tuple[Array, list[str]]:
        pool = self.ranking.pool
        stored = np.array([key in self.rows for key in cases])
        rows = np.array([self.rows[key] for key in cases if key in self.rows], np.intp)
        items = [item for key, (item, _) in cases.items() if key not in self.rows]
        outputs = np.empty((len(self.members), len(cases), *self.ranking.task.shape), np.float32)
        for values, index in zip(outputs, self.members, strict=True):
            if len(rows):
                values[stored] = pool.outputs_on(index, rows)
            if items:
                member = pool.members[index]
                runner = pool.runner(member, threads=1)  # answers need the other cores
                values[~stored] = [self._run(runner, member, item) for item in items]
        cascade, stopping = self.ranking.cascade, self.ranking.task.voting.stopping
        if cascade and cascade.thresholds and stopping:
            outputs = stopping.as_served(outputs, cascade.thresholds)[0][None]
        labels = [label for _, label in cases.values()]
        return self.teacher.merits(pool, self.members, outputs, labels)

    def _run(self, runner: Runner, member: Member, item: Item) -> Array:
        (prepared,) = self.ranking.kind.open(item, [member.input], _ANY_SIZE).prepare()
        return self.ranking.task.over_windows(runner.outputs(prepared.batch, 1))[MAIN]


def compare(
    old: Ranking, new: Ranking, fair: Sequence[HistoryLabel], retrained: bool = False
) -> dict[str, Any]:
    """`verdict` is better, worse, same or cannot_tell, and `text` says it all in words.

    If the new pool is the old one `retrained`, a sample that it lacks was taken back by the user.
    """
    found = _compare(old, new, fair, retrained)
    if lost := _only_in(old, new):
        found["text"] += f" It can no longer answer {some(lost)}."
    return found


def _compare(
    old: Ranking, new: Ranking, fair: Sequence[HistoryLabel], retrained: bool
) -> dict[str, Any]:
    teachers = old.task.teacher, new.task.teacher
    if not (teachers[0] and teachers[1]):
        return _unknown(0, f"covey cannot compare pools of the task {new.task.kind}")
    before, after = _Ensemble(old, teachers[0]), _Ensemble(new, teachers[1])
    if retrained:
        before.cases = {key: case for key, case in before.cases.items() if key in after.rows}
    cases = _cases(before, after, fair)
    if len(cases) < _FEWEST:
        return _unknown(len(cases), f"{len(cases)} labels are unseen by both")
    labels = [label for _, label in cases.values()]
    outcomes = list(map(_Outcome, cases, labels, *before.judge(cases), *after.judge(cases)))
    found = _measure(before, after, outcomes)
    own = [outcome for outcome in outcomes if outcome.key in after.rows]
    trusted = after.knows_its_training or after.voters <= old.members.keys()
    doubtful = 0 if trusted else len(cases) - len(own)
    # The new pool may have been fitted on any label but its own samples. So a loss counts, and a
    # gain must show on those alone.
    if doubtful and found["verdict"] != "worse":
        if len(own) >= _FEWEST_OWN:
            found, doubtful = _measure(before, after, own), 0
        else:
            found["verdict"] = "cannot_tell"
    return {**found, "text": _text(found, before, after, doubtful)}


def _only_in(one: Ranking, other: Ranking) -> list[str]:
    others = set(map(loose, other.task.vocabulary()))
    return [name for name in one.task.vocabulary() if loose(name) not in others]


def _measure(before: _Ensemble, after: _Ensemble, outcomes: Sequence[_Outcome]) -> dict[str, Any]:
    was, now = np.array([o.was for o in outcomes]), np.array([o.now for o in outcomes])
    # As in Agresti and Min's interval, half a win and half a loss keep it wide on few samples.
    count = len(outcomes) + 2
    name, gains = after.teacher.merit_name, now - was
    unit = 1.0 if name is None else float(np.abs(was).mean())
    centre = float(gains.sum()) / count
    reach = _Z * math.sqrt((((gains**2).sum() + unit**2) / count - centre**2) / count)
    if before.voters == after.voters and not gains.any():
        reach = 0.0  # no further label could tell them apart
    low, high = centre - reach, centre + reach
    # Few of these labels can be of a new class, so they show its cost and little of its gain.
    added = _only_in(after.ranking, before.ranking)
    grown = len(added) - len(_only_in(before.ranking, after.ranking))
    allowed = grown / (2 * len(after.ranking.task.vocabulary())) if grown > 0 else 0.0
    verdict = "better" if low > 0 else "worse" if high < -allowed else "cannot_tell"
    if verdict == "cannot_tell" and reach < _NEGLIGIBLE * unit and not added:
        verdict = "same"
    worst_first = (outcomes[i] for i in np.argsort(gains, kind="stable").tolist())
    changed = [o for o in worst_first if o.said != o.says]
    sign = 1 if name is None else -1  # any other merit is a score with its sign turned
    return {
        "verdict": verdict,
        "count": len(outcomes),
        "measure": name or "accuracy",
        "old": sign * float(was.mean()),
        "new": sign * float(now.mean()),
        "low": min(sign * low, sign * high),
        "high": max(sign * low, sign * high),
        "changed": len(changed),
        "better": int((gains > 0).sum()),
        "worse": int((gains < 0).sum()),
        "examples": [
            {"label": o.label, "old": o.said, "new": o.says, "input": o.key}
            for o in changed[:_EXAMPLES]
        ],
    }


def _cases(before: _Ensemble, after: _Ensemble, fair: Sequence[HistoryLabel]) -> _Cases:
    """An old pool that hides what it was fitted on might be flattered by the new one's samples,
    so those count only if there is nothing else."""
    cases = dict(before.cases)
    if before.knows_its_training or not cases:
        cases |= after.cases
    cases |= _fair_cases(before.ranking, fair)
    keys = sorted(cases.keys() - before.excluded - after.excluded)
    random.Random(0).shuffle(keys)
    affordable = int(_RUN_SECONDS / max(before.cost, after.cost, 1e-6))
    runs, chosen = min(max(affordable, _LEAST_RUNS), _MOST_RUNS), {}
    for key in keys:
        lacking = [side for side in (before, after) if key not in side.rows]
        if not lacking or (runs and all(side.can_take(cases[key][0]) for side in lacking)):
            chosen[key], runs = cases[key], runs - bool(lacking)
    return chosen


def inputs_of(ranking: Ranking, fair: Sequence[HistoryLabel]) -> dict[str, Item]:
    """What a comparison's examples can name as their `input`, as a caller would send it."""
    own = _keyed(ranking, ranking.pool.samples()) if ranking.pool.is_scored else []
    kept = [(key, item) for key, (item, _) in _fair_cases(ranking, fair).items()]
    return dict(own + kept)


def _fair_cases(ranking: Ranking, fair: Sequence[HistoryLabel]) -> _Cases:
    samples, spec = ranking.kind.samples, ranking.pool.input
    cases: _Cases = {}
    for given in fair:
        with suppress(CoveyError):
            sent = samples.as_sent(samples.as_stored(given.data, spec), spec)
            cases[id_of(sent)] = (sent, given.label)
    return cases


def _keyed(ranking: Ranking, samples: Samples) -> list[tuple[str, Item]]:
    items = [ranking.kind.samples.as_sent(sample, ranking.pool.input) for sample in samples.inputs]
    return [(id_of(item), item) for item in items]


def _unknown(count: int, why: str) -> dict[str, Any]:
    text = f"covey cannot tell whether the new model is better: {why}."
    return {"verdict": "cannot_tell", "count": count, "text": text}


def _text(found: dict[str, Any], before: _Ensemble, after: _Ensemble, doubtful: int = 0) -> str:
    old, new, low, high = (found[key] for key in ("old", "new", "low", "high"))
    if after.teacher.merit_name is None:
        gain, low, high = (round(100 * x, 1) or 0.0 for x in (new - old, low, high))  # never -0.0
        figures = f"accuracy goes from {percent(old)} to {percent(new)}: {gain:+.1f} "
        figures += f"points (95% interval {low:+.1f} to {high:+.1f})"
    else:
        figures = f"the {found['measure']} (less is better) goes from {old:.4g} to {new:.4g} "
        figures += f"(95% interval of the change {low:+.3g} to {high:+.3g})"
    verdict = {
        "better": "The new model is better.",
        "worse": "The new model is clearly worse.",
        "same": "The two do about as well.",
        "cannot_tell": "These are too few to tell which is better.",
    }[found["verdict"]]
    if doubtful and found["verdict"] == "cannot_tell":
        verdict = (
            f"covey cannot tell which is better: the new one may have been fitted on {doubtful:,} "
            "of them. To compare them, give both the same unseen data with `covey pool score`."
        )
    elif found["verdict"] == "cannot_tell" and _only_in(after.ranking, before.ranking):
        verdict = "Too few of them are of the new classes to tell which is better."
    whose = "the old model was not" if doubtful else "neither was"
    return (
        f"On {found['count']:,} labels that {whose} fitted on, {figures}. {found['changed']:,} "
        f"answers change; {found['better']:,} are better and {found['worse']:,} worse. {verdict}"
    )
