"""The names of a foreign model's outputs, and their places among a pool's classes."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from covey_core.class_names import places_in
from covey_core.errors import BadInput
from covey_core.names import printable

_METADATA_KEYS = ("classes", "class_names", "names", "labels", "id2label")
_LONGEST_LIST = 10 << 20


def read_class_file(path: Path) -> list[str]:
    """One name a line, in the order of the outputs; or a JSON list, or a map from index to name."""
    if path.stat().st_size > _LONGEST_LIST:
        raise BadInput(f"{path} is over 10 MiB, too large for a list of class names.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8, one name a line.") from error
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8, one name a line.")
    names = _structured(text) or [line for line in text.splitlines() if line.strip()]
    if not names:
        raise BadInput(f"{path} names no classes. Write one name a line.")
    return _tidy(names)


def classes_in_metadata(metadata: Mapping[str, str]) -> list[str] | None:
    """Exporters write JSON, a Python literal (Ultralytics) or plain separated names."""
    lowered = {key.lower(): value for key, value in metadata.items()}
    for text in (lowered[key].strip() for key in _METADATA_KEYS if lowered.get(key)):
        names = _structured(text) or re.split("\n" if "\n" in text else ",", text)
        if len(names) > 1 and all(name.strip() for name in names):
            return _tidy(names)
    return None


def output_order(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """For each of the pool's classes, the index of the output with its name."""
    places = places_in(names, classes)
    if absent := sorted(set(range(len(classes))) - set(places)):
        raise BadInput(f"It has no output named {classes[absent[0]]!r}.", "unknown_class")
    return sorted(range(len(names)), key=places.__getitem__)


def _structured(text: str) -> list[str] | None:
    if not text.lstrip().startswith(("[", "{")) or len(text) > _LONGEST_LIST:
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(text.strip())
            if isinstance(value, dict):
                value = value.get("id2label", value)
                by_index = {int(index): name for index, name in value.items()}
                value = [by_index[index] for index in range(len(by_index))]
        except (ValueError, SyntaxError, TypeError, KeyError, AttributeError, RecursionError):
            continue
        if isinstance(value, list) and all(isinstance(name, str | int) for name in value):
            return [str(name) for name in value]
    return None


def _tidy(names: Sequence[str]) -> list[str]:
    """Drop numbering ("0 cat", "1 dog"), and tell repeats apart: ImageNet has two "crane"s."""
    names = [printable(name).strip() for name in names]
    numbered = [re.fullmatch(rf"{i}(?:[:,]\s*|\s+)(\S.*)", name) for i, name in enumerate(names)]
    if all(numbered):
        names = [match[1] for match in numbered if match]
    taken, distinct = set(names), []
    seen: set[str] = set()
    for name in names:
        unique, count = name, 1
        while unique in seen or (count > 1 and unique in taken):
            count += 1
            unique = f"{name} ({count})"
        seen.add(unique)
        distinct.append(unique)
    return distinct
