"""Matching class names as people write them to a pool's classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from covey_core.errors import BadInput
from covey_core.text import first_of

_SEPARATORS = re.compile(r"[\s_/\\:]+")
_JOINING_HYPHEN = re.compile(r"(?<=[^ -])-+(?=[^ -])| -+ ")


class UnknownClass(BadInput):
    """A name stands for none of the classes. One that stands for several is a plain `BadInput`."""

    code = "unknown_class"


def loose(name: str) -> str:
    """A name less its case, spacing and separators: a folder cannot be named `T-shirt/top`.

    A hyphen that touches a word on one side only is a sign, as in `A-` and `-1`, and stays.
    """
    words = _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()
    return _JOINING_HYPHEN.sub(" ", words)


def match_classes(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The index in `classes` of each name: an exact match, or else the only loose one."""
    exact = {name: index for index, name in enumerate(classes)}
    similar = defaultdict(list)
    for index, name in enumerate(classes):
        similar[loose(name)].append(index)
    indices = []
    for name in names:
        found = [exact[name]] if name in exact else similar[loose(name)]
        if len(found) != 1:
            listed = first_of([classes[i] for i in found] or classes, 12)
            if found:
                text = f"The class {name!r} could be any of: {listed}. Rename it."
                raise BadInput(text, UnknownClass.code)
            raise UnknownClass(
                f"The class {name!r} is not among the pool's classes: {listed}. Rename it."
            )
        indices.append(found[0])
    return indices


def places_in(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The index in `classes` of each name. "tench" also finds "n01440764 tench, Tinca tinca".

    But where the names hold both "oak" and "oak, red", those are two classes.
    """
    whole = set(map(loose, classes))
    spelt_out = set(map(loose, names))
    owners = defaultdict(set)
    for name in (name for name in classes if loose(name) not in spelt_out):
        for synonym in re.split(r",|(?<=^n\d{8})\s", name):
            owners[loose(synonym)].add(name)
    resolved = [
        next(iter(owners[key])) if key not in whole and len(owners[key]) == 1 else name
        for name, key in zip(names, map(loose, names), strict=True)
    ]
    strangers = [name for name in resolved if loose(name) not in whole]
    if strangers and list(classes) == [str(index) for index in range(len(classes))]:
        raise UnknownClass(
            f"The class {strangers[0]!r} has no place in a pool whose classes are only numbered, "
            f"0 to {len(classes) - 1}. Use those numbers, or make the pool again with --classes."
        )
    return match_classes(resolved, classes)
