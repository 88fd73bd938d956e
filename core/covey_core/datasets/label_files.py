"""Labels in a CSV file beside the inputs: `file,label`, or Roboflow's one column a class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from covey_core.class_names import loose
from covey_core.datasets.csv_file import read_table
from covey_core.datasets.splits import TRAIN, VALID, split_named
from covey_core.errors import BadInput
from covey_core.inputs.row.encoding import spellings

_FILES = (
    *("file", "filename", "file name", "path", "filepath", "filepaths", "file path"),
    *("image", "image name", "image path", "image id", "picture", "id", "sound", "audio", "fname"),
)
_LABELS = (
    "label",
    "labels",
    "class",
    "class name",
    "classname",
    "classid",
    "category",
    "target",
    "tags",
)
_SPLITS = ("split", "set", "subset", "partition", "data set", "dataset", "is valid")
_MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}
_NO_LABEL = ("", "unlabeled", "unlabelled")
_MOST_WITH_SEVERAL = 0.2
_MARKED = "one column a class"


@dataclass(frozen=True)
class Row:
    """`path` is None where no file has the row's `name`; a picture may have several `labels`."""

    name: str
    path: Path | None
    labels: tuple[str, ...]
    split: str


def is_label_file(path: Path) -> bool:
    """Kaggle's sample submission holds made-up labels."""
    return path.suffix.lower() in (".csv", ".tsv") and "submission" not in path.name.lower()


def read_labels(
    table: Path, files: Sequence[Path], several: bool = False
) -> tuple[list[Row], str] | None:
    """The rows, and words for where their labels are. None if it labels none of the `files`.

    With `several`, a cell may list labels.
    """
    finder = _Finder(table, files)
    columns = {name: list(c) for name, c in read_table(table, _FILES + _LABELS).cells.items()}
    by_heading = sorted(columns, key=lambda name: loose(name) not in _FILES)
    source = max(by_heading, key=lambda name: finder.merit(columns[name]))
    if len(columns) < 2 or not finder.merit(columns[source])[1]:
        return None
    if finder.matches(source):  # no header
        source = f"column {list(columns).index(source) + 1}"
        columns = {f"column {n}": [k, *v] for n, (k, v) in enumerate(columns.items(), 1)}
    names = columns.pop(source)
    if {"xmin", "ymin"} <= {loose(name).replace(" ", "") for name in columns}:
        raise BadInput(f"{table} holds boxes. Export the data set for classification.")
    splits = _take_splits(columns) or [""] * len(names)
    if not columns:
        return None
    labels, where = _labels(table, columns)
    if several:
        labels = _listed(labels) if where != _MARKED else labels
    elif _count_of_several(labels) > _MOST_WITH_SEVERAL * len(labels):
        raise BadInput(
            f"{table} gives many files several classes; each needs exactly one. For several "
            "labels at once, train with --task labels."
        )
    rows = zip(names, labels, splits, strict=True)
    return [Row(name, finder.find(name, split), found, split) for name, found, split in rows], where


def _take_splits(columns: dict[str, list[str]]) -> list[str] | None:
    for name, cells in columns.items():
        if loose(name) == "is valid" and all(cell.lower() in _MARKS for cell in cells):
            return [VALID if _MARKS[cell.lower()] else TRAIN for cell in columns.pop(name)]
        named = {cell: split_named(cell) for cell in set(cells)}
        unheaded = len(columns) > 1 and all(named.values()) and loose(name) not in _LABELS
        if unheaded or (loose(name) in _SPLITS and any(named.values())):
            return [named[cell] or cell for cell in columns.pop(name)]
    return None


