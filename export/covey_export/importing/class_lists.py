"""The names of a foreign model's outputs, and their places among a pool's classes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from covey_core.class_names import loose, places_in
from covey_core.errors import BadInput
from covey_core.files import read_utf8
from covey_core.names import printable
from covey_export.importing.name_lines import HEADINGS, names_in_lines
from covey_export.importing.name_maps import KEYS, is_structured, names_in_structure, names_of

IN_THE_POOLS_ORDER = (
    "does not name its classes, so they are taken to be in the pool's order. If they are not, "
    "remove it, and add it with --classes FILE."
)
NUMBERED = (
    "does not name its classes, so they are numbered from 0. To name them, add it to a new pool "
    "with --classes FILE."
)

_LONGEST_LIST = 10 << 20


def read_class_file(path: Path) -> list[str]:
    """The names in the order of the outputs, from lines, numbered lines, JSON or YAML."""
    if path.stat().st_size > _LONGEST_LIST:
        raise BadInput(f"{path} is over 10 MiB, too large for a list of class names.")
    text = read_utf8(path, "Save it as UTF-8, one name a line.")
    try:
        names = names_in_text(text)
    except BadInput as error:
        raise BadInput(
            f"The class names in {path} cannot be read: {error} Give --classes a file with one "
            'name a line, or a JSON list such as ["cat", "dog"], in the order of the outputs.'
        ) from error
    if not names:
        raise BadInput(f"{path} names no classes. Write one name a line.")
    return names


def classes_in_metadata(metadata: Mapping[str, str]) -> list[str] | None:
    """Exporters write JSON, a Python literal (Ultralytics) or plain separated names."""
    lowered = {key.lower(): value for key, value in metadata.items()}
    for key in (key for key in KEYS if lowered.get(key)):
        try:
            names = names_in_text(lowered[key][:_LONGEST_LIST])
        except BadInput as error:
            raise BadInput(
                f"The class names in its metadata {key!r} cannot be read: {error} "
                "Name them with --classes FILE."
            ) from error
        if len(names) > 1:
            return names
    return None


def classes_in_config(config: Path | None) -> list[str] | None:
    """From a Hugging Face or timm `config.json`, unless it holds only stand-ins."""
    with suppress(BadInput, ValueError, RecursionError):
        names = names_of(json.loads(config.read_bytes())) if config else []
        if len(names) > 1 and names[0] != "LABEL_0":
            return distinct(names)
    return None


def less_heading(names: Sequence[str], outputs: int) -> Sequence[str]:
    """Only the count tells a column's heading from a class named `label`."""
    return names[1:] if len(names) == outputs + 1 and loose(names[0]) in HEADINGS else names


def output_order(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """For each of the pool's classes, the index of the output with its name."""
    places = places_in(names, classes)
    if absent := sorted(set(range(len(classes))) - set(places)):
        raise BadInput(f"It has no output named {classes[absent[0]]!r}.", "unknown_class")
    return sorted(range(len(names)), key=places.__getitem__)


def distinct(names: Sequence[str]) -> list[str]:
    """Tell repeats apart: ImageNet has two "crane"s."""
    names = [printable(name).strip() for name in names]
    if not all(names):
        raise BadInput(f"the name of output {names.index('')} is empty.")
    taken, result = set(names), []
    counts: dict[str, int] = {}
    for name in names:
        unique = name
        while name in counts and unique in taken:
            counts[name] += 1
            unique = f"{name} ({counts[name]})"
        counts.setdefault(name, 1)
        taken.add(unique)
        result.append(unique)
    return result


def names_in_text(text: str) -> list[str]:
    return distinct(names_in_structure(text) if is_structured(text) else names_in_lines(text))
