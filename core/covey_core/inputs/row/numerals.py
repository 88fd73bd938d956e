"""Numbers as spreadsheets write them: a decimal point or comma, and thousands in groups."""

import re
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
_GROUP_MARKS: dict[Mark, str] = {".": ",", ",": "."}
_SPELLINGS = {
    mark: re.compile(
        rf"[+\-−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} \u00a0\u202f'’]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in _GROUP_MARKS.items()
}
_DECORATION = " \u00a0$€£¥₹%()+-−"
_GROUPS = {" ": None, "\u00a0": None, "\u202f": None, "'": None, "’": None, "−": "-"}
_PLAIN = {
    ".": str.maketrans({**_GROUPS, ",": None}),
    ",": str.maketrans({**_GROUPS, ".": None, ",": "."}),
}


def parse(text: str, mark: Mark) -> float | None:
    """The number that `text` spells with this decimal mark, if any."""
    return float(text.translate(_PLAIN[mark])) if _SPELLINGS[mark].fullmatch(text) else None


def is_missing(text: str) -> bool:
    """Whether a cell of a numeric column says that it has no value."""
    return text.casefold() in _MISSING


def looks_numeric(text: str) -> bool:
    """Whether a number was meant. `12%` and `$5` count, so that they never pass for categories."""
    return any(pattern.fullmatch(text.strip(_DECORATION)) for pattern in _SPELLINGS.values())


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark that most of the telling cells have. `1,5` tells; `15` and `1,500` do not."""
    lead = sum(
        bool(_SPELLINGS["."].fullmatch(cell)) - bool(_SPELLINGS[","].fullmatch(cell))
        for cell in cells
        if "." in cell or "," in cell
    )
    return None if lead == 0 else "." if lead > 0 else ","
