"""`covey select`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covey.options import PATH, SEED, K, json_option, option, percent, report, say, table
from covey_core.errors import BadInput

if TYPE_CHECKING:
    from covey.commands.scores import Source
    from covey_selector.classes.gain import Gain
    from covey_selector.classes.selection import Selection, Size


@click.command()
@click.argument("source", type=PATH)
@option("--k", type=K, default="auto", help="The ensemble's size; auto lets the method choose.")
@option(
    "--method",
    help="soft-margin (the default; pareto for tables), log-margin, brier, accuracy, diversity, "
    "mdm, pareto or random.",
)
@option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    help="With --k auto, the accuracy to give up for a smaller ensemble (0.002). "
    "For pareto, the loss (0).",
)
@option("--seed", type=SEED, default=0, help="For random, pareto and the cross-validation.")
@json_option
def select(
    source: Path, k: "Size", method: str | None, tolerance: float | None, seed: int, as_json: bool
) -> None:
    """Choose k members, and say whether they beat the best single one.

    SOURCE is a scored pool, or an .npz with probabilities (M×N×C), labels and optionally names.
    """
    from covey.commands.scores import open_source
    from covey_selector.classes.selection import METHODS, check_choice
    from covey_selector.intervals import INTERVAL_METHODS

    if tolerance is not None and not tolerance >= 0:
        raise BadInput("--tolerance must be a number from 0 to 1.")
    scores = open_source(source)
    method = method or scores.default_method
    try:
        check_choice(len(scores.names), k, method, INTERVAL_METHODS if scores.interval else METHODS)
    except ValueError as error:
        raise BadInput(str(error)) from error
    choose = _intervals if scores.interval else _classifiers
    chosen, details, lines = choose(scores, k, method, seed, tolerance)
    front = [([scores.names[i] for i in point.members], point.loss) for point in chosen.front]
    value = {
        "method": method,
        "order": chosen.members,
        "members": [scores.names[i] for i in chosen.members],
        "k": chosen.k,
        "samples": len(scores.labels),
        **details,
    }
    if front:
        value["front"] = [{"k": len(m), "members": m, "loss": loss} for m, loss in front]
        rows = [(len(m), f"{loss:.4f}", " ".join(m)) for m, loss in front]
        lines += ["", "The Pareto front:", table(["size", "loss", "members"], rows)]
    heading = f"{method} chose {chosen.k} of {len(scores.names)} on {len(scores.labels):,} samples."
    report(as_json, value, "\n".join([heading, *lines]))
    for warning in details["warnings"]:
        say(f"Warning: {warning}")


def _classifiers(
    scores: "Source", k: "Size", method: str, seed: int, tolerance: float | None
) -> tuple["Selection", dict[str, Any], list[str]]:
    from covey_selector.classes import selection
    from covey_selector.classes.duplicates import duplicate_warnings
    from covey_selector.classes.gain import cross_validated_gain
    from covey_selector.classes.voting import accuracy_curve, member_accuracy

    data, names = (scores.outputs, scores.labels), scores.names
    chosen = selection.select(*data, k, method, seed=seed, tolerance=tolerance)
    curve, alone = accuracy_curve(*data, chosen.members), member_accuracy(*data)
    rows = [
        (step, names[i], percent(alone[i]), percent(curve[step - 1]))
        for step, i in enumerate(chosen.members, 1)
    ]
    lines = [table(["step", "member", "alone", "vote"], rows)]
    details: dict[str, Any] = {"accuracy": curve, "gain": None}
    if k == "auto":
        default = 0.0 if method == "pareto" else selection.DEFAULT_TOLERANCE
        details["tolerance"] = within = default if tolerance is None else tolerance
        measure = "the lowest loss" if method == "pareto" else "the best accuracy along the order"
        lines.append(f"This is the smallest ensemble within {within:g} of {measure}.")

    best = int(alone.argmax())
    details["best_single"] = {"member": names[best], "accuracy": float(alone[best])}
    costs = scores.costs_ms or [1.0] * len(names)
    ratio = sum(costs[i] for i in chosen.members) / costs[best]
    spent = sum(costs[i] for i in chosen.members) if scores.costs_ms else None
    details["cost"] = {"times_best_single": ratio, "ms": spent}
    if k == 1 or len(names) == 1:
        lines.append("One member alone is no ensemble, so there is no gain to estimate.")
    elif len(scores.labels) < 2:
        lines.append("One sample is too few to tell whether an ensemble helps.")
    else:
        gain = cross_validated_gain(*data, k, method, seed=seed, tolerance=tolerance)
        details["gain"] = {"value": gain.value, **asdict(gain), "verdict": gain.verdict}
        basis = f"{spent:.3g} ms a sample on one core" if spent else "if all members cost alike"
        lines += [
            "",
            f"Cross-validated, the ensemble scores {gain.ensemble:.2%} and the best single member "
            f"{gain.single:.2%}.",
            f"Gain: {100 * gain.value:+.2f} points (95% interval {100 * gain.low:+.2f} to "
            f"{100 * gain.high:+.2f}), for {ratio:.1f}× the compute ({basis}).",
            _verdict(gain, names[best], len(scores.labels)),
        ]
    details["warnings"] = duplicate_warnings(scores.outputs, names)
    return chosen, details, lines


def _verdict(gain: "Gain", best: str, samples: int) -> str:
    return {
        "ensemble_helps": "The ensemble is more accurate than one model.",
        "one_is_enough": f"One model is enough: {best} alone does about as well, or better.",
        "too_few_samples": f"{samples:,} samples are too few to tell whether the ensemble helps. "
        "Score the pool on more.",
    }[gain.verdict]


def _intervals(
    scores: "Source", k: "Size", method: str, seed: int, tolerance: float | None
) -> tuple["Selection", dict[str, Any], list[str]]:
    """Here `accuracy` is the share of targets that the voted interval holds."""
    from covey_selector.intervals import coverage_and_width, median_vote, select_intervals

    task, bounds, targets = scores.interval, scores.outputs, scores.labels
    assert task is not None
    chosen = select_intervals(
        bounds,
        targets,
        k,
        method,
        scale=task.scale,
        coverage=task.coverage,
        seed=seed,
        tolerance=tolerance,
    )
    covered, widths, rows = [], [], []
    for step, member in enumerate(chosen.members, 1):
        coverage, width = coverage_and_width(median_vote(bounds[chosen.members[:step]]), targets)
        covered.append(coverage)
        widths.append(width)
        rows.append((step, scores.names[member], percent(covered[-1]), f"{widths[-1]:.4g}"))
    details = {"accuracy": covered, "width": widths, "warnings": []}
    return chosen, details, [table(["step", "member", "coverage", "mean width"], rows)]
