"""Class names in JSON, YAML or a Python literal: lists, and maps in either direction."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml

from covey_core.errors import BadInput
from covey_core.text import first_of

KEYS = (
    *("classes", "class_names", "names", "labels", "id2label", "label2id", "label_names"),
    *("class_labels", "class_indices", "class_to_idx", "idx_to_class", "label_map", "categories"),
)
"""What tools call the list, in metadata and in files."""

_NAME_FIELDS = ("display_name", "name", "class_name", "label", "class")
_INDEX_FIELDS = ("index", "id", "class_id", "idx")
_YAML = re.compile(rf"^(?:{'|'.join(KEYS)}):|\A\s*(?:---|- +\S.*\n- )", re.MULTILINE)
_MARKUP = re.compile(
    r"""[{}] | \A\s*(?:
        \[(?![\w ]+\]\s*\n[^=]*\Z)  # a list, but not a first name such as [unknown]
        | \(\s*['"] | [\w. ]+[(=]\s*[\[(]  # a tuple, a call or an assignment
        | <[?!] | <\w[\s\S]*</  # XML
    )""",
    re.VERBOSE,
)


def is_structured(text: str) -> bool:
    return bool(_MARKUP.search(text) or _YAML.search(text))


def names_in_structure(text: str) -> list[str]:
    parsers: list[Callable[[str], Any]] = [json.loads, _literal]
    for parse in [*parsers, _yaml] if _YAML.search(text) else parsers:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, yaml.YAMLError):
            return names_of(parse(text.strip()))
    raise BadInput("it looks structured, but is not valid JSON, YAML or a Python literal.")


def names_of(value: Any) -> list[str]:
    """The names in a parsed value, in the order of their numbers."""
    if isinstance(value, dict):
        for key in KEYS:
            if isinstance(value.get(key), dict | list):
                return names_of(value[key])
        return _from_pairs(list(value.items()))
    if isinstance(value, list | tuple):
        if value and all(isinstance(v, dict) and _field(v, _INDEX_FIELDS) for v in value):
            return by_number([(v[_field(v, _INDEX_FIELDS)], _name(v)) for v in value])
        pairs = all(isinstance(v, list | tuple) and len(v) == 2 for v in value)
        if pairs and any(all(is_number(v[side]) for v in value) for side in (0, 1)):
            return _from_pairs(value)
        return [_name(item) for item in value]
    raise BadInput("it holds neither a list nor a map.")


def is_run(numbers: Sequence[Any], start: int) -> bool:
    """Whether these are the numbers from `start` on, in any order."""
    if not all(map(is_number, numbers)):
        return False
    return sorted(map(_whole, numbers)) == list(range(start, start + len(numbers)))


def by_number(pairs: Sequence[tuple[Any, str]]) -> list[str]:
    """Names in the order of their numbers, which count from 0 or from 1."""
    numbers = [number for number, _ in pairs]
    if not (is_run(numbers, 0) or is_run(numbers, 1)):
        shown = first_of([str(number)[:20] for number in numbers], 8)
        raise BadInput(f"its numbers ({shown}) do not count from 0 or 1 without a gap or repeat.")
    return [name for _, name in sorted(pairs, key=lambda pair: _whole(pair[0]))]


def _from_pairs(pairs: Sequence[Sequence[Any]]) -> list[str]:
    keys, values = ([pair[side] for pair in pairs] for side in (0, 1))
    readings = next(filter(None, (list(_readings(keys, values, start)) for start in (0, 1))), [])
    if len(readings) == 2 and readings[0] != readings[1]:
        if readings[1] != sorted(readings[1]):  # as Keras and torchvision order 1, 10, 2
            raise BadInput("it maps numbers to numbers, and either side could be the names.")
        return readings[1]
    for numbers in () if readings else (keys, values):
        if all(map(is_number, numbers)):
            by_number([(number, "") for number in numbers])
    if not readings:
        raise BadInput("it maps neither numbers to names nor names to numbers.")
    return readings[0]


def _readings(keys: list[Any], values: list[Any], start: int) -> Iterator[list[str]]:
    for numbers, names in ((keys, values), (values, keys)):
        if is_run(numbers, start):
            yield by_number(list(zip(numbers, map(_name, names), strict=True)))


def _name(value: Any) -> str:
    """Keras's index of ImageNet gives each class as [WordNet id, name]."""
    if isinstance(value, dict) and (field := _field(value, _NAME_FIELDS)):
        value = value[field]
    elif isinstance(value, list | tuple) and len(value) in (1, 2):
        has_id = isinstance(value[0], str) and re.fullmatch(r"\S*\d\S*|/m/\S+", value[0])
        value = value[-1] if has_id or len(value) == 1 else value
    if not isinstance(value, str | int):
        raise BadInput(f"it holds a {type(value).__name__} where a name should be.")
    return str(value)


def _field(record: dict[Any, Any], fields: Sequence[str]) -> str | None:
    return next((field for field in fields if field in record), None)


def is_number(value: Any) -> bool:
    """A whole number, also as a spreadsheet writes it: `2.0`."""
    text = str(value).strip() if type(value) in (int, float, str) else ""
    return bool(re.fullmatch(r"-?[0-9]{1,9}(?:[.,]0+)?", text))


def _whole(number: Any) -> int:
    return int(re.split("[.,]", str(number))[0])


def _literal(text: str) -> Any:
    if re.match(r"""\[\s*(['"])[^'"]*\1\s+['"]""", text):
        raise ValueError("Python would join the names of a printed numpy array into one.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)


def _yaml(text: str) -> Any:
    return yaml.load(text, yaml.BaseLoader)  # only text: a class named `no` is not False
