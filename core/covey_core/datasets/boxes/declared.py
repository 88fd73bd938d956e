"""What a set of boxes declares: its classes, and which pictures are in each split."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from covey_core.datasets.boxes.formats import text_of
from covey_core.datasets.splits import split_named
from covey_core.errors import BadInput
from covey_core.files import files_under
from covey_core.inputs.picture.file_names import seems_a_picture

Splits = dict[str, list[Path]]

_NAME_FILES = ("classes.txt", "labels.txt", "obj.names", "_darknet.labels")


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def may_name_classes(path: Path) -> bool:
    return is_yaml(path) or path.suffix.lower() == ".names" or path.name.lower() in _NAME_FILES


def class_names(path: Path) -> list[str]:
    """From `names` in a YAML file, or from one name a line. Empty if it has none."""
    if not is_yaml(path):
        return _lines(path)
    settings = _settings(path)
    names = settings.get("names", [])
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadInput(f"{path} must be YAML whose `names` are a list, or numbered from 0.")
    if names and "kpt_shape" in settings:  # its lines would pass for outlines
        raise BadInput(f"{path} has `kpt_shape`, so its labels are poses. Export them as boxes.")
    return names


def splits_in_yaml(path: Path, notes: list[str]) -> Splits:
    """Each split is a folder, a file that lists pictures, or several, under the key `path`.

    A `path` that is not there was another machine's, so the file's own folder is tried too.
    """
    settings = _settings(path)
    base = _as_path(settings.get("path") or ".")
    near = path.parent
    bases = [near / base, near / "datasets" / base, near.parent / "datasets" / base, near]
    splits: Splits = defaultdict(list)
    for key, value in settings.items():
        split = split_named(str(key))
        for entry in (value if isinstance(value, list) else [value]) if split and value else ():
            # Roboflow writes ../valid/images for valid/images.
            relatives = (_as_path(entry), _as_path(str(entry).removeprefix("../")))
            found = _existing([each / relative for each in bases for relative in relatives])
            if found is None:
                notes.append(f"{path} has `{key}: {entry}`, which is not there.")
            elif found.is_dir():
                splits[str(split)] += filter(seems_a_picture, files_under(found))
            elif seems_a_picture(found):
                splits[str(split)].append(found)
            else:
                splits[str(split)] += [
                    _listed(line, [found.parent, near]) for line in _lines(found)
                ]
    return splits


def splits_in_lists(root: Path, files: Sequence[Path], pictures: Sequence[Path]) -> Splits:
    """From Darknet's `valid.txt` at the top, or from Pascal VOC's `ImageSets/Main/val.txt`."""
    by_stem = defaultdict(list)
    for picture in pictures:
        by_stem[picture.stem].append(picture)
    splits: Splits = defaultdict(list)
    for file in files:
        split = split_named(file.stem) if file.suffix.lower() == ".txt" else None
        if split and [part.lower() for part in file.parts[-3:-1]] == ["imagesets", "main"]:
            for line in _lines(file):
                stem = _as_path(line).name
                own = [p for p in by_stem.get(stem, ()) if p.is_relative_to(file.parents[2])]
                splits[split] += own or [_listed(line, [file.parents[2] / "JPEGImages"])]
        elif split and file.parent == root and file.stem not in by_stem:
            splits[split] += [_listed(line, [root]) for line in _lines(file)]
    return splits


def _listed(line: str, folders: Sequence[Path]) -> Path:
    """A list made elsewhere has that place's folders in front of each picture's own path."""
    given = _as_path(line)
    tails = [Path(*given.parts[start:]) for start in range(len(given.parts))]
    return _existing([f / tail for tail in tails for f in folders]) or folders[0] / given


def _existing(paths: Sequence[Path]) -> Path | None:
    # Unlike Path's, this takes a name that is too long, or has a NUL, for one that is not there.
    return next((Path(os.path.normpath(p)) for p in paths if os.path.exists(p)), None)  # noqa: PTH110


def _as_path(text: object) -> Path:
    return Path(str(text).strip().replace("\\", "/").replace("\0", ""))


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in text_of(path).splitlines() if line.strip()]


def _settings(path: Path) -> dict[str, Any]:
    import yaml

    try:
        settings = yaml.load(text_of(path), yaml.BaseLoader)  # all text, so `no` stays a name
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{path}, line {line}, is not YAML: {error.problem}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{path} is not YAML.") from error
    return settings if isinstance(settings, dict) else {}
