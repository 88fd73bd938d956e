"""Matching class names as people write them to a pool's classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from covey_core.errors import BadInput


def loose(name: str) -> str:
    """A name less its case, spacing and separators: a folder cannot be named `T-shirt/top`."""
    return re.sub(r"[\s_\-/\\:]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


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
            shown = [classes[i] for i in found] or classes
            listed = ", ".join(shown[:12]) + (", …" if len(shown) > 12 else "")
            problem = "could be any of" if found else "is not among the pool's classes"
            raise BadInput(f"The class {name!r} {problem}: {listed}. Rename it.", "unknown_class")
        indices.append(found[0])
    return indices


def places_in(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The index in `classes` of each name. "tench" also finds "n01440764 tench, Tinca tinca"."""
    whole = set(map(loose, classes))
    owners = defaultdict(set)
    for name in classes:
        for synonym in re.split(r",|(?<=^n\d{8})\s", name):
            owners[loose(synonym)].add(name)
    resolved = [
        next(iter(owners[key])) if key not in whole and len(owners[key]) == 1 else name
        for name, key in zip(names, map(loose, names), strict=True)
    ]
    strangers = [name for name in resolved if loose(name) not in whole]
    if strangers and list(classes) == [str(index) for index in range(len(classes))]:
        raise BadInput(
            f"The class {strangers[0]!r} has no place in a pool whose classes are only numbered, "
            f"0 to {len(classes) - 1}. Use those numbers, or make the pool again with --classes.",
            "unknown_class",
        )
    return match_classes(resolved, classes)
