"""A pool that has classes and no members: making one, and what it says of its ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from covey_core.errors import BadInput
from covey_core.inputs.specs import InputSpec, PictureSpec, SoundSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import POOL_FORMAT, Manifest, Suggestion
from covey_server.deployments.ranking import Ranking
from covey_tasks import Classes
from covey_tasks.classes.teacher import ClassTeacher

UNTAUGHT = (
    "The pool has no labels yet, so it keeps what it is shown and answers nothing. Label two of "
    "each class on the dashboard's Review page, or with `covey history` and `covey label`."
)
_MOST_CLASSES = 100
_SPECS: dict[str, InputSpec] = {
    "picture": PictureSpec(224, 224),
    "sound": SoundSpec(16_000, 32_000),
}
"""What inputs are checked against, until there are members with specs of their own."""


def untaught_pool(folder: Path, classes: Sequence[str], kind: str) -> Pool:
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise BadInput(f"Name 2 to {_MOST_CLASSES} classes, such as open,closed.")
    names: list[str] = []
    for given in classes:
        name = ClassTeacher(tuple(names)).parse(given, tuple, new=True)
        if name in names:
            raise BadInput(f"The class {name!r} is named twice. Name each once.", "bad_name")
        names.append(name)
    task = Classes(tuple(names))
    suggested = Suggestion(task.selector.suggested_method, "auto")
    manifest = Manifest(
        POOL_FORMAT, task.record(), (), suggested=suggested, untaught_input=_SPECS[kind]
    )
    return Pool(folder, msgspec.json.encode(manifest))


def untaught_view(ranking: Ranking) -> dict[str, Any]:
    pool = ranking.pool
    return {
        **dict.fromkeys(("validation_accuracy", "quality", "stages", "precision")),
        "generation": 0,
        "method": ranking.policy.method,
        "k": 0,
        "mode": "all",
        "members": [],
        "warnings": [UNTAUGHT],
        "degraded": False,
        "reason": "untaught",
        "pool": pool.version,
        "task": pool.task,
        "input": msgspec.to_builtins(pool.input),
    }
