"""From a labelled table to a pool: split, train, export, score, write."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_export.onnx.from_torch import export
from covey_export.training.tables.data import TableData, split_rows
from covey_export.training.tables.fitting import Schedule, TableRecipe, fit_members


def train_table_pool(
    data: TableData,
    out: Path,
    members: int,
    recipe: TableRecipe,
    epochs: int | None,
    seed: int,
    say: Callable[[str], None],
) -> Pool:
    task, split = data.task, split_rows(data.labels, data.task, seed)
    held = np.concatenate([split.selection, split.calibration])
    samples = Samples(data.rows[held], data.labels[held], np.isin(held, split.calibration))
    rows, labels = data.rows[split.training], data.labels[split.training]
    steps, calibrating = Schedule.of(len(rows), task, epochs).steps, len(split.calibration)
    say(
        f"{len(rows)} rows train, {len(split.selection)} select and {calibrating} calibrate, "
        f"which is enough for a coverage up to {1000 * calibrating // (calibrating + 1) / 1000}."
    )
    say(f"Recipe {recipe.name}: {members} members, {steps} steps.")

    # The matrices are too small to gain from threads, which stall on a busy machine.
    torch.set_num_threads(1)
    trained = fit_members(
        data.spec, task, rows, labels, members, recipe=recipe, epochs=epochs, seed=seed
    )
    origin = f"covey train: table recipe {recipe.name}, {steps} steps, seed {seed}"
    with new_pool(out, task) as editor:
        editor.set_samples(samples)
        for index, member in enumerate(trained):
            model = export(member, rows[:64], task.answers.tensor_name)
            editor.add_member(f"m{index:02}", model, data.spec, origin=origin)
    return Pool.open(out)
