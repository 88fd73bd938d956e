"""Writing labelled inputs as data that `covey train` takes: class folders, or one CSV file."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from covey_core.datasets.csv_file import spreadsheet_safe
from covey_core.inputs.json_body import json_of
from covey_core.inputs.row.encoding import match_columns
from covey_core.names import is_stray

_OTHER = ".none-of-these"  # hidden, so that training passes it over
_SUFFIXES = {"jpeg": "jpg", "mpeg": "mp3", "mp4": "m4a"}
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class ClassFolders:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.folders: dict[str, str] = {}

    def add(self, name: str, data: bytes, media_type: str, label: str | None) -> None:
        folder = self._root / (_OTHER if label is None else _folder_for(label, self.folders))
        folder.mkdir(exist_ok=True)
        form = re.sub(r"\W", "", media_type.rpartition("/")[2])
        (folder / f"{name}.{_SUFFIXES.get(form, form)}").write_bytes(data)

    def finish(self, task: str) -> list[str]:
        return [str(self._root)] if len(self.folders) >= 2 else []


class CsvRows:
    def __init__(self, root: Path, columns: Sequence[str], target: str) -> None:
        self._path = root / "rows.csv"
        self._columns = columns
        self._target = target
        self._rows = [[*columns, target]]
        self.folders: dict[str, str] = {}

    def add(self, name: str, data: bytes, media_type: str, label: str | None) -> None:
        if label is not None:
            row = json_of(data, "a row")
            values = [str(row[key]) for key in match_columns(self._columns, row)]
            self._rows.append([*values, label])

    def finish(self, task: str) -> list[str]:
        with self._path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(spreadsheet_safe, row) for row in self._rows)
        return [str(self._path), "--target", self._target, "--task", task]


def _folder_for(label: str, folders: dict[str, str]) -> str:
    """One level, on any system, and apart from the other classes even where case is ignored."""
    if label not in folders:
        name = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$', "_", label)
        name = name.encode()[:200].decode(errors="ignore")
        name = f"_{name}" if is_stray(name) or _RESERVED.fullmatch(name) else name
        while name.casefold() in {taken.casefold() for taken in folders.values()}:
            name += "+"
        folders[label] = name
    return folders[label]
