"""What one drill found."""

from dataclasses import dataclass
from pathlib import Path

from harness.traffic import Traffic


@dataclass(frozen=True)
class Setup:
    folder: Path
    short: bool
    minutes: float


@dataclass(frozen=True)
class Outcome:
    """`correct` is about answers and state, and fails the run. `in_time` is only reported."""

    found: str
    correct: bool
    in_time: bool = True


def counts(traffic: Traffic) -> str:
    return f"{len(traffic.log):,} answers, {len(traffic.failed)} failed, {len(traffic.wrong)} wrong"


def flawless(traffic: Traffic) -> bool:
    return bool(traffic.log) and not traffic.failed and not traffic.wrong
