"""Files that have several labels each, or none, as CSV files beside them say."""

import difflib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import loose, places_in
from covey_core.datasets.csv_file import is_table
from covey_core.datasets.label_files import Row, is_label_file, read_labels
from covey_core.datasets.labelled import Labelled, Medium, Skipped
from covey_core.datasets.pictures import Files, why_unreadable
from covey_core.datasets.splits import TEST, TRAIN, VALID, Purpose, split_named, splits_for
from covey_core.errors import BadInput
from covey_core.files import files_under
from covey_core.names import printable


@dataclass(frozen=True)
class LabelSets:
    sets: Sequence[Sequence[str]]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted({name for names in self.sets for name in names}))

    def marks(self, names: Sequence[str]) -> Array:
        """Booleans, a row an input and a column for each of these names."""
        places = dict(zip(self.names, places_in(self.names, names), strict=True))
        marks = np.zeros((len(self.sets), len(names)), bool)
        for row, held in zip(marks, self.sets, strict=True):
            row[[places[name] for name in held]] = True
        return marks

    def among(self, names: Sequence[str]) -> Array:
        raise BadInput("The data gives an input several labels, but the pool takes one.")

    def numbers(self) -> Array:
        return self.among(())


def read_label_sets(path: Path, medium: Medium | None, purpose: Purpose) -> Labelled | None:
    """From a CSV file, or those in a folder and its splits' folders. None if there is none."""
    if medium is None or not (path.is_dir() or (path.exists() and is_table(path))):
        return None
    root = path if path.is_dir() else path.parent
    files = list(files_under(root))
    splits = {f.parent for f in files if f.parent.parent == root and split_named(f.parent.name)}
    tables = [f for f in files if is_label_file(f) and (f.parent == root or f.parent in splits)]
    rows, notes = _rows(tables if path.is_dir() else [path], files)
    if not rows:
        if path.is_dir():
            return None
        raise BadInput(f"{path} names no file in its folder. Give it the columns file,labels.")
    if len(present := {row.split for row in rows} & {TRAIN, VALID, TEST}) > 1:
        chosen, remark = splits_for(purpose, present)
        rows = [row for row in rows if row.split in chosen]
        notes.append(f"{path} has splits: using {' and '.join(chosen) or 'none'}. {remark}".strip())
    skipped = [Skipped(Path(r.name), "", "There is no such file.") for r in rows if not r.path]
    sets = _sets([row for row in rows if row.path])
    for file in list(sets):
        if reason := why_unreadable(file, medium):
            skipped.append(Skipped(file, "", reason))
            del sets[file]
    if not sets:
        raise BadInput(f"{path} labels no readable {medium.noun}s. {next(iter(skipped), '')}")
    notes += _slips(sets)
    places = [printable(str(file), 4096) for file in sets]
    notes = [printable(note, 1000) for note in notes]
    return Labelled(Files(list(sets)), LabelSets(list(sets.values())), places, skipped, notes)


def _slips(sets: dict[Path, list[str]]) -> Iterator[str]:
    """Warnings of labels that would become classes by mistake."""
    counts = Counter(name for names in sets.values() for name in names)
    common = [name for name, count in counts.items() if count >= 5]
    for name, count in counts.items():
        if "," in name and all(part.strip() in counts for part in name.split(",")):
            advice = "If it is several, part them as the other rows do."
        elif count <= 2 and (near := difflib.get_close_matches(name, common, 1, 0.65)):
            advice = f"Is it a slip for '{near[0]}'?"
        else:
            continue
        file = next(file for file, names in sets.items() if name in names)
        yield f"Warning: '{name}', as given to {file}, counts as a class of its own. {advice}"


def _rows(tables: Sequence[Path], files: Sequence[Path]) -> tuple[list[Row], list[str]]:
    rows, notes = [], []
    for table in tables:
        found, where = read_labels(table, files, several=True) or ([], "")
        split = split_named(table.stem) or split_named(table.parent.name) or TRAIN
        rows += [Row(row.name, row.path, row.labels, row.split or split) for row in found]
        notes += [f"Labels come from {where} of {table}."] * bool(found)
    return rows, notes


def _sets(rows: Sequence[Row]) -> dict[Path, list[str]]:
    """A file's rows add up. `Dog` and `dog` are one class, under the commoner spelling."""
    parts = [[printable(unicodedata.normalize("NFC", n)) for n in row.labels] for row in rows]
    spelled: dict[str, str] = {}
    for name, _ in Counter(name for names in parts for name in names).most_common():
        spelled.setdefault(loose(name), name)
    sets: dict[Path | None, set[str]] = defaultdict(set)
    for row, names in zip(rows, parts, strict=True):
        sets[row.path].update(spelled[loose(name)] for name in names)
    return {file: sorted(sets[file]) for file in sorted(filter(None, sets))}
