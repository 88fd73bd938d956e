"""The SOURCE of `covey select` and `covey study`: a scored pool, or a score file."""

from dataclasses import dataclass
from pathlib import Path

from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Suggestion
from covey_export.study.score_files import read_scores
from covey_tasks import Task, task_of


@dataclass(frozen=True)
class Source:
    task: Task
    scored: Scored
    names: list[str]
    suggested: Suggestion


def open_source(path: Path, *, both_splits: bool = False) -> Source:
    if not path.is_dir():
        scores = read_scores(path)
        scored, task = Scored(scores.probabilities, scores.labels), scores.task
        return Source(task, scored, scores.names, Suggestion(task.selector.methods[0], "auto"))
    pool = Pool.open(path)
    task = task_of(pool.task)
    suggested = pool.manifest.suggested or Suggestion(
        task.selector.usual_choice(pool).method, "auto"
    )
    return Source(
        task, pool.both_splits() if both_splits else pool.selection, pool.names, suggested
    )
