"""Reading a detection data set, whichever tool laid it out."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from covey_core.datasets.boxes import declared, formats, matching
from covey_core.datasets.boxes.declared import Splits
from covey_core.datasets.boxes.labels import BoxLabels, Marked, places_among
from covey_core.datasets.labelled import Labelled, Skipped
from covey_core.datasets.splits import Purpose, splits_for
from covey_core.errors import BadInput, CoveyError
from covey_core.files import files_under
from covey_core.inputs.picture import decoding
from covey_core.inputs.picture.file_names import seems_a_picture
from covey_core.names import printable
from covey_core.text import some

_MOST_BOXES = 1000
_MOST_NAMED = 10  # of the boxes that are passed over

_Reader = Callable[[Path, Path], Marked]

_VOC, _LABELME, _YOLO = "Pascal VOC", "LabelMe", "YOLO text"
_FORMS = {_VOC: (".xml", "<annotation"), _LABELME: (".json", '"shapes"'), _YOLO: (".txt", "")}
"""The ending of each format's files, and what tells them from others. The first found counts."""


def read_boxes(path: Path, classes: Sequence[str], choosing: bool = False) -> Labelled:
    """`path` is the data's folder, or its COCO JSON or `data.yaml`."""
    if not path.exists():
        raise BadInput(f"{path} does not exist. Give a folder of pictures and their boxes.")
    data = _DataSet(path, classes, "choosing" if choosing else "measuring")
    marked = data.from_coco() or data.from_one_file_each()
    if twice := [p for p, count in Counter(each.picture for each in marked).items() if count > 1]:
        raise BadInput(f"{twice[0]} is labelled twice. Give one file of labels, not its folder.")
    return _labelled(path, marked, classes, data.notes, data.skipped)


def holds_boxes(path: Path) -> bool:
    """By the names that detection tools give a data set's top level, so that it is quick."""
    folders = filter(Path.is_dir, (path, path / "train"))
    listings = ({each.name.lower() for each in folder.iterdir()} for folder in folders)
    marks = {"annotations", "annotations.json", "labels"}
    return any(names & {"images", "jpegimages"} and names & marks for names in listings)


