"""Training small perceptrons on the rows of a CSV file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.datasets.csv_file import is_table
from covey_core.pool.samples import Samples
from covey_export.training.base import Fit, NewMember, Say, Trainer, TrainingData, TrainingOptions
from covey_export.training.tables.data import load_table, split_rows

_MEMBERS = 24


class TableTrainer(Trainer):
    def holds(self, data: Path, options: TrainingOptions) -> bool:
        if options.task == "labels":  # the CSV file then lists pictures or sounds
            return False
        return not data.is_dir() and (
            is_table(data) or (options.target is not None and data.suffix.lower() != ".npz")
        )

    def applicable(self, options: TrainingOptions) -> tuple[TrainingOptions, str]:
        return replace(options, backbone=(), pretrained=None, weights=None), "a table"

    def load(self, data: Path, options: TrainingOptions, say: Say) -> TrainingData:
        table = load_table(data, options.target, options.task, options.ignore)
        for note in table.notes:
            say(note)
        if text := [repr(column.name) for column in table.spec.columns if column.categories]:
            say(f"Read as categories: {', '.join(text)}.")
        names = np.array([f"row {number}" for number in table.numbers])
        return TrainingData(table.task, table.rows, table.labels, columns=table.spec, names=names)

    @contextmanager
    def fit_networks(self, data: TrainingData, options: TrainingOptions, say: Say) -> Iterator[Fit]:
        task, spec, seed = data.task, data.columns, options.seed
        assert spec is not None and isinstance(data.inputs, np.ndarray)
        split = split_rows(data.labels, task, seed)
        held = np.concatenate([split.selection, split.calibration])
        samples = Samples(data.inputs[held], data.labels[held], np.isin(held, split.calibration))
        samples = replace(samples, names=data.names_of(held))
        rows, labels = data.inputs[split.training], data.labels[split.training]
        calibrating = len(split.calibration)
        coverage = 1000 * calibrating // (calibrating + 1) / 1000
        say(
            f"{len(rows)} rows train, {len(split.selection)} select and {calibrating} calibrate, "
            f"which is enough for a coverage up to {coverage}."
        )
        import torch

        from covey_export.onnx.from_torch import export
        from covey_export.training.tables.fitting import TABLE_RECIPES, Schedule, fit_members

        recipe = TABLE_RECIPES[options.recipe or "small"]
        count = options.members or _MEMBERS
        steps = Schedule.of(len(rows), task, options.epochs).steps
        say(f"Recipe {recipe.name}: {count} members, {steps} steps.")
        # The matrices are too small to gain from threads, which stall on a busy machine.
        torch.set_num_threads(1)
        networks = fit_members(
            spec, task, rows, labels, count, recipe=recipe, epochs=options.epochs, seed=seed
        )
        origin = f"covey train: table recipe {recipe.name}, {steps} steps, seed {seed}"
        members = (
            NewMember(
                f"m{index:02}", export(network, rows[:64], task.answers.tensor_name), spec, origin
            )
            for index, network in enumerate(networks)
        )
        yield Fit(recipe.name, samples, members)