def _labels(table: Path, columns: Mapping[str, list[str]]) -> tuple[list[tuple[str, ...]], str]:
    columns = {name: [re.sub(r"(?<=^\d)[.,]0+$", "", c) for c in v] for name, v in columns.items()}
    headed = [name for heading in _LABELS for name in columns if loose(name) == heading]
    marks = {k: v for k, v in columns.items() if all(c.lower() in _MARKS for c in v) and any(v)}
    if len(marks) > 1:
        marked = [
            tuple(name for name, cell in zip(marks, row, strict=True) if _MARKS[cell.lower()])
            for row in zip(*marks.values(), strict=True)
        ]
        is_one_hot = all(len(names) == 1 for names in marked) and set(headed) <= set(marks)
        if is_one_hot or (not headed and len(marks) == len(columns)):
            return [_given(names) for names in marked], _MARKED
    if not headed and len(columns) > 1:
        _refuse_stray_mark(table, columns)
        raise BadInput(
            f"In {table}, any of {', '.join(map(repr, list(columns)[:12]))} could hold the "
            "labels. Head the right column `label`."
        )
    name = (headed or list(columns))[0]
    spelled = spellings(columns[name])
    return [_given([spelled[cell]]) for cell in columns[name]], f"the column {name!r}"


def _refuse_stray_mark(table: Path, columns: Mapping[str, list[str]]) -> None:
    odd = {k: [cell for cell in v if cell.lower() not in _MARKS] for k, v in columns.items()}
    if all(2 * len(odd[name]) < len(cells) for name, cells in columns.items()):
        for name in filter(odd.get, odd):
            raise BadInput(
                f"{table} seems to have one column a class, but {name!r} holds "
                f"{odd[name][0][:60]!r}. Write 0 or 1 there."
            )


def _listed(cells: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """`dog;rain`, `dog|rain` or `['dog', 'rain']`. Commas count where nothing else does."""
    texts = [" ".join("".join(cell).split()) for cell in cells]
    separator = "[;|]" if any(";" in text or "|" in text for text in texts) else ","
    return [_given([n.strip(" []'\"") for n in re.split(separator, text)]) for text in texts]


def _count_of_several(labels: Sequence[tuple[str, ...]]) -> int:
    """`dog;rain` is two where `dog` or `rain` also occurs alone, while `tabby, cat` may be one."""
    alone = {names[0] for names in labels if len(names) == 1}
    return sum(
        len(cell) > 1 or (len(parts) > 1 and not alone.isdisjoint(parts))
        for cell, parts in zip(labels, _listed(labels), strict=True)
    )


def _given(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if label.lower() not in _NO_LABEL)


class _Finder:
    """Finds a row's file among those of the data set, so that no row can lead outside it."""

    def __init__(self, table: Path, files: Sequence[Path]) -> None:
        self._table = table
        self._named: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            if table.parent in file.parents and file != table:
                for key in {_key(file.name), _key(file.stem)}:
                    self._named[key].append(file)

    def matches(self, name: str) -> list[Path]:
        return self._named.get(_key(_parts(name)[-1]), []) if name else []

    def merit(self, cells: Sequence[str]) -> tuple[int, int]:
        """How many cells name a file with its extension, and how many with or without."""
        found = [cell for cell in set(cells[:2000]) if self.matches(cell)]
        return sum("." in cell for cell in found), len(found)

    def find(self, name: str, split: str) -> Path | None:
        """Of files with one name: the one whose folders, then split, then spelling fit best."""
        parts, split = _parts(name), split or split_named(self._table.stem) or ""

        def fit(file: Path) -> tuple[int, bool, bool, bool]:
            folders = file.relative_to(self._table.parent).parts[:-1]
            upwards = zip(folders[::-1], parts[-2::-1], strict=False)
            shared = sum(takewhile(bool, (_key(own) == _key(said) for own, said in upwards)))
            in_split = bool(folders) and split_named(folders[0]) == split
            return shared, in_split, len(folders) == shared, file.name == parts[-1]

        found = sorted(filter(lambda f: self._may_be(f, parts), self.matches(name)), key=fit)
        if len(found) > 1 and fit(found[-1]) == fit(found[-2]):
            raise BadInput(
                f"In {self._table}, {name[:100]!r} could be {found[-1]} or {found[-2]}. "
                "Write each file's path from the folder of the CSV file."
            )
        return found[-1] if found else None

    def _may_be(self, file: Path, parts: Sequence[str]) -> bool:
        """`cats/1.jpg` may be a `1.jpg` that was moved up here, but is never `dogs/1.jpg`."""
        moved = len(parts) == 1 or file.parent == self._table.parent
        return moved or _key(file.parent.name) == _key(parts[-2])


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", name) if part not in ("", ".")] or [""]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
