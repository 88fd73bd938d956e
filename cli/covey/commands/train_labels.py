"""`covey train --task labels`."""

from functools import partial
from pathlib import Path

from covey.commands.pool_summary import report_pool
from covey.options import say
from covey_core.datasets.label_sets import LabelSets, read_label_sets
from covey_core.datasets.pictures import PICTURES
from covey_core.datasets.sounds import SOUNDS
from covey_core.errors import BadInput, Unavailable
from covey_core.pool.transactions import require_free
from covey_core.text import table
from covey_export.training.heads import backbones as for_pictures
from covey_export.training.heads.several import require_examples, train_label_heads
from covey_export.training.heads.trainer import gather
from covey_export.training.sounds import backbones as for_sounds
from covey_export.training.sounds.data import holds_sounds, window_for


def train_labels(
    data: Path, out: Path, members: int | None, named: tuple[str, ...], seed: int, as_json: bool
) -> None:
    require_free(out)
    medium = SOUNDS if holds_sounds(data.parent if data.is_file() else data) else PICTURES
    found = read_label_sets(data, medium, "training")
    if found is None or not isinstance(found.labels, LabelSets):
        raise BadInput(
            f"{data} is no CSV file, nor a folder with one. Beside the pictures or sounds, put one "
            "with the columns file,labels, and write several labels as dog;rain."
        )
    for note in (*found.notes, *found.skipped):
        say(str(note))
    names = found.labels.names
    marks = found.labels.marks(names)
    require_examples(marks)
    used = dict(zip(names, marks.sum(axis=0).tolist(), strict=True))
    say(table(["label", "used"], list(used.items())))
    sources = for_pictures.sources_for(named)
    if medium is SOUNDS:
        obtain = partial(for_sounds.obtain, window_for(found.inputs))
        backbones, lacking = gather(sources or for_sounds.DEFAULTS, members, say, obtain)
    else:
        backbones, lacking = gather(sources or for_pictures.DEFAULTS, members, say)
    if not backbones:
        raise Unavailable("No backbone could be had. Give a folder or ONNX file as --backbone.")
    pool = train_label_heads(found.inputs, marks, names, out, backbones, seed)
    warnings = [f"The pool lacks {name}, which could not be had." for name in lacking]
    skipped = [each.as_value() for each in found.skipped]
    report_pool(pool, as_json, warnings, recipe="heads", used=used, skipped=skipped)
