"""The progress bar of the commands that score members."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def scoring_bar(total: int | None = None) -> "tqdm[Any]":
    from tqdm import tqdm

    return tqdm(desc="Scoring", total=total, unit="sample", delay=1, disable=None)
