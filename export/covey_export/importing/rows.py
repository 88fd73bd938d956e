"""The importer for rows: which of a pool's columns each of a table model's inputs is."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.datasets.csv_file import is_table, read_table
from covey_core.errors import BadInput
from covey_core.inputs.row.encoding import encode_value
from covey_core.inputs.specs import Column, TableSpec
from covey_core.text import first_of
from covey_export.importing.intake import Destination, Request, dims_of, element_of
from covey_export.onnx.building import Builder
from covey_export.training.tables.data import load_table

_TRIAL_ROWS = 16
Source = tuple[int, int | None]
"""A column's index and, for an input that is 1 in one category and else 0, that category."""


@dataclass(frozen=True)
class RowIntake:
    spec: TableSpec
    sources: Sequence[Source]
    element: int
    rows: Array | None
    why: str

    def __str__(self) -> str:
        names = []
        for index, category in self.sources:
            column = self.spec.columns[index]
            if column.categories is None:
                names.append(column.name)
            elif category is None:
                codes = [f"{c}={i}" for i, c in enumerate(column.categories)]
                names.append(f"{column.name} [{first_of(codes, 3)}]")
            else:
                names.append(f"{column.name}={column.categories[category]}")
        return f"it is fed {first_of(names, 12)} ({self.why})"

    def trial(self) -> Array:
        if self.rows is not None and len(self.rows) > 2:
            return np.asarray(self.rows[:: max(1, len(self.rows) // _TRIAL_ROWS)], np.float32)
        rows = np.random.default_rng(0).random((_TRIAL_ROWS, len(self.spec.columns)))
        for values, column in zip(rows.T, self.spec.columns, strict=True):
            if column.categories:
                values[:] = np.floor(values * len(column.categories))
        return rows.astype(np.float32)

    def build(self, builder: Builder, x: str) -> tuple[str, dict[str, str]]:
        indices, categories = zip(*self.sources, strict=True)
        x = builder.op("Gather", x, builder.constant(indices), axis=1)
        if any(marks := [category is not None for category in categories]):
            wanted = [category or 0 for category in categories]
            marked = builder.as_float(builder.by("Equal", x, wanted))
            x = builder.op("Where", builder.constant(marks, bool), marked, x)
        return x, {}


class RowImporter:
    takes = "rows (float, N×columns)"
    lone_logit = gives_features = False

    def fits(self, dims: Sequence[int | None], element: int) -> bool:
        return len(dims) == 2 and element in (TensorProto.FLOAT, TensorProto.DOUBLE)

    def intakes(
        self, path: Path, model: onnx.ModelProto, request: Request, pool: Destination
    ) -> Iterator[RowIntake]:
        if request.preset or request.feed or request.size:
            raise BadInput("It takes rows of a table. Leave out the options for pictures.")
        if isinstance(pool.spec, TableSpec):
            if request.target and loose(request.target) != loose(pool.target or ""):
                raise BadInput(f"The pool predicts {pool.target!r}. Leave out --target.")
            spec, rows = pool.spec, None if pool.samples is None else np.asarray(pool.samples)
            names = _names(request.columns, spec, pool.target) if request.columns else None
        else:
            spec, rows = _new_columns(request)
            names = _split(request.columns or "") if rows is None else None
        sources = [_source(name, spec) for name in names or [c.name for c in spec.columns]]
        width = dims_of(model)[1] or len(sources)
        if width != len(sources):
            given = "--columns names" if request.columns else "the pool has"
            raise BadInput(
                f"It takes {width} columns, but {given} {len(sources)}. Give --columns with its "
                "inputs in order: each a column's name, or COLUMN=CATEGORY to mark a category."
            )
        why = "as --columns says" if request.columns else "the pool's order; --columns sets another"
        yield RowIntake(spec, sources, element_of(model), rows, why)


def _new_columns(request: Request) -> tuple[TableSpec, Array | None]:
    if not (request.columns and request.target):
        raise BadInput(
            "It takes rows, and does not name its columns. For a new pool, give --target NAME and "
            "--columns: their names in order, as a,b,c, or the CSV file that it was trained on. "
            "If it takes a waveform instead, of 400 samples or more, give --sample-rate HZ."
        )
    if is_table(request.columns):
        data = load_table(Path(request.columns), request.target, "classes")
        return data.spec, data.rows
    columns: dict[str, tuple[str, ...]] = {}
    for name, _, category in (given.partition("=") for given in _split(request.columns)):
        repeated = name in columns and not (category and columns[name])
        if repeated or category in columns.get(name, ()) or loose(name) == loose(request.target):
            raise BadInput(f"--columns names {name!r} twice, or it is the target.")
        columns[name] = columns.get(name, ()) + ((category,) if category else ())
    return TableSpec(tuple(Column(name, found or None) for name, found in columns.items())), None


def _names(columns: str, spec: TableSpec, target: str | None) -> list[str]:
    if not is_table(columns):
        return _split(columns)
    header = read_table(Path(columns), [column.name for column in spec.columns]).cells
    return [name for name in header if loose(name) != loose(target or "")]


def _split(text: str) -> list[str]:
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    if not all(name.strip() for name in names):
        raise BadInput(f"--columns is {text[:100]!r}, which has an empty name.")
    return [name.strip() for name in names]


def _source(name: str, spec: TableSpec) -> Source:
    """`colour=red` marks a category, as does `colour_red`, which pandas and scikit-learn write."""
    for same in (str, loose):
        for index, column in enumerate(spec.columns):
            if same(column.name) == same(name):
                return index, None
    for index, column in sorted(enumerate(spec.columns), key=lambda pair: -len(pair[1].name)):
        if column.categories and name.startswith((f"{column.name}=", f"{column.name}_")):
            return index, int(encode_value(column, name[len(column.name) + 1 :]))
    known = first_of([column.name for column in spec.columns], 12)
    raise BadInput(f"--columns names {name[:60]!r}, which is not among the pool's: {known}.")
