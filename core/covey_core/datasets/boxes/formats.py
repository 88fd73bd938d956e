"""COCO JSON, Pascal VOC, LabelMe and YOLO text.

A box that cannot be read is noted with its place, and passed over. A file that cannot is refused.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from covey_core.datasets.boxes.labels import Marked
from covey_core.errors import BadInput
from covey_core.files import read_utf8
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
    bbox: Any = None
    iscrowd: int | bool | None = 0
    attributes: Any = None  # CVAT's


class _Category(Struct):
    id: int | str
    name: str


class _Coco(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _Shape(Struct):
    label: str
    points: Any
    shape_type: str | None = None
    group_id: int | str | None = None


class _LabelMe(Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


def text_of(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise BadInput(f"{path} is over {_LARGEST_FILE >> 20} MiB. Keep a few thousand pictures.")
    return read_utf8(path, "Save it as UTF-8.")


def mentions(path: Path, *words: str) -> bool:
    """Tells labels from another tool's files of the same ending, without parsing either."""
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        return path.is_file()  # reading it gives the cause
    data = path.read_bytes().replace(b"\0", b"")  # so that UTF-16 counts too
    return all(word.encode() in data for word in words)


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and mentions(path, '"images"', '"categories"', '"bbox"')


def read_coco(path: Path, find: Callable[[str], Path]) -> list[Marked]:
    try:
        data = msgspec.json.decode(text_of(path), type=_Coco, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not COCO JSON with boxes: {error}.") from error
    names = {str(category.id): category.name for category in data.categories}
    pictures = {
        str(image.id): Marked(find(image.file_name), _size(image.width, image.height))
        for image in data.images
    }
    if len(pictures) < len(data.images):
        raise BadInput(f"In {path}, two images have the same id. Give each its own.")
    unlisted = Marked(path, None)
    for number, each in enumerate(data.annotations):
        place = f"{path}, annotations[{number}]"
        marked = pictures.get(str(each.image_id), unlisted)
        if marked is unlisted or str(each.category_id) not in names:
            marked.faults.append(f"{place}, names an image or category that is not listed.")
            continue
        corners = _numbers(each.bbox, 4)
        if corners:
            left, top, width, height = corners
            corners = [left, top, left + width, top + height]
        degrees = each.attributes.get("rotation") if isinstance(each.attributes, dict) else 0
        name = names[str(each.category_id)]
        marked.add(f"{place}.bbox", name, _upright(corners, degrees), bool(each.iscrowd))
    return [*pictures.values(), unlisted] if unlisted.faults else list(pictures.values())


def read_voc(path: Path, picture: Path) -> Marked:
    """Corners are taken as written, counting from 0. A `difficult` object counts neither way."""
    try:
        root = ElementTree.parse(path).getroot()
        size = _size(*(float(root.findtext(f"size/{side}") or 0) for side in ("width", "height")))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path} is not Pascal VOC XML: {error}.") from error
    if root.tag != "annotation":
        raise BadInput(f"{path} is not Pascal VOC XML: it does not start with <annotation>.")
    marked = Marked(picture, size, owner=root.findtext("filename", ""))
    for number, each in enumerate(root.findall("object"), 1):
        name = each.findtext("name", "").strip()
        is_hard = each.findtext("difficult", "").strip().lower() in ("1", "true")
        marked.add(f"{path}, object {number}", name, _voc_corners(each), is_hard)
    return marked


def _voc_corners(thing: ElementTree.Element) -> list[float]:
    turned = [thing.findtext(f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle")]
    if values := _numbers(turned, 5):  # roLabelImg's, in radians
        return _upright(_around(*values[:4]), math.degrees(values[4]))
    sides = [thing.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    degrees = thing.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
    return _upright(_numbers(sides, 4), degrees)


def read_labelme(path: Path, picture: Path) -> Marked:
    """The box around each shape that has an area. Shapes of one group and label are one object."""
    try:
        data = msgspec.json.decode(text_of(path), type=_LabelMe, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not LabelMe JSON: {error}.") from error
    marked = Marked(picture, _size(data.image_width, data.image_height), owner=data.image_path)
    objects: dict[object, tuple[int, str, list[float]]] = {}
    for number, shape in enumerate(data.shapes, 1):
        if shape.shape_type in ("point", "points", "line", "linestrip"):
            continue
        points = shape.points if isinstance(shape.points, list) else []
        values = [value for point in points for value in _numbers(point, 2)]
        if len(values) < max(4, 2 * len(points)):
            values = []
        elif shape.shape_type == "circle":
            diameter = 2 * math.dist(values[:2], values[2:4])
            values = _around(values[0], values[1], diameter, diameter)
        key = number if shape.group_id is None else (shape.group_id, shape.label)
        objects.setdefault(key, (number, shape.label, []))[2].extend(values)
    for number, name, outline in objects.values():
        marked.add(f"{path}, shape {number}", name, _enclosing(outline))
    return marked


def read_yolo(path: Path, picture: Path, names: Sequence[str]) -> Marked:
    """A line is a class's number, then a centre and a size, or the points of an outline."""
    marked = Marked(picture, (1, 1))
    for number, line in enumerate(text_of(path).splitlines(), 1):
        words = [word.rstrip(",").replace(",", ".") for word in line.partition("#")[0].split()]
        if not words:
            continue
        place = f"{path}, line {number}"
        label, *values = _numbers(words, len(words)) or [0]
        if len(values) < 4 or len(values) % 2 or not all(-0.5 <= v <= 1.5 for v in values):
            marked.faults.append(
                f"{place}, is {printable(line, 80)!r}. YOLO text has a class's number, then a "
                "centre and a size as shares of the picture, between spaces: 0 0.5 0.5 0.2 0.3."
            )
        elif label not in range(len(names)):
            marked.faults.append(
                f"{place}, has the class {label:g}, and there are names for 0 to {len(names) - 1}. "
                "List them all in data.yaml or classes.txt."
            )
        else:
            corners = _around(*values) if len(values) == 4 else _enclosing(values)
            marked.add(place, names[int(label)], corners)
    return marked


def _size(width: float | None, height: float | None) -> tuple[float, float] | None:
    return (width, height) if width and height and min(width, height) > 1 else None


def _numbers(values: Any, count: int) -> list[float]:
    """So many finite numbers, or none."""
    try:
        numbers = [float(value) for value in values] if isinstance(values, list) else []
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else []


def _around(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _enclosing(outline: Sequence[float]) -> list[float]:
    xs, ys = outline[::2], outline[1::2]
    return [min(xs), min(ys), max(xs), max(ys)] if outline else []


def _upright(corners: list[float], degrees: object) -> list[float]:
    """The upright box around one that is turned about its centre."""
    angle = _numbers([degrees or 0], 1)
    if not corners or not angle:
        return []
    if not angle[0]:
        return corners
    left, top, right, bottom = corners
    width, height = abs(right - left), abs(bottom - top)
    cos, sin = (abs(function(math.radians(angle[0]))) for function in (math.cos, math.sin))
    centre = (left + right) / 2, (top + bottom) / 2
    return _around(*centre, width * cos + height * sin, width * sin + height * cos)
