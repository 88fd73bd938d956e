"""Reading labelled pictures: a folder in any usual layout, or an `.npz`."""

import hashlib
import mimetypes
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

import numpy as np

from covey_core.arrays import Array, read_npz
from covey_core.class_names import places_in
from covey_core.datasets.labelled import Inputs, Labelled, Medium, Skipped
from covey_core.datasets.layouts import survey
from covey_core.datasets.splits import Purpose
from covey_core.errors import BadInput, CoveyError
from covey_core.files import files_under
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.inputs.picture.file_names import seems_a_picture
from covey_core.inputs.row import numerals
from covey_core.names import printable
from covey_core.text import some

NAMED = ("cifar10", "cifar100", "fashion-mnist")
"""The public sets that the command fetches by name."""

_LARGEST_FILE = 256 << 20


PICTURES = Medium("picture", "cat/1.jpg", seems_a_picture, lambda data: decode(open_picture(data)))


@dataclass(frozen=True)
class Dataset:
    """`labels` index `classes`. Without `named`, the classes are only the labels' numbers."""

    inputs: Inputs
    labels: Array
    classes: tuple[str, ...]
    named: bool = True
    skipped: list[Skipped] = field(default_factory=list)
    notes: Sequence[str] = ()  # what the folder was taken to be

    def counts(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.classes))

    def without_empty(self) -> "Dataset":
        """Less the classes of folders that hold nothing usable, which could never be answered."""
        present, labels = np.unique(self.labels, return_inverse=True)
        empty = [name for name, count in zip(self.classes, self.counts(), strict=True) if not count]
        if not empty or not isinstance(self.inputs, Files):
            return self
        notes = [*self.notes, f"No class, as the folder holds nothing usable: {some(empty)}."]
        classes = tuple(self.classes[index] for index in present)
        return replace(self, labels=labels, classes=classes, notes=notes)

    def aligned_to(self, classes: Sequence[str]) -> "Dataset":
        """The same pictures, labelled by a pool's classes. Names are matched, never positions."""
        present = np.flatnonzero(self.counts())
        names = [self.classes[i] for i in present]
        mapping = np.zeros(len(self.classes), np.int64)
        if self.named or set(names) <= set(classes):
            mapping[present] = places_in(names, classes)
        elif present.max() < len(classes):
            mapping[present] = present
        else:
            raise BadInput(
                f"The array 'labels' reaches {present.max()}, but the pool has {len(classes)} "
                "classes. Add a 'classes' array that names them."
            )
        return replace(self, labels=mapping[self.labels], classes=tuple(classes), named=True)

    def among(self, names: Sequence[str]) -> Array:
        return self.aligned_to(names).labels

    def numbers(self) -> Array:
        values = [numerals.parse(name, ".") for name in self.classes]
        if None in values:
            raise BadInput(f"The label {self.classes[values.index(None)]!r} is not a number.")
        found: Array = np.array(values, np.float64)[self.labels]
        return found

    def labelled(self) -> Labelled:
        if isinstance(self.inputs, Files):
            places = [printable(str(path), 4096) for path in self.inputs.paths]
        else:
            places = [f"picture {index}" for index in range(len(self.labels))]
        return Labelled(self.inputs, self, places, self.skipped, self.notes)


