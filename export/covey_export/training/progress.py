"""Showing how far a training is."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, done: int = 0) -> "tqdm[Any]":
    """A live bar in a terminal, and an occasional one in a log."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title, total=total, initial=done, unit=unit, smoothing=0.05, mininterval=interval
    )
