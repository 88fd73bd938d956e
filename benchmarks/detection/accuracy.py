"""Members against their own code, and selected ensembles against their best member."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.detection.common import add, spread
from covey_core.datasets.boxes.labels import true_boxes
from covey_core.datasets.boxes.reading import read_boxes
from covey_core.pool import Pool, Scored
from covey_selector.boxes.fusion import MOST_BOXES, Scale
from covey_selector.boxes.precision import SCORE, Matched, resamples
from covey_selector.boxes.selection import fused
from covey_tasks import task_of
from covey_tasks.boxes.answers import as_rows
from covey_tasks.boxes.stored import Stored
from covey_tasks.choosing import Choice
from harness.coco import coco_ap
from harness.fleet import Fleet, covey

DRAWS, FOLDS, RECALL = 300, 5, 0.25


def members(folder, settings):
    """Each is served alone and asked over REST. Both sides keep a picture's best 100 boxes."""
    for name in settings.names:
        pool = add(folder / name, settings.models, [name])
        classes = task_of(Pool.open(pool).task).names
        data = read_boxes(settings.data, classes)
        truths = list(map(true_boxes, data.labels.packed))
        with Fleet(folder / f"{name}-fleet", pool, "--timeout-ms", 60_000) as fleet:
            fleet.add(1)
            served = [as_rows(fleet.predict(p, min_confidence=0), classes) for p in data.inputs]
        recorded = json.loads((settings.models / f"{name}.json").read_text())
        own = [_rows(recorded[Path(path).name], classes) for path in data.places]
        ours, theirs = Matched.of(served, truths), Matched.of(own, truths)
        gaps = [ours.ap(w) - theirs.ap(w) for w in resamples(len(truths), DRAWS)]
        through, reference = coco_ap(served, truths), coco_ap(own, truths)
        yield {
            "member": name,
            "own_code": round(100 * reference, 2),
            "through_covey": round(100 * through, 2),
            "gap": spread(through - reference, gaps, 100),
            "covey_less_pycocotools": round(100 * (ours.ap() - through), 4),
        }


def _rows(recorded, classes):
    rows = np.reshape([[*r[:5], classes.index(r[5])] for r in recorded if r[5] in classes], (-1, 6))
    rows[:, :4] = rows[:, :4].clip(0, 1)
    return rows[np.argsort(-rows[:, SCORE], kind="stable")[:MOST_BOXES]]


def ensembles(folder, settings):
    """For the weakest two, three and so on. The best member is picked with hindsight.

    The scored pool is kept in the models' folder, since scoring takes minutes.
    """
    path = settings.models / "-".join(["pool", *settings.names])
    if not path.exists():
        covey(
            "pool", "score", add(path, settings.models, settings.names), settings.data, timeout=1800
        )
    pool = Pool.open(path)
    everyone, task = pool.both_splits(), task_of(pool.task)
    stored = Stored(everyone)
    order = sorted(range(len(pool.names)), key=lambda member: stored.together([member]).ap())
    draws = resamples(len(stored.truths), DRAWS)
    for count in range(2, len(order) + 1):
        best, scored = stored.together([order[count - 1]]), everyone.of(order[:count])
        selected, sizes = _cross_fitted(task, scored, "auto")
        whole = Stored(scored)
        plain = fused(list(map(whole.found, range(count))), [Scale()] * count, whole.knows)
        row = {"pool": [pool.names[member] for member in order[:count]], "sizes_chosen": sizes}
        others = [best.ap(w) for w in draws]
        for name, matched in {
            "best_member": best,
            "selected": selected,
            "all_fused": _cross_fitted(task, scored, count)[0],
            "all_fused_uncalibrated": Matched.of(plain, whole.truths),
        }.items():
            row[name] = _figures(matched, best, others, draws)
        yield row


def _cross_fitted(task, scored, k):
    """Members are chosen, and their scales fitted, without the pictures that they then answer."""
    whole, sizes = Stored(scored), Counter()
    folds = np.random.default_rng(0).permutation(len(scored.labels)) % FOLDS
    found = [None] * len(folds)
    for fold in range(FOLDS):
        rest = folds != fold
        extras = {name: values[:, rest] for name, values in scored.extras.items()}
        seen = Scored(scored.outputs[:, rest], scored.labels[rest], extras, None, scored.specs)
        selection = task.selector.select(seen, Choice(task.selector.methods[0], k))
        chosen = list(selection.order[: selection.k])
        scales = list(map(Stored(seen).scale, chosen))
        answers = fused(list(map(whole.found, chosen)), scales, whole.knows[chosen])
        sizes[len(chosen)] += 1
        for row in np.flatnonzero(~rest):
            found[row] = answers[row]
    return Matched.of(found, whole.truths), sizes


def _figures(matched, best, others, draws):
    """`others` are the best member's APs in the same draws."""
    aps = others if matched is best else [matched.ap(w) for w in draws]
    alarms = [a for w in draws if (a := matched.false_alarms(RECALL, w)) is not None]
    return {
        "ap": spread(matched.ap(), aps, 100, 1),
        "gain": spread(matched.ap() - best.ap(), np.subtract(aps, others), 100, 1),
        "false_alarms": spread(matched.false_alarms(RECALL), alarms, digits=0),
    }