class Files(Sequence[bytes]):
    """Pictures that stay on disk until they are asked for."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> "Files": ...
    def __getitem__(self, index: int | slice) -> "bytes | Files":
        if isinstance(index, slice):
            return Files(self.paths[index])
        return self.paths[index].read_bytes()


def load_dataset(data: Path | str, purpose: Purpose = "training") -> Dataset:
    """Read DATA, or the splits of it that suit the purpose."""
    path = Path(data)
    if path.is_dir():
        return from_folder(path, purpose)
    if path.suffix.lower() == ".npz" and path.exists():
        return _from_npz(path)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "images.npy" in archive.namelist():
                return _from_npz(path)
        raise BadInput(f"{data} is an archive. Unpack it, and give its folder.")
    if (mimetypes.guess_type(path)[0] or "").startswith("video/") and path.exists():
        raise BadInput(
            f"{data} is a video, which has no labels. Save its frames, as with `ffmpeg -i VIDEO "
            "-vf fps=1 %05d.jpg`, sort them into one folder a class, and give the folder of those."
        )
    cause = "is one file, and no data set" if path.exists() else "does not exist"
    raise BadInput(
        f"{data} {cause}. Give a folder of class folders, an .npz file, "
        f"or one of {', '.join(NAMED)}."
    )


def load_unlabelled(path: Path) -> tuple[Inputs, list[Skipped]]:
    """The pictures of a folder, at any depth, or of an `.npz`."""
    if not path.is_dir():
        return _images(path, read_npz(path, ("images",))["images"]), []
    return unlabelled_in(path, PICTURES)


def unlabelled_in(path: Path, medium: Medium) -> tuple[Inputs, list[Skipped]]:
    reasons = {file: why_unreadable(file, medium) for file in files_under(path)}
    if all(reasons.values()):
        raise BadInput(f"{path} has no readable {medium.noun}s.")
    skipped = [Skipped(file, "", reason) for file, reason in reasons.items() if reason]
    return Files([file for file, reason in reasons.items() if not reason]), skipped


def from_folder(root: Path, purpose: Purpose, medium: Medium = PICTURES) -> Dataset:
    found = survey(root, purpose)
    classes = tuple(sorted({*found.classes, *(e.label for e in found.entries if e.label)}))
    indices = {name: index for index, name in enumerate(classes)}
    paths, labels, skipped = [], [], []
    for entry in found.entries:
        if entry.label is None:
            if entry.listed or medium.seems_one(entry.path):
                skipped.append(Skipped(entry.path, "", entry.reason))
        elif reason := why_unreadable(entry.path, medium):
            skipped.append(Skipped(entry.path, entry.label, reason))
        else:
            paths.append(entry.path)
            labels.append(indices[entry.label])
    if not paths:
        example = f" For one, {skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise BadInput(
            f"{root} has no readable {medium.noun}s with labels. Lay them out as "
            f"{root / medium.example}, one folder a class, or put a CSV file with the columns "
            f"file,label beside them.{example}"
        )
    notes = [printable(note, 1000) for note in (*found.notes, *_contradictions(paths, labels))]
    return Dataset(Files(paths), np.array(labels, np.int64), classes, True, skipped, notes)


def _contradictions(paths: Sequence[Path], labels: Sequence[int]) -> list[str]:
    """Files that were copied into a second class, where they should have been moved."""
    sizes = defaultdict(list)
    copies: dict[bytes, dict[int, Path]] = defaultdict(dict)
    for path, label in zip(paths, labels, strict=True):
        sizes[path.stat().st_size].append((path, label))
    for files in sizes.values():
        for path, label in files if len({label for _, label in files}) > 1 else ():
            copies[hashlib.sha256(path.read_bytes()).digest()][label] = path
    found = [list(same.values()) for same in copies.values() if len(same) > 1]
    notes = [f"Warning: {a} and {b} are one file in two classes." for a, b, *_ in found[:10]]
    return notes + [f"Warning: So are {len(found) - 10:,} more."] * (len(found) > 10)


def why_unreadable(path: Path, medium: Medium) -> str | None:
    try:
        if not path.is_file():
            return "It is a broken link, a folder that cannot be listed, or no plain file."
        if path.stat().st_size > _LARGEST_FILE:
            return f"It is larger than {_LARGEST_FILE >> 20} MiB."
        medium.check(path.read_bytes())
    except (CoveyError, OSError) as error:
        return str(error)
    return None


def _images(path: Path, images: Array) -> Array:
    layout = images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3))
    if images.dtype != np.uint8 or not layout or not images.size:
        raise BadInput(
            f"The array 'images' in {path} is {images.dtype} of shape {images.shape}; "
            "it must be uint8, N×H×W or N×H×W×3, and not empty."
        )
    return images


def _from_npz(path: Path) -> Dataset:
    arrays = read_npz(path, ("images", "labels"), ("classes",))
    images, labels = _images(path, arrays["images"]), arrays["labels"]
    if labels.shape not in ((len(images),), (len(images), 1)):
        raise BadInput(
            f"The array 'labels' in {path} has shape {labels.shape}; "
            f"it needs one label for each of the {len(images)} images."
        )
    labels = labels.reshape(-1)
    classes = tuple(map(printable, as_text(arrays["classes"]))) if "classes" in arrays else None
    if classes is not None and len(set(classes)) < len(classes):
        raise BadInput(f"The array 'classes' in {path} names a class twice.")
    if labels.dtype.kind in "US":
        names, labels = np.unique(list(map(printable, as_text(labels))), return_inverse=True)
        dataset = Dataset(images, labels.astype(np.int64), tuple(names.tolist()))
        return dataset.aligned_to(classes) if classes else dataset
    if labels.dtype.kind not in "iufb":
        raise BadInput(f"The array 'labels' in {path} is {labels.dtype}; use numbers or text.")
    limit = 100_000 if classes is None else len(classes)
    if not np.isin(labels, np.arange(limit)).all():
        raise BadInput(
            f"The array 'labels' in {path} must hold whole numbers from 0 to {limit - 1}; "
            f"it runs from {labels.min()} to {labels.max()}."
        )
    labels = labels.astype(np.int64)
    if classes is None:
        return Dataset(images, labels, tuple(map(str, range(labels.max() + 1))), named=False)
    return Dataset(images, labels, classes)


def as_text(array: Array) -> list[str]:
    values = array.reshape(-1).tolist()
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]
