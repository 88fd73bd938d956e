"""From one row of a table, keyed by column name, to a member's input."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.errors import BadInput
from covey_core.inputs.row import numerals
from covey_core.inputs.specs import Column, TableSpec
from covey_core.text import first_of

LARGEST = 1e30
_LONGEST_TEXT = 1000


def encode_row(row: Mapping[str, object], spec: TableSpec) -> Array:
    """Float32, one value a column. Keys that are not columns are passed over."""
    keys = match_columns([column.name for column in spec.columns], row)
    values = [encode_value(c, row[key]) for c, key in zip(spec.columns, keys, strict=True)]
    return np.array(values, np.float32)


def match_columns(names: Sequence[str], keys: Collection[str]) -> list[str]:
    """The key for each name: the same, or else the only one that differs in case or spacing."""
    absent = [name for name in names if name not in keys]
    if not absent:
        return list(names)
    similar: dict[str, list[str]] = {}
    for key in sorted(set(keys) - set(names)):
        similar.setdefault(loose(key[:_LONGEST_TEXT]), []).append(key)
    found: dict[str, str] = {}
    for name in absent:
        candidates = similar.get(loose(name))
        if not candidates:
            raise BadInput(f"The column {name!r} is missing.", "missing_value")
        if len(candidates) > 1 or candidates[0] in found.values():
            raise BadInput(
                f"{candidates[0][:60]!r} is ambiguous. Spell the column {name!r} exactly.",
                "bad_value",
            )
        found[name] = candidates[0]
    return [found.get(name, name) for name in names]


def encode_value(column: Column, cell: object) -> float:
    """A number as it is, or a category's index."""
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        raise BadInput(f"The column {column.name!r} has no value.", "missing_value")
    if column.categories is not None:
        return _category(column.name, column.categories, cell)
    try:
        number = float(cell) if isinstance(cell, int | float | str) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if isinstance(cell, bool) or not abs(number) <= LARGEST:
        raise BadInput(
            f"The column {column.name!r} is {_shown(cell)}, which is not a usable number.",
            "bad_value",
        )
    return number


def folded(text: str) -> str:
    """A category less its case and spacing. Unlike in a name, signs count: `A-` is not `A`."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def spellings(cells: Iterable[str]) -> dict[str, str]:
    """For each word, commonest first, the commonest that differs from it only in case or spacing.

    Codes of one or two letters, such as `Aa` and `AA`, stay apart.
    """
    commonest: dict[str, str] = {}
    spelled = {}
    for cell, _ in Counter(cells).most_common():
        key = folded(cell)
        spelled[cell] = commonest.setdefault(key if len(key) > 2 or key == "no" else cell, cell)
    return spelled


def number_name(number: float) -> str:
    """The name of a class that is a number: `1` for 1.0."""
    return repr(number + 0.0).removesuffix(".0")


def _category(name: str, categories: tuple[str, ...], cell: object) -> int:
    if isinstance(cell, str | int | float):
        text = str(cell)[:_LONGEST_TEXT]
        if text in categories:
            return categories.index(text)
        similar, number = _by_folded(categories), numerals.parse(text, ".")
        found = similar.get(folded(text))
        if not found and number is not None:
            found = similar.get(number_name(number))
        if found and len(found) == 1:
            return found[0]
    known = first_of(categories, 12)
    raise BadInput(f"The column {name!r} is {_shown(cell)}, which is none of {known}.", "bad_value")


@lru_cache(maxsize=256)
def _by_folded(categories: tuple[str, ...]) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, category in enumerate(categories):
        indices.setdefault(folded(category), []).append(index)
    return indices


def _shown(cell: object) -> str:
    if isinstance(cell, list | dict):
        return "a list" if isinstance(cell, list) else "an object"
    if isinstance(cell, int) and abs(cell) > LARGEST:
        return f"beyond {LARGEST:g}"
    return repr(cell[:60] if isinstance(cell, str) else cell)
