"""What the commands say of a pool of classifiers, and of a choice among them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.pool import Scored
from covey_core.text import percent, some, table
from covey_selector.classes.cascade import CASCADE, CASCADE_TOLERANCE
from covey_selector.classes.costs import CHEAPEST, WITHIN, cheapest_of, cost_front
from covey_selector.classes.gain import Gain, cross_validated_gain
from covey_selector.classes.selection import DEFAULT_TOLERANCE
from covey_selector.classes.voting import accuracy_curve, member_accuracy, vote_labels
from covey_selector.search.choice import Cascade, Selection
from covey_tasks.choosing import Choice
from covey_tasks.classes import diagnosis
from covey_tasks.remedies import OtherPreprocessing
from covey_tasks.reporting import FEW_IN_A_CLASS, Doubt, PoolReports
from covey_tasks.shown import Report

_FEW_SAMPLES = 200
_AUTO = {
    "pareto": (0.0, "the smallest", "the lowest loss"),
    CASCADE: (CASCADE_TOLERANCE, "the quickest", "the best accuracy"),
    CHEAPEST: (WITHIN, "the cheapest", "the best accuracy"),
}


class ClassReports(PoolReports):
    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        return [{"accuracy": a} for a in member_accuracy(scored.outputs, scored.labels).tolist()]

    def describe_scores(self, scored: Scored, members: Sequence[str]) -> Report:
        """How much of each class the vote of all members finds."""
        found = scored.labels[vote_labels(scored.outputs) == scored.labels]
        counts, hits = (np.bincount(x, minlength=len(self.names)) for x in (scored.labels, found))
        recalls = (hits / np.maximum(counts, 1)).tolist()
        warnings = _too_small(len(scored.labels), *self._scarce(counts.tolist()))
        warnings += self.selector.warnings(scored, members)
        heading = "Recall of the vote of all members"
        return self._per_class(heading, "recall", counts.tolist(), recalls, warnings)

    def doubts(self, scored: Scored) -> list[Doubt]:
        """By how far the vote's top class leads the label."""
        vote = scored.outputs.mean(axis=0)
        leads = vote.max(axis=1) - vote[np.arange(len(vote)), scored.labels]
        rows = np.flatnonzero(leads > 0).tolist()
        return [Doubt(row, self.names[vote[row].argmax()], float(leads[row])) for row in rows]

    def diagnose(
        self, scored: Scored, member: int, options: Iterable[OtherPreprocessing]
    ) -> str | None:
        said = scored.outputs[member].argmax(axis=1)
        return diagnosis.diagnose(said, scored.labels, self.names, options)

    def account(
        self, scored: Scored, members: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        parts = [
            _steps(scored, members, choice, chosen),
            self._gain(scored, members, choice, chosen),
        ]
        if scored.costs_ms:
            front = _against_cost(scored, members)
            parts.append(Report(front.value) if chosen.cascade else front)
        value = {key: each for part in parts for key, each in part.value.items()}
        lines = [line for part in parts for line in part.lines]
        return Report(value, lines, self.selector.warnings(scored, members))

    def _gain(
        self, scored: Scored, members: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        """What the ensemble gains over the best single member, and at what cost."""
        alone = member_accuracy(scored.outputs, scored.labels)
        best = int(alone.argmax())
        costs = scored.costs_ms or [1.0] * len(members)
        spent = chosen.cascade.cost if chosen.cascade else sum(costs[m] for m in chosen.members)
        value: dict[str, Any] = {
            "gain": None,
            "best_single": {"member": members[best], "accuracy": float(alone[best])},
            "cost": {"times_best_single": spent / costs[best], "ms": scored.costs_ms and spent},
        }
        no_gain = "One member alone is no ensemble, so there is no gain to estimate."
        if choice.k == 1 or len(members) == 1:
            return Report(value, [no_gain])
        if len(scored.labels) < 2:
            return Report(value, ["One sample is too few to tell whether an ensemble helps."])

        def choose(outputs: Array, labels: Array) -> list[int] | Cascade:
            found = self.selector.select(Scored(outputs, labels, costs_ms=costs), choice)
            return found.cascade or found.members

        gain = cross_validated_gain(scored.outputs, scored.labels, choose, choice.seed)
        value["gain"] = {"value": gain.value, **asdict(gain), "verdict": gain.verdict}
        verdict = _verdict(gain, members[best], len(scored.labels))
        if chosen.k == 1:
            enough = f"One model is enough: {members[chosen.order[0]]}."
            return Report(value, [verdict if gain.verdict == "too_few_samples" else enough])
        basis = f"{spent:.3g} ms a sample on one core" if scored.costs_ms else None
        lines = [
            "",
            f"Cross-validated, the ensemble scores {gain.ensemble:.2%} and the best single member "
            f"{gain.single:.2%}.",
            f"Gain: {100 * gain.value:+.2f} points (95% interval {100 * gain.low:+.2f} to "
            f"{100 * gain.high:+.2f}), for {spent / costs[best]:.1f}× the compute "
            f"({basis or 'if all members cost alike'}).",
        ]
        if chosen.cascade:  # which is chosen to be quicker than one model, not better
            how = "less" if gain.high < 0 else "more" if gain.low > 0 else "no less"
            verdict = (
                f"As far as {len(scored.labels):,} samples tell, the cascade is {how} accurate "
                f"than {members[best]} alone, in {spent / costs[best]:.0%} of its time."
            )
        return Report(value, [*lines, verdict])


def _steps(scored: Scored, members: Sequence[str], choice: Choice, chosen: Selection) -> Report:
    curve = accuracy_curve(scored.outputs, scored.labels, chosen.members)
    alone = member_accuracy(scored.outputs, scored.labels)
    rows = [
        (step, members[member], percent(alone[member]), percent(curve[step - 1]))
        for step, member in enumerate(chosen.members, 1)
    ]
    lines = [table(["step", "member", "alone", "vote"], rows)]
    value: dict[str, Any] = {"accuracy": curve, "stages": None}
    if chosen.cascade and chosen.cascade.thresholds:
        stages = _stages(members, chosen.cascade)
        value, lines = value | stages.value, list(stages.lines)
    if choice.k == "auto":
        usual = (DEFAULT_TOLERANCE, "the smallest", "the best accuracy along the order")
        default, which, of = _AUTO.get(choice.method, usual)
        value["tolerance"] = within = default if choice.tolerance is None else choice.tolerance
        lines.append(f"This is {which} ensemble within {within:g} (--tolerance) of {of}.")
    return Report(value, lines)


def _stages(members: Sequence[str], cascade: Cascade) -> Report:
    stages, rows = [], []
    for member, threshold, settles in zip(
        cascade.members, [*cascade.thresholds, None], cascade.settles, strict=True
    ):
        stages.append({"member": members[member], "threshold": threshold, "settles": settles})
        rule = "always" if threshold is None else f"if its top class leads by {threshold:g}"
        rows.append((len(stages), members[member], rule, f"{settles:.0%} of inputs"))
    return Report({"stages": stages}, [table(["stage", "member", "answers", "settles"], rows)])


def _against_cost(scored: Scored, names: Sequence[str]) -> Report:
    assert scored.costs_ms
    front = cost_front(scored.outputs, scored.labels, scored.costs_ms)
    options: list[dict[str, Any]] = [
        {"members": [names[m] for m in o.members], "ms": o.cost, "accuracy": o.accuracy}
        for o in front
    ]
    cheapest = options[front.index(cheapest_of(front))]
    rows = [(f"{o['ms']:.3g}", percent(o["accuracy"]), " ".join(o["members"])) for o in options]
    lines = [
        "",
        "Accuracy against cost, on the samples that chose, so a little flattering:",
        table(["ms", "accuracy", "members"], rows),
        f"The cheapest within a point of the best is {' + '.join(cheapest['members'])}: "
        f"{percent(cheapest['accuracy'])} for {cheapest['ms']:.3g} ms. "
        f"Serve it with --method {CHEAPEST} --k auto.",
    ]
    return Report({"cost_front": options, CHEAPEST: cheapest}, lines)


def _verdict(gain: Gain, best: str, samples: int) -> str:
    return {
        "ensemble_helps": "The ensemble is more accurate than one model.",
        "one_is_enough": f"One model is enough: {best} alone does about as well, or better.",
        "too_few_samples": f"{samples:,} samples are too few to tell whether the ensemble helps. "
        "Score the pool on more.",
    }[gain.verdict]


def _too_small(total: int, absent: list[str], few: list[str]) -> list[str]:
    warnings = []
    if total < _FEW_SAMPLES:
        warnings.append(
            f"{total} validation samples are too few to trust: an accuracy may be off by "
            f"{100 / math.sqrt(total):.0f} points, which can hide the differences between members."
        )
    if absent:
        warnings.append(f"There are no validation samples of {some(absent)}.")
    if few:
        warnings.append(
            f"There are under {FEW_IN_A_CLASS} validation samples of {some(few)}: "
            "too few to trust the recall."
        )
    return warnings
