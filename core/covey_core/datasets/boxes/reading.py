"""Finding the pictures and labels of a detection data set, whichever tool laid it out."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from covey_core.datasets.boxes import formats
from covey_core.datasets.boxes.labels import BoxLabels, Marked, places_among
from covey_core.datasets.labelled import Labelled, Skipped
from covey_core.datasets.splits import split_named, splits_for
from covey_core.errors import BadInput, CoveyError
from covey_core.files import files_under
from covey_core.inputs.picture import decoding
from covey_core.inputs.picture.file_names import seems_a_picture
from covey_core.names import printable
from covey_core.text import some

_MOST_BOXES = 1000
_NAME_FILES = ("classes.txt", "labels.txt", "obj.names", "_darknet.labels")


def read_boxes(path: Path, classes: Sequence[str], choosing: bool = False) -> Labelled:
    """`path` is the data's folder, or its COCO JSON or `data.yaml`."""
    if not path.exists():
        raise BadInput(f"{path} does not exist. Give a folder of pictures and their boxes.")
    root = path if path.is_dir() else path.absolute().parent
    if path.is_file() and root.name.lower() == "annotations":
        root = root.parent
    files, notes = files_under(root), list[str]()
    pictures = [file for file in files if seems_a_picture(file)]

    def wanted(paths: Sequence[Path]) -> list[Path]:
        splits = [_split_of(each.relative_to(root)) for each in paths]
        if len(present := set(filter(None, splits))) < 2:
            return list(paths)
        used, why = splits_for("choosing" if choosing else "measuring", present)
        notes.append(f"Of the splits in {root}, covey uses {' and '.join(used)}. {why}".strip())
        return [each for each, split in zip(paths, splits, strict=True) if split in used]

    if path.is_file() and path.suffix.lower() == ".json":
        cocos = [path.absolute()]
    else:
        cocos = wanted([f for f in files if f.suffix.lower() == ".json" and formats.is_coco(f)])
    if cocos:
        notes.append(f"Reading COCO JSON: {some([coco.name for coco in cocos])}.")
        nearest = _finder(pictures, lambda file: file.name)
        marked = [
            each
            for coco in cocos
            for each in formats.read_coco(coco, lambda name, c=coco: _named(name, c, nearest))  # type: ignore[misc]
        ]
    else:
        marked = _one_file_each(path, files, wanted(pictures), classes, notes)
    if twice := [p for p, count in Counter(each.picture for each in marked).items() if count > 1]:
        raise BadInput(f"{twice[0]} is labelled twice. Give one file of labels, not its folder.")
    return _labelled(path, marked, classes, notes)


def holds_boxes(path: Path) -> bool:
    """By the names that detection tools give a data set's top level, so that it is quick."""
    folders = filter(Path.is_dir, (path, path / "train"))
    listings = ({each.name.lower() for each in folder.iterdir()} for folder in folders)
    marks = {"annotations", "annotations.json", "labels"}
    return any(names & {"images", "jpegimages"} and names & marks for names in listings)


def _split_of(relative: Path) -> str | None:
    """From a folder such as `val2017`, or a file such as `instances_val2017.json`."""
    words = re.findall("[a-z]+", relative.stem.lower()) * (relative.suffix.lower() == ".json")
    names = [part.rstrip("0123456789") for part in relative.parts[:-1]] + words
    return next(filter(None, map(split_named, names)), None)


def _finder(files: Sequence[Path], key: Callable[[Path], str]) -> Callable[[Path], Path | None]:
    """Finds the file with a path's key. Of several, the one with most folders in common."""
    index = defaultdict(list)
    for file in files:
        index[key(file).casefold()].append(file)

    def nearest(path: Path) -> Path | None:
        own = {*path.parts, _split_of(Path(path.name))}
        likeness = {
            file: len(own & {*file.parts, _split_of(Path(*file.parts[-2:]))} - {None})
            for file in index.get(key(path).casefold(), ())
        }
        best = [file for file, shared in likeness.items() if shared == max(likeness.values())]
        if len(best) > 1:
            raise BadInput(f"Both {best[0]} and {best[1]} could go with {path}. Rename one.")
        return best[0] if best else None

    return nearest