class _DataSet:
    def __init__(self, path: Path, classes: Sequence[str], purpose: Purpose) -> None:
        self._path = Path(os.path.normpath(path.absolute()))
        self._root = self._path if path.is_dir() else self._path.parent
        if path.is_file() and self._root.name.lower() == "annotations":
            self._root = self._root.parent
        self._classes = classes
        self._purpose = purpose
        self._files = matching.data_files(self._root)
        self._pictures = [file for file in self._files if seems_a_picture(file)]
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []

    def from_coco(self) -> list[Marked]:
        if self._path.is_file():
            cocos = [self._path] if self._path.suffix.lower() == ".json" else []
        else:
            cocos = self._by_folder(list(filter(formats.is_coco, self._files)))
        if cocos:
            self.notes.append(f"Reading COCO JSON: {some([coco.name for coco in cocos])}.")
        finder = matching.PictureFinder(self._pictures)
        return [each for c in cocos for each in formats.read_coco(c, partial(finder.find, c))]

    def from_one_file_each(self) -> list[Marked]:
        """As these formats have it, a picture without a file shows no object."""
        splits = self._declared_splits()
        claims = self._claims()
        labelled = {name: paths for name, paths in splits.items() if claims.keys() & paths}
        wanted = self._of_one_split(labelled) if labelled else self._by_folder(self._pictures)
        if not claims.keys() & wanted:
            raise BadInput(
                f"{self._path} holds no pictures with boxes. covey reads COCO JSON, and a YOLO "
                ".txt, Pascal VOC .xml or LabelMe .json file with each picture's name. Give the "
                f"folder that holds both, or its data.yaml. {' '.join(self.notes)}".strip()
            )
        forms = dict.fromkeys(claims[picture][0] for picture in wanted if picture in claims)
        self.notes.append(f"Reading {' and '.join(forms)}.")
        if bare := sum(picture not in claims and picture.is_file() for picture in wanted):
            self.notes.append(
                f"{bare:,} pictures have no label file, and are taken to show no object."
            )
        readers: dict[str, _Reader] = {_VOC: formats.read_voc, _LABELME: formats.read_labelme}
        if _YOLO in forms:
            readers[_YOLO] = partial(formats.read_yolo, names=self._yolo_names())
        marked = []
        for picture in wanted:
            form, labels = claims.get(picture, ("", {}))
            try:
                marked.append(
                    _own(picture, labels, readers[form]) if form else Marked(picture, None)
                )
            except (OSError, BadInput) as error:
                self.skipped.append(Skipped(picture, "", str(error)))
        return marked

    def _declared_splits(self) -> Splits:
        """Their pictures, and the labels beside those, count even outside the data's folder."""
        tops = [file for file in self._files if file.parent == self._root]
        yamls = filter(declared.is_yaml, [self._path] if self._path.is_file() else tops)
        found = {file: declared.splits_in_yaml(file, self.notes) for file in yamls}
        found = {file: splits for file, splits in found.items() if splits}
        first, *others = found.values() or [{}]
        if any(other != first for other in others):
            names = " and ".join(map(str, found))
            raise BadInput(f"{names} declare different splits. Give the one to use as DATA.")
        splits = first or declared.splits_in_lists(self._root, self._files, self._pictures)
        beyond = {picture for pictures in splits.values() for picture in pictures}
        beyond = {p for p in beyond - set(self._pictures) if os.path.isfile(p)}  # noqa: PTH113
        self._pictures += sorted(beyond)
        for folder in {picture.parent for picture in beyond}:
            mirror = Path("/labels/".join(f"{folder.as_posix()}/".rsplit("/images/", 1)))
            self._files += files_under(mirror) if mirror.is_dir() else []
        return splits

    def _claims(self) -> dict[Path, tuple[str, dict[Path, list[Path]]]]:
        """For each picture: a format, and its label files with all the pictures of each."""
        claims: dict[Path, tuple[str, dict[Path, list[Path]]]] = {}
        for form, (suffix, marks) in _FORMS.items():
            labels = [
                file
                for file in dict.fromkeys(self._files)
                if file.suffix.lower() == suffix and not declared.may_name_classes(file)
            ]
            for label, pictures in matching.owners(labels, self._pictures).items():
                for picture in pictures if not marks or formats.mentions(label, marks) else ():
                    if claims.setdefault(picture, (form, {}))[0] == form:
                        claims[picture][1][label] = pictures
        return claims

    def _by_folder(self, files: Sequence[Path]) -> list[Path]:
        splits = defaultdict(list)
        for file in files:
            inside = file.is_relative_to(self._root)
            if inside and (split := matching.split_of(file.relative_to(self._root))):
                splits[split].append(file)
        return self._of_one_split(splits) if len(splits) > 1 else list(files)

    def _of_one_split(self, splits: Splits) -> list[Path]:
        (used,), why = splits_for(self._purpose, splits)
        self.notes.append(f"Of the splits in {self._root}, covey uses {used}. {why}".strip())
        return list(dict.fromkeys(splits[used]))

    def _yolo_names(self) -> Sequence[str]:
        """A split's folder has its `data.yaml` just above it."""
        lists = list(filter(declared.may_name_classes, self._files))
        above = list(filter(Path.is_file, [self._root.parent / "data.yaml"]))
        given = [self._path] if self._path.is_file() else lists or above
        found = {tuple(names): file for file in given if (names := declared.class_names(file))}
        if len(found) > 1:
            first, second, *_ = found.values()
            raise BadInput(
                f"{first} and {second} name different classes. Give the one to use as DATA."
            )
        if not found:
            self.notes.append(
                "No data.yaml or classes.txt names the classes, so they count as the pool's."
            )
        return next(iter(found), self._classes)


