"""Class names in lines: plain, numbered in any order, or a table with or without a header."""

import csv
import re
from collections.abc import Sequence

from covey_core.class_names import loose
from covey_core.errors import BadInput
from covey_export.importing.name_maps import by_number, is_number, is_run

HEADINGS = (
    *("display name", "name", "names", "class name", "class names", "classname", "label name"),
    *("label", "labels", "class", "classes", "category", "categories"),
)
"""Of a column of names, the surest first."""

_INDEX_HEADINGS = ("index", "idx", "class index", "id", "class id", "classid", "label id", "number")
_SEPARATORS = "\t;|,"
_MOST_ABOVE = 4  # a title and a header
_LEADING = re.compile(
    r"(?P<n>[0-9]{1,9})(?:\.0)?(?P<mark>\s*(?:[:,)]|=>?|->)\s*|\.\s+|\s+-\s+|\s+)(?P<name>.+)"
)
_TRAILING = re.compile(r"(?P<name>.*?[^\s:=])(?P<mark> ?[:=] *| +)(?P<n>[0-9]{1,9})")
_LONGEST_LINE = 2000


def names_in_lines(text: str) -> list[str]:
    lines = [line.strip(" ") for line in text.splitlines() if line.strip(_SEPARATORS + " \xa0")]
    if len(lines) == 1:
        separator = next((s for s in _SEPARATORS if s in lines[0]), ",")
        lines = _rows(lines, separator)[0]
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise BadInput(f"a name is over {_LONGEST_LINE} characters long.")
    for separator in _SEPARATORS:
        if names := _table(_rows(lines, separator), separator):
            return names
    lines = [line.strip(_SEPARATORS + " \xa0") for line in lines]
    return _numbered(lines, _LEADING) or _numbered(lines, _TRAILING) or _plain(lines)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    try:
        rows = [next(csv.reader([x], delimiter=separator, skipinitialspace=True)) for x in lines]
    except csv.Error as error:
        raise BadInput(f"a line is not text in columns ({error}).") from error
    rows = [[cell.strip() for cell in row] for row in rows]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def _table(rows: list[list[str]], separator: str) -> list[str] | None:
    """The names, if the rows have a column of numbers, or a header with a column of names."""
    width = len(rows[-1]) if rows else 0
    for start in range(min(_MOST_ABOVE, len(rows) - 2) + 1 if width > 1 else 0):
        body, header = rows[start:], [loose(cell) for cell in rows[start - 1]] if start else []
        numeric = [c for c in range(min(map(len, body))) if all(is_number(r[c]) for r in body)]
        if min(map(len, body)) > 1 and (numeric or (header[1:] and set(header) & set(HEADINGS))):
            return _columns(body, header, numeric, separator)
    return None


def _columns(
    body: list[list[str]], header: list[str], numeric: list[int], separator: str
) -> list[str]:
    def headed(headings: Sequence[str], among: Sequence[int]) -> list[int]:
        return [c for heading in headings for c in among if header[c : c + 1] == [heading]]

    widths = set(map(len, body))
    runs = [c for start in (0, 1) for c in numeric if is_run([row[c] for row in body], start)]
    index = next(iter(headed(_INDEX_HEADINGS, numeric) or runs or numeric), None)
    for column in headed(_INDEX_HEADINGS, range(min(widths))) if index is None else ():
        if any(is_number(row[column]) for row in body):
            raise BadInput(f"its column {header[column]!r} does not number every name.")
    others = [column for column in range(min(widths)) if column != index]
    words = [column for column in others if column not in numeric] or others
    words = [c for c in words if not all(re.fullmatch(r"n\d+", row[c]) for row in body)] or words
    if index == 0 and (len(header) == 2 < max(widths) or (not header and len(widths) > 1)):
        names = [f"{separator} ".join(row[1:]) for row in body]  # names with unquoted commas
    elif len(chosen := headed(HEADINGS, words)[:1] or words) == 1:
        names = [row[chosen[0]] for row in body]
    else:
        raise BadInput("several of its columns could hold the names; head the right one `name`.")
    if index is None:
        return names
    return by_number([(row[index], name) for row, name in zip(body, names, strict=True)])


def _numbered(lines: Sequence[str], form: re.Pattern[str]) -> list[str] | None:
    found = [form.fullmatch(line) for line in lines]
    matches = [match for match in found if match]
    if len(matches) < 2:
        return None
    numbers, names = [int(m["n"]) for m in matches], [_unquoted(m["name"]) for m in matches]
    counts = is_run(numbers, 0) or is_run(numbers, 1)
    if not all(match["mark"].strip() for match in matches):
        # Only spaces set the numbers off, so they may be part of the names, as in "2 stars".
        alike = len(set(names)) < len(names) and len(set(names)) <= max(2, len(names) / 2)
        nearly = form is _LEADING and max(numbers) < 2 * len(lines) and len(matches) == len(lines)
        if alike or not (counts or nearly) or (form is _TRAILING and 0 not in numbers):
            return None
    above = found.index(matches[0])
    if all(found[above:]) and above <= _MOST_ABOVE:
        return by_number(list(zip(numbers, names, strict=True)))
    if 2 * len(matches) > len(lines):
        odd = lines[found.index(None, above if None in found[above:] else 0)]
        raise BadInput(f"most of its lines are numbered, but not {odd[:60]!r}.")
    return None


def _plain(lines: Sequence[str]) -> list[str]:
    numbered = [x for x in lines if re.search(r"^[0-9]+ *[,;|\t] *\D|\D *[,;|\t] *[0-9]+$", x)]
    if len(numbered) >= max(2, len(lines) / 2):
        raise BadInput(f"lines such as {numbered[0][:60]!r} are numbered, but not all alike.")
    return [_unquoted(line) for line in lines if not re.match(r"#\s", line)]


def _unquoted(name: str) -> str:
    quoted = re.fullmatch(r"""(['"])(.*)\1""", name)
    return quoted[2].replace('""', '"') if quoted else name