def _named(name: str, coco: Path, nearest: Callable[[Path], Path | None]) -> Path:
    """Only pictures of the data's own folder are read, whatever path the labels give."""
    relative = Path(name.replace("\\", "/").lstrip("/"))
    split = _split_of(Path(coco.name)) or ""
    return nearest(coco.parent / split / relative) or coco / printable(relative.name)


def _one_file_each(
    path: Path,
    files: Sequence[Path],
    pictures: Sequence[Path],
    classes: Sequence[str],
    notes: list[str],
) -> list[Marked]:
    """Pascal VOC or YOLO text. As both have it, a picture without a file shows no object."""
    for suffix, form in ((".xml", "Pascal VOC"), (".txt", "YOLO text")):
        nearest = _finder([f for f in files if f.suffix.lower() == suffix], lambda f: f.stem)
        labels = {picture: nearest(picture) for picture in pictures}
        if any(labels.values()):
            notes.append(f"Reading {form}.")
            break
    else:
        raise BadInput(
            f"{path} holds no pictures with boxes. covey reads COCO JSON, and a YOLO .txt or "
            "Pascal VOC .xml file with each picture's name. Give the folder that holds both."
        )
    # An archive of VOC's has masks beside its pictures, under the same names.
    labels = {p: f for p, f in labels.items() if not p.parent.name.startswith("Segmentation")}
    if suffix == ".txt":  # a label of another split may share a name with a picture that has none
        labels = {p: f if f and _same_split(p, f) else None for p, f in labels.items()}
    if bare := sum(file is None for file in labels.values()):
        notes.append(f"{bare:,} pictures have no label file, and are taken to show no object.")
    names = _yolo_names(path, files, classes, notes) if suffix == ".txt" else ()
    return [
        Marked(picture, None)
        if file is None
        else formats.read_yolo(file, picture, names)
        if names
        else formats.read_voc(file, picture)
        for picture, file in labels.items()
    ]


def _same_split(*paths: Path) -> bool:
    return len({_split_of(Path(*path.parts[-3:])) for path in paths} - {None}) < 2


def _yolo_names(
    path: Path, files: Sequence[Path], classes: Sequence[str], notes: list[str]
) -> Sequence[str]:
    """A split's folder has its `data.yaml` just above it."""
    lists = [
        file
        for file in files
        if file.suffix.lower() in (".yaml", ".yml", ".names") or file.name.lower() in _NAME_FILES
    ]
    above = [file for file in [path.absolute().parent / "data.yaml"] if file.is_file()]
    given = [path] if path.is_file() else lists or above
    found = {tuple(names): file for file in given if (names := formats.yolo_names(file))}
    if len(found) > 1:
        first, second, *_ = found.values()
        raise BadInput(f"{first} and {second} name different classes. Give the one to use as DATA.")
    if not found:
        notes.append("No data.yaml or classes.txt names the classes, so they count as the pool's.")
    return next(iter(found), classes)


def _labelled(
    path: Path, marked: Sequence[Marked], classes: Sequence[str], notes: list[str]
) -> Labelled:
    names = sorted({box.name for each in marked for box in each.boxes})
    places = dict(zip(names, places_among(names, classes), strict=True))
    strangers = printable(some([name for name in names if places[name] < 0]), 500)
    if all(place < 0 for place in places.values()):
        raise BadInput(
            f"{path} has no box of the pool's classes ({printable(some(classes), 300)}). "
            + (f"Rename its classes: {strangers}." if names else "Label some objects.")
        )
    if strangers:
        notes.append(f"Boxes of classes that the pool lacks are left out: {strangers}.")
    inputs, sizes, boxes, kept, skipped = [], [], [], [], []
    for each in marked:
        try:
            data = each.picture.read_bytes()
            size = decoding.upright_size(data)
            rows = _rows(each, size, places)
        except (OSError, CoveyError) as error:
            absent = isinstance(error, NotADirectoryError)
            skipped.append(Skipped(each.picture, "", "it is missing" if absent else str(error)))
            continue
        inputs.append(data)
        sizes.append(size)
        boxes.append(rows)
        kept.append(str(each.picture))
    if not inputs:
        raise BadInput(f"None of the pictures of {path} can be used. {skipped[0]}")
    return Labelled(inputs, BoxLabels.pack(sizes, boxes), kept, skipped, notes)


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