def _own(picture: Path, labels: dict[Path, list[Path]], read: _Reader) -> Marked:
    """A file that could be several pictures' counts only for the one that it names."""
    label = matching.own_label(picture, list(labels))
    marked = read(label, picture)
    rivals = [other for other in labels[label] if other != picture]
    if rivals and not matching.is_named(picture, marked.owner):
        if any(matching.is_named(rival, marked.owner) for rival in rivals):
            raise BadInput(f"{label} has its name, but holds another picture's labels.")
        raise BadInput(f"{label} could be its labels, or those of {rivals[0]}. Rename one.")
    return marked


def _labelled(
    path: Path,
    marked: Sequence[Marked],
    classes: Sequence[str],
    notes: list[str],
    skipped: list[Skipped],
) -> Labelled:
    faults = [fault for each in marked for fault in each.faults]
    if len(faults) > sum(len(each.boxes) for each in marked):  # no slip, but another format
        raise BadInput(f"Most boxes of {path} cannot be read. {faults[0]}")
    notes += _some_of("Passed over a box", faults)
    notes += _some_of("Mended a box", [fix for each in marked for fix in each.mended])
    names = sorted({box.name for each in marked for box in each.boxes})
    places = dict(zip(names, places_among(names, classes), strict=True))
    strangers = printable(some([name for name in names if places[name] < 0]), 500)
    if all(place < 0 for place in places.values()):
        advice = f"Rename its classes: {strangers}." if names else "Label some objects."
        raise BadInput(
            f"{path} has no box of the pool's classes ({printable(some(classes), 300)}). "
            f"{skipped[0] if skipped and not names else advice}"
        )
    if strangers:
        notes.append(f"Boxes of classes that the pool lacks are left out: {strangers}.")
    inputs, sizes, boxes, kept = [], [], [], []
    for each in marked:
        try:
            if each.faults and not each.boxes:
                raise BadInput("None of its boxes can be read.")
            data = each.picture.read_bytes()
            size = decoding.upright_size(data)
            rows = _rows(each, size, places)
        except (OSError, CoveyError) as error:
            absent = isinstance(error, NotADirectoryError | FileNotFoundError)
            skipped.append(Skipped(each.picture, "", "it is missing" if absent else str(error)))
            continue
        inputs.append(data)
        sizes.append(size)
        boxes.append(rows)
        kept.append(str(each.picture))
    if not inputs:
        raise BadInput(f"None of the pictures of {path} can be used. {skipped[0]}")
    return Labelled(inputs, BoxLabels.pack(sizes, boxes), kept, skipped, notes)


def _some_of(heading: str, texts: Sequence[str]) -> list[str]:
    notes = [printable(f"{heading}: {text}", 1000) for text in texts[:_MOST_NAMED]]
    if len(texts) > _MOST_NAMED:
        notes.append(f"The same goes for {len(texts) - _MOST_NAMED:,} more.")
    return notes


def _rows(marked: Marked, size: tuple[int, int], places: dict[str, int]) -> list[list[float]]:
    """Labels made on a scaled copy fit. Those made on a picture lying on its side do not."""
    width, height = marked.size or size
    if marked.size != (1, 1) and abs(width * size[1] / (height * size[0]) - 1) > 0.03:
        raise BadInput(
            f"Its labels are for {width:g}×{height:g} pixels, but upright it has "
            f"{size[0]}×{size[1]}. Label it as it is shown, after any EXIF rotation."
        )
    if len(marked.boxes) > _MOST_BOXES:
        raise BadInput(f"It has {len(marked.boxes):,} boxes; the limit is {_MOST_BOXES:,}.")
    sides = (width, height) * 2
    return [
        [*(v / s for v, s in zip(box.corners, sides, strict=True)), box.ignored, places[box.name]]
        for box in marked.boxes
        if places[box.name] >= 0
    ]
