"""COCO JSON, Pascal VOC and YOLO text. Each reader names the file and place that it cannot read."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from covey_core.datasets.boxes.labels import Box, Marked
from covey_core.errors import BadInput
from covey_core.names import printable

_LARGEST_FILE = 600 << 20


class _Image(Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool | None = 0


class _Category(Struct):
    id: int | str
    name: str


class _Coco(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def text_of(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise BadInput(f"{path} is over {_LARGEST_FILE >> 20} MiB. Keep a few thousand pictures.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def is_coco(path: Path) -> bool:
    text = text_of(path)
    return all(f'"{key}"' in text for key in ("images", "categories", "bbox"))


def read_coco(path: Path, find: Callable[[str], Path]) -> list[Marked]:
    try:
        data = msgspec.json.decode(text_of(path), type=_Coco, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not COCO JSON with boxes: {error}.") from error
    names = {str(category.id): category.name for category in data.categories}
    boxes: dict[str, list[Box]] = defaultdict(list)
    listed = {str(image.id) for image in data.images}
    if len(listed) < len(data.images):
        raise BadInput(f"In {path}, two images have the same id. Give each its own.")
    for number, each in enumerate(data.annotations):
        left, top, width, height = each.bbox
        place = f"{path}, annotation {number}"
        if str(each.category_id) not in names or str(each.image_id) not in listed:
            raise BadInput(f"{place}, names an image or category that the file does not list.")
        corners = _corners([left, top, left + width, top + height], place)
        box = Box(names[str(each.category_id)], corners, bool(each.iscrowd))
        boxes[str(each.image_id)].append(box)
    return [
        Marked(find(image.file_name), _size(image.width, image.height), boxes[str(image.id)])
        for image in data.images
    ]


def read_voc(path: Path, picture: Path) -> Marked:
    """Corners are taken as written, counting from 0. A `difficult` object counts neither way."""
    try:
        root = ElementTree.parse(path).getroot()
        size = _size(*(float(root.findtext(f"size/{side}") or 0) for side in ("width", "height")))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path} is not Pascal VOC XML: {error}.") from error
    if root.tag != "annotation":
        raise BadInput(f"{path} is not Pascal VOC XML: it does not start with <annotation>.")
    marked = Marked(picture, size)
    for number, each in enumerate(root.findall("object"), 1):
        sides = [each.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
        name, hard = ((each.findtext(tag) or "").strip() for tag in ("name", "difficult"))
        corners = _corners(sides, f"{path}, object {number}")
        marked.boxes.append(Box(name, corners, hard.lower() in ("1", "true")))
    return marked


def read_yolo(path: Path, picture: Path, names: Sequence[str]) -> Marked:
    """A line is a class's number, then a centre and a size, or the points of an outline."""
    marked = Marked(picture, (1, 1))
    for number, line in enumerate(text_of(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        place = f"{path}, line {number}"
        try:
            label, *values = (float(word.rstrip(",").replace(",", ".")) for word in words)
        except ValueError:
            label, values = 0, []
        if len(values) < 4 or len(values) % 2 or not all(-0.5 <= v <= 1.5 for v in values):
            raise BadInput(
                f"{place}, is {printable(line, 80)!r}. YOLO text has a class's number, then a "
                "centre and a size as shares of the picture, between spaces: 0 0.5 0.5 0.2 0.3."
            )
        if label not in range(len(names)):
            raise BadInput(
                f"{place}, has the class {label:g}, and there are names for 0 to {len(names) - 1}. "
                "List them all in data.yaml or classes.txt."
            )
        if len(values) == 4:
            x, y, width, height = values
            corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            corners = [end(values[axis::2]) for end in (min, max) for axis in (0, 1)]
        marked.boxes.append(Box(names[int(label)], _corners(corners, place)))
    return marked


def yolo_names(path: Path) -> list[str]:
    """From `names` in a YAML file, or from one name a line. Empty if it has none."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return [line.strip() for line in text_of(path).splitlines() if line.strip()]
    import yaml

    try:
        settings = yaml.load(text_of(path), yaml.BaseLoader)  # all text, so `no` stays a name
        names = settings.get("names", []) if isinstance(settings, dict) else []
        if isinstance(names, dict):
            names = [names[str(index)] for index in range(len(names))]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{path}, line {line}, is not YAML: {error.problem}.") from error
    except (yaml.YAMLError, KeyError, RecursionError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadInput(f"{path} must be YAML whose `names` are a list, or numbered from 0.")
    if names and "kpt_shape" in settings:  # its lines would pass for outlines
        raise BadInput(f"{path} has `kpt_shape`, so its labels are poses. Export them as boxes.")
    return names


def _size(width: float | None, height: float | None) -> tuple[float, float] | None:
    return (width, height) if width and height and min(width, height) > 1 else None


def _corners(values: Sequence[Any], place: str) -> list[float]:
    try:
        left, top, right, bottom = corners = [float(value) for value in values]
        if all(map(math.isfinite, corners)) and left <= right and top <= bottom:
            return corners
    except (TypeError, ValueError):
        pass
    raise BadInput(f"{place}, has no box: it needs four numbers, and a size that is not negative.")
