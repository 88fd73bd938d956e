"""The names of a data set's splits, and which of them serve which purpose."""

import re
from collections.abc import Collection
from typing import Literal

TRAIN, VALID, TEST = "train", "valid", "test"
Purpose = Literal["training", "choosing", "measuring"]

_AFFIX = r"(?:sets?|data|dataset|images?|imgs?|labels?|split|seg|[0-9]+)"
_NAME = re.compile(
    rf"(?:{_AFFIX}[ _-]+)?(?:(?P<train>train(?:ing|val)?)|(?P<valid>val(?:id|idation|idate)?|dev)"
    rf"|(?P<test>test(?:ing)?|eval(?:uation)?|holdout))(?:[ _-]*{_AFFIX}){{0,2}}"
)


def split_named(name: str) -> str | None:
    """`Training_set` and `val2017` name splits; `train station` does not."""
    found = _NAME.fullmatch(name.strip().lower())
    return found.lastgroup if found else None


def splits_for(purpose: Purpose, present: Collection[str]) -> tuple[list[str], str]:
    """The splits to use, if any will do, and what the user should know of that choice."""
    if purpose == "training":
        if TRAIN not in present:
            return [], ""
        # Members are chosen on a part of what they are given, so `valid` has no other job.
        if TEST in present:
            return [s for s in (TRAIN, VALID) if s in present], "Test is kept for `covey evaluate`."
        return [TRAIN], "Valid is kept for `covey evaluate`." if VALID in present else ""
    order = (VALID, TEST, TRAIN) if purpose == "choosing" else (TEST, VALID, TRAIN)
    split = next(split for split in order if split in present)
    if split == TRAIN:
        return [split], "Members that were trained on it will look better than they are."
    if purpose == "measuring":
        flatters = split == VALID or VALID not in present
        return [split], "If `covey pool score` chose members on it, the figures flatter." * flatters
    if split == VALID and TEST in present:
        return [split], "Test is kept for `covey evaluate`. `covey train` fits on valid too."
    return [split], "It now chooses members, so evaluating on it will flatter them."
