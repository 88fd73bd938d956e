"""What a policy's `precision` comes to, for callers and people."""

from typing import Any

from covey_selector.precision import Promise


def view(promise: Promise, precision: float) -> dict[str, Any]:
    asked = f"{100 * precision:g}%"
    if promise.threshold is not None:
        sure = f"About {promise.share:.0%} of answers are sure"
        text = f"{sure}, and at least {asked} of those are right."
    elif promise.more_labels:
        text = (
            f"No answer is sure: promising {asked} needs about {promise.more_labels:,} more labels."
        )
    else:
        text = (
            f"No answer is sure: the pool's scores do not show even its surest answers to be right "
            f"{asked} of the time. Add labels, and let `covey audit` look for wrong ones."
        )
    if promise.reachable:
        text += f" Today's scores allow --precision {promise.reachable:g}."
    return {
        "asked": precision,
        "threshold": promise.threshold,
        "share": promise.share,
        "more_labels": promise.more_labels,
        "text": text,
    }
