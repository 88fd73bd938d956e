"""Writing labelled answers as data that `covey train` takes."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from covey.client import Client
from covey.options import say
from covey_core.class_names import loose
from covey_core.errors import BadInput, Conflict, NotFound, Unsupported
from covey_core.inputs.kinds import kind_of, spec_of
from covey_tasks import task_of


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
    folder.mkdir(parents=True, exist_ok=True)
    writer = kind_of(spec).data.writer(folder, spec, task.target or "label")
    written = 0
    for item in reversed(items):
        try:
            data, media_type = client.download(f"/v1/admin/history/{item['id']}/input")
            writer.add(str(int(item["id"])), data, media_type, item["label"])
            written += not item["other"]
        except (NotFound, BadInput, Unsupported) as error:
            say(f"Skipped {item['id']}: {error}")
    if not (written or any(item["other"] for item in items)):
        raise BadInput("No labelled input fits this pool, so nothing was exported.")
    for label, name in writer.folders.items():
        if loose(label) != loose(name):
            say(f"The class {label!r} cannot name a folder, so it is in {name!r}.")
    if source := writer.finish(task.kind):
        command = shlex.join(["covey", "train", *source, "--out", f"{folder.resolve()}-pool"])
        advice = f"To train on them: {command}"
    else:
        advice = "Training needs two classes, so copy them into your first data."
    value = {"folder": str(folder), "exported": written, "folders": writer.folders}
    return value, f"Wrote {written:,} labelled inputs. {advice}"
