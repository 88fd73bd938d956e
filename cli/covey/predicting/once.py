"""`covey predict` without --watch: one answer for each file and each snapshot URL."""

import mimetypes
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from covey.options import report, say
from covey.predicting.asking import Asker, PoolChanged, Result
from covey.predicting.hearing import clock
from covey_cameras.outputs.mqtt import Publisher
from covey_cameras.sources.addresses import is_url
from covey_cameras.sources.folder import pictures_in
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_core.errors import BadInput, Unavailable
from covey_core.files import files_under
from covey_core.names import printable
from covey_core.text import some
from covey_tasks import Task

_MEDIA = ("image", "audio", "video")


def predict_once(
    asker: Asker,
    sources: Sequence[str],
    ca_file: Path | None,
    as_json: bool,
    publisher: Publisher | None,
) -> None:
    """A bad input fails alone, and then so does the command."""
    results = []
    try:
        for result in _results(asker, sources, ca_file):
            results.append(result)
            name = printable(result.get("file") or result["url"], 4096)
            if "error" in result:
                say(f"Error: {name}: {result['error']}")
                continue
            if not as_json:
                click.echo(f"{name}: {_text(asker.pool().task, result)}")
            if publisher:
                publisher.publish({"time": clock(time.time()), **result})
    finally:
        if as_json and results:  # even if the coordinator was lost part of the way
            report(True, results, "")
    if any("error" in result for result in results):
        raise SystemExit(1)


def _results(asker: Asker, sources: Sequence[str], ca_file: Path | None) -> Iterator[Result]:
    for source in sources:
        if is_url(source):
            yield _about_camera(asker, SnapshotUrl(source, ca_file))
        elif Path(source).is_dir():
            yield from _about_folder(asker, source)
        else:
            yield _about_file(asker, source)


def _of_the_newest_pool(ask: Callable[[], Result]) -> Result:
    while True:
        try:
            return ask()
        except PoolChanged as change:
            say(str(change))


def _about_camera(asker: Asker, camera: SnapshotUrl) -> Result:
    try:
        return _of_the_newest_pool(partial(asker.about_camera, camera))
    except Unavailable as error:
        if error.code != "camera_unavailable":
            raise
        return {"url": camera.name, "error": str(error), "code": error.code}


def _about_file(asker: Asker, path: str) -> Result:
    result = _of_the_newest_pool(partial(asker.about_file, path))
    if _media_type(path) == "video" and result.get("code") == "not_a_picture":
        result["error"] = "This is a video. Add --watch."
    return result


def _about_folder(asker: Asker, folder: str) -> Iterator[Result]:
    noun = asker.pool().medium.noun
    found = set(filter(asker.pool().takes, pictures_in(Path(folder))))
    others = (path for path in files_under(Path(folder)) if str(path) not in found)
    if left := [path.name for path in others if _media_type(path.name) in _MEDIA]:
        say(f"Passed over {some(left)} in {folder}: not named as {noun}s are.")
    for path in sorted(found):
        yield _about_file(asker, path)
    if not found:
        yield {"file": folder, "error": f"The folder holds no {noun}s.", "code": BadInput.code}


def _media_type(name: str) -> str:
    return (mimetypes.guess_type(name)[0] or "").partition("/")[0]


def _text(task: Task, answer: Result) -> str:
    summarise = task.answers.summarise
    lines = [summarise(answer).text]
    for vote in answer.get("votes", []):
        lines.append(f"  {vote['member']}: {summarise(vote).text}")
    for sample in answer.get("similar") or []:
        name = printable(sample["file"] or f"sample {sample['sample'][:8]}")
        lines.append(f"  like {name}, labelled {printable(sample['label'])}")
    if len(answer.get("windows", [])) > 1:
        for window in answer["windows"]:
            span = f"{window['start']:.1f} to {window['end']:.1f} s"
            lines.append(f"  {span}: {summarise(answer | window).text}")
    return "\n".join(lines)
