"""Writing labelled answers as data that `covey train` takes: class folders, or one CSV file."""

import csv
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from covey.client import Client
from covey.options import say
from covey_core.class_names import loose
from covey_core.datasets.csv_file import spreadsheet_safe
from covey_core.errors import BadInput, Conflict, NotFound, Unsupported
from covey_core.inputs.json_body import json_of
from covey_core.inputs.kinds import kind_of, spec_of
from covey_core.inputs.row.encoding import match_columns
from covey_core.names import is_stray
from covey_tasks import task_of

TABLE = "rows.csv"
_OTHER = ".none-of-these"  # hidden, so that training passes it over
_SUFFIXES = {"jpeg": "jpg", "mpeg": "mp3", "mp4": "m4a"}
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def export_labelled(
    client: Client, items: Iterable[dict[str, Any]], folder: Path
) -> tuple[dict[str, Any], str]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{folder} is not an empty folder. Choose another.")
    items = list(items)
    if not items:
        raise BadInput("No labelled answer fits, and only those are exported. Label some first.")
    served = next(p for p in client.pools() if client.pool in (None, p.name))
    spec, task = spec_of(served.input), task_of(served.task)
    target = task.target or "label"
    columns = [column.name for column in kind_of(spec).display.fields(spec)]
    folder.mkdir(parents=True, exist_ok=True)
    folders: dict[str, str] = {}
    rows, written = [[*columns, target]], 0
    for item in reversed(items):
        try:
            data, media_type = client.download(f"/v1/admin/history/{item['id']}/input")
            if not columns:
                name = _OTHER if item["other"] else _folder_for(item["label"], folders)
                (folder / name).mkdir(exist_ok=True)
                form = re.sub(r"\W", "", media_type.rpartition("/")[2])
                suffix = _SUFFIXES.get(form, form)
                (folder / name / f"{int(item['id'])}.{suffix}").write_bytes(data)
            elif not item["other"]:
                row = json_of(data, "a row")
                rows.append(
                    [*(str(row[key]) for key in match_columns(columns, row)), item["label"]]
                )
            written += not item["other"]
        except (NotFound, BadInput, Unsupported) as error:
            say(f"Skipped {item['id']}: {error}")
    if not (written or any(item["other"] for item in items)):
        raise BadInput("No labelled input fits this pool, so nothing was exported.")
    source = [str(folder)]
    if columns:
        with (folder / TABLE).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(spreadsheet_safe, row) for row in rows)
        source = [str(folder / TABLE), "--target", target, "--task", task.kind]
    renamed = {label: name for label, name in folders.items() if loose(label) != loose(name)}
    for label, name in renamed.items():
        say(f"The class {label!r} cannot name a folder, so it is in {name!r}.")
    value = {"folder": str(folder), "exported": written, "folders": folders}
    command = shlex.join(["covey", "train", *source, "--out", f"{folder.resolve()}-pool"])
    advice = f"To train on them: {command}"
    if not columns and len(folders) < 2:
        advice = "Training needs two classes, so copy them into your first data."
    return value, f"Wrote {written:,} labelled inputs. {advice}"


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
