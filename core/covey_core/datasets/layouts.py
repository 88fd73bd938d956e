"""Which class and split each file of a data set has, from its folders and its label files."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from covey_core.class_names import loose
from covey_core.datasets.label_files import Row, is_label_file, read_labels
from covey_core.datasets.splits import TEST, TRAIN, VALID, Purpose, split_named, splits_for
from covey_core.errors import BadInput, CoveyError
from covey_core.files import files_under
from covey_core.names import is_stray, printable

_SPLITS = (TRAIN, VALID, TEST)
_ASIDE = "aside"


@dataclass(frozen=True)
class Entry:
    """A file with its class, or else with the reason why it has none."""

    path: Path
    label: str | None
    split: str | None = None
    reason: str = "It is in no class folder."
    listed: bool = False  # in a label file


@dataclass
class Survey:
    """`classes` also holds those whose folders are empty."""

    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def survey(root: Path, purpose: Purpose) -> Survey:
    """The files under `root` that serve this purpose. None of them is opened but label files."""
    root = _unpacked(root) or root
    found, splits = Survey(), _split_folders(root)
    _from_folders(root, splits, found)
    _from_tables(root, splits, found)
    if {"images", "labels"} <= {loose(entry.label or "") for entry in found.entries}:
        raise BadInput(f"{root} is laid out for a detector. Export it for classification.")
    present = {entry.split or TRAIN for entry in found.entries if entry.label is not None}
    if not present - {_ASIDE} or not any(entry.split for entry in found.entries):
        return found
    chosen, remark = splits_for(purpose, present)
    if not chosen:
        raise BadInput(
            f"{root} has no labelled train split, and covey never trains on a test split. "
            "To train on a folder whatever its name, give that folder itself."
        )
    entries = [entry for entry in found.entries if (entry.split or TRAIN) in chosen]
    counts = [sum((e.split or TRAIN) == s and bool(e.label) for e in entries) for s in chosen]
    used = " and ".join(f"{s} ({n:,} files)" for s, n in zip(chosen, counts, strict=True))
    notes = [f"{root} has splits: using {used}. {remark}".strip(), *found.notes]
    if aside := {e.path.relative_to(root).parts[0] for e in found.entries if e.split == _ASIDE}:
        notes.append(f"Not used, as they name no split: {', '.join(sorted(aside))}.")
    return Survey(_spelled_alike(entries), [], notes)


def _folders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not is_stray(p.name))


def _unpacked(folder: Path, depth: int = 3) -> Path | None:
    """The folder of splits that an archive has left inside otherwise empty folders."""
    inner = _folders(folder)
    if len(inner) != 1 or not depth:
        return None
    return inner[0] if len(_split_folders(inner[0])) > 1 else _unpacked(inner[0], depth - 1)


def _split_folders(root: Path) -> dict[str, str]:
    """The split of each folder, if they are splits. Beside `bus` and `car`, `train` is a class."""
    folders = _folders(root)
    named = {folder.name: split for folder in folders if (split := split_named(folder.name))}
    others = {folder.name for folder in folders} - set(named)
    inside = {loose(inner.name) for name in named for inner in _folders(root / name)}
    if inside and inside <= set(map(loose, others)):  # cat/, dog/, test/cat/, test/dog/
        return named | dict.fromkeys(others, TRAIN)
    files = [path for folder in (root, *map(root.joinpath, named)) for path in folder.iterdir()]
    has_labels = any(map(is_label_file, files))
    has_notes = any(path.suffix.lower() in (".json", ".xml", ".txt") for path in files)
    if not (inside or has_labels or has_notes) and (others or len(set(named.values())) < 3):
        return {}  # nothing else could name a class
    several = len(set(named.values())) > 1 and (TRAIN in named.values() or inside or not others)
    if several or (named and not others):
        return named | dict.fromkeys(others, _ASIDE)
    return {}


def _from_folders(root: Path, splits: dict[str, str], found: Survey) -> None:
    found.entries += [Entry(p, None) for p in sorted(root.iterdir()) if _is_loose(p)]
    if not splits:
        folders = _folders(root)
        found.classes = _class_names(root, folders)
        if len(named := [name for name in found.classes if split_named(name)]) > 1:
            found.notes.append(
                f"Warning: {' and '.join(named)} count as classes, and not as splits, since they "
                "hold no class folders or label files."
            )
        inner = [[split_named(inner.name) for inner in _folders(folder)] for folder in folders]
        # cat/train/ and cat/test/
        split_within = all(n and all(n) for n in inner) or any(
            {TRAIN, TEST} <= set(n) for n in inner
        )
        for folder, label in zip(folders, found.classes, strict=True):
            for path in files_under(folder):
                split = split_named(path.relative_to(folder).parts[0]) if split_within else None
                found.entries.append(Entry(path, label, split))
        return
    for name, split in sorted(splits.items()):
        folder = root / name
        if split == TRAIN and not split_named(name):
            found.entries += [Entry(p, _class_name(folder), split) for p in files_under(folder)]
            continue
        found.entries += [Entry(p, None, split) for p in sorted(folder.iterdir()) if _is_loose(p)]
        inner_folders = _folders(folder)
        if [inner.name for inner in inner_folders] == [name]:
            folder = inner_folders[0]
            found.entries += [Entry(p, None, split) for p in folder.iterdir() if _is_loose(p)]
            inner_folders = _folders(folder)
        for each, label in zip(inner_folders, _class_names(folder, inner_folders), strict=True):
            found.entries += [Entry(path, label, split) for path in files_under(each)]


def _from_tables(root: Path, splits: dict[str, str], found: Survey) -> None:
    entries = {entry.path: entry for entry in found.entries}
    has_classes = len({entry.label for entry in found.entries} - {None}) > 1
    depth = 2 if splits or not has_classes else 1
    tables = [p for p in entries if is_label_file(p) and len(p.relative_to(root).parts) <= depth]
    files, listed = [path for path in entries if path not in tables], defaultdict(list)
    for table in tables:
        try:
            rows, where = read_labels(table, files) or ([], "")
        except CoveyError as error:
            if not has_classes:
                raise
            found.notes.append(f"Classes come from the folders, not from {table}. {error}")
            continue
        if rows and not _folders_agree(table, rows, entries):
            found.notes.append(f"Labels come from {table}, {where}.")
            for row in rows:
                listed[row.path or table.parent / row.name].append((table, row))
    if not listed:
        return
    covered = {entries[path].split for path in listed if path in entries}
    found.classes, reason = [], "No label file lists it."
    found.entries = [
        replace(entry, label=None, reason=reason) if entry.split in covered else entry
        for entry in found.entries
        if entry.path not in listed and entry.path not in tables
    ]
    found.entries += [_listed(path, entries.get(path), rows) for path, rows in listed.items()]
    found.entries.sort(key=lambda entry: entry.path)


def _listed(path: Path, entry: Entry | None, rows: Sequence[tuple[Path, Row]]) -> Entry:
    """If anything puts a file in the test split, it is there."""
    table = rows[0][0]
    said = {row.split or split_named(file.stem) for file, row in rows}
    said.add(entry.split if entry else split_named(table.parent.name))
    split = next((split for split in _SPLITS[::-1] if split in said), None)
    labels = sorted({printable(label) for _, row in rows for label in row.labels})
    if entry is None:
        reason = f"{table} lists it, but there is no such file."
    elif unknown := said - {None, _ASIDE, *_SPLITS}:
        reason = f"{table} puts it in {unknown.pop()!r}, which is not train, valid or test."
    elif len(labels) != 1:
        reason = f"{table} gives it {' and '.join(labels) or 'no label'}; it needs one class."
    else:
        return Entry(path, unicodedata.normalize("NFC", labels[0]), split, listed=True)
    return Entry(path, None, split, reason, listed=True)


def _folders_agree(table: Path, rows: Sequence[Row], entries: dict[Path, Entry]) -> bool:
    """Whether a label file only repeats the class folders. If it contradicts them, refuse."""
    pairs = {(entries[r.path].label, r.labels[0]) for r in rows if r.path and len(r.labels) == 1}
    folders, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    if not pairs or None in folders or any(row.split for row in rows):
        return False
    names = {loose(entry.label or "") for entry in entries.values()}
    wrong = [pair for pair in pairs if loose(pair[0] or "") != loose(pair[1])]
    if contradicting := sorted(pair for pair in wrong if loose(pair[1]) in names):
        raise BadInput(
            "{} labels a picture in the folder {!r} as {!r}. Correct one of them, or move the "
            "CSV file away.".format(table, *contradicting[0])
        )
    return not wrong or 1 < len(pairs) == len(folders) == len(labels)


def _spelled_alike(entries: Sequence[Entry]) -> list[Entry]:
    """`valid/Cat` is the class of `train/cat`."""
    known = defaultdict(set)
    for entry in entries:
        if entry.label and entry.split != VALID:
            known[loose(entry.label)].add(entry.label)
    return [
        replace(entry, label=next(iter(names)))
        if entry.label and len(names := known[loose(entry.label)]) == 1
        else entry
        for entry in entries
    ]


def _class_names(parent: Path, folders: Iterable[Path]) -> list[str]:
    names = list(map(_class_name, folders))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise BadInput(f"Two folders in {parent} both read as {twice!r}. Merge or rename them.")
    return names


def _class_name(folder: Path) -> str:
    return printable(unicodedata.normalize("NFC", folder.name))


def _is_loose(path: Path) -> bool:
    return not path.is_dir() and not is_stray(path.name)
