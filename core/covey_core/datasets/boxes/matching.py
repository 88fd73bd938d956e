"""Which files are data, and which picture each label belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar
from urllib.parse import unquote

from covey_core.datasets.splits import split_named
from covey_core.errors import BadInput
from covey_core.files import files_under
from covey_core.names import printable

Score = TypeVar("Score", bound=tuple[int, ...])

# Folders that say what their files are, and not which pictures those concern.
_BY_ROLE = re.compile(r"(jpeg)?images?|imgs?|labels?|annotations?|anns?|xmls?|jsons?|txts?")
_OUTPUT_FOLDERS = re.compile(
    r"(^|/)(runs/(detect|segment|classify|pose|obb|train|val|test)|wandb|mlruns"
    r"|Segmentation[^/]*|[^/]*Visualization)/"
)
_OUTPUT_MARKS = ("args.yaml", "opt.yaml", "confusion_matrix.png", "val_batch0_labels.jpg")


def data_files(root: Path) -> list[Path]:
    """All but what tools write beside a data set: charts, predictions and masks."""
    files = files_under(root)
    outputs = {file.parent for file in files if file.name in _OUTPUT_MARKS} - {root}
    return [
        file
        for file in files
        if outputs.isdisjoint(file.parents)
        and not _OUTPUT_FOLDERS.search(file.relative_to(root).as_posix())
    ]


def split_of(relative: Path) -> str | None:
    """From a folder such as `val2017`, or a file such as `instances_val2017.json`."""
    names = [part.rstrip("0123456789") for part in relative.parts[:-1]]
    if relative.suffix.lower() == ".json":
        names += re.findall("[a-z]+", relative.stem.lower())
    return next(filter(None, map(split_named, names)), None)


def is_named(picture: Path, name: str) -> bool:
    return _plain(picture.name) == _plain(PureWindowsPath(name).name)


def owners(labels: Sequence[Path], pictures: Sequence[Path]) -> dict[Path, list[Path]]:
    """The picture of each label file; or several, if their names and folders cannot tell.

    Labels go with the pictures of their own place, such as `labels/cam1` with `images/cam1`. Only
    those of a place that has no such pair look further.
    """
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[_plain(picture.stem)].append(picture)
        by_name[_plain(picture.name)].append(picture)  # as for a.jpg.txt
    namesakes = {label: by_name.get(_plain(label.stem), []) for label in labels}
    paired = {
        _place(label)
        for label, found in namesakes.items()
        if any(_place(picture) == _place(label) for picture in found)
    }
    result = {}
    for label, found in namesakes.items():
        if _place(label) in paired:
            found = [picture for picture in found if _place(picture) == _place(label)]
        else:
            found = [picture for picture in found if not _of_other_splits(picture, label)]
        if found:
            result[label] = _best(found, lambda picture, own=label: _likeness(own, picture))  # type: ignore[misc]
    return result


def own_label(picture: Path, labels: Sequence[Path]) -> Path:
    """Of several that claim a picture. One in `labels/` outranks a caption beside the picture."""

    def rank(label: Path) -> tuple[int, ...]:
        is_apart = "labels" in set(label.parts) - set(picture.parts)
        return (_place(label) == _place(picture), is_apart, *_likeness(label, picture))

    best, *others = _best(labels, rank)
    if others:
        raise BadInput(f"Both {best} and {others[0]} could be its labels. Remove one.")
    return best


class PictureFinder:
    """Finds the pictures that a COCO file names, but only among those of the data's own folder."""

    def __init__(self, pictures: Sequence[Path]) -> None:
        self._folders = {picture.parent.name for picture in pictures}
        self._by_name = defaultdict(list)
        for picture in pictures:
            self._by_name[_plain(picture.name)].append(picture)

    def find(self, coco: Path, name: str) -> Path:
        """One that is missing gets a path at which there can be no file."""
        given = Path(name.replace("\\", "/").lstrip("/"))
        split = split_of(Path(coco.name)) or ""
        wanted = coco.parent / split / given
        found = self._by_name.get(_plain(given.name), [])
        if given.parent.name in self._folders:
            found = [picture for picture in found if picture.parent.name == given.parent.name]
        elif any(split_named(folder) == (split or _split_near(coco)) for folder in self._folders):
            found = [picture for picture in found if not _of_other_splits(picture, wanted)]
        if not found:
            return coco / printable(given.name)
        best, *others = _best(found, lambda picture: _likeness(wanted, picture))
        if others:
            raise BadInput(f"Both {best} and {others[0]} could be {name} of {coco}. Rename one.")
        return best


def _plain(name: str) -> str:
    """Label Studio percent-encodes names, and macOS decomposes their accents."""
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def _place(file: Path) -> tuple[str, ...]:
    folders = (folder.casefold() for folder in file.parts[:-1])
    return tuple(folder for folder in folders if not _BY_ROLE.fullmatch(folder))


def _split_near(file: Path) -> str | None:
    """By the two folders above it; further ones are not the data set's."""
    return split_of(Path(*file.parts[-3:-1], "file"))


def _of_other_splits(*files: Path) -> bool:
    return len(set(map(_split_near, files)) - {None}) > 1


def _likeness(one: Path, other: Path) -> tuple[int, ...]:
    shared = {*one.parent.parts, _split_near(one)} & {*other.parent.parts, _split_near(other)}
    return len(shared - {None}), one.stem == other.name, one.stem == other.stem


def _best(files: Sequence[Path], score: Callable[[Path], Score]) -> list[Path]:
    scores = {file: score(file) for file in files}
    top = max(scores.values())
    return [file for file, own in scores.items() if own == top]
