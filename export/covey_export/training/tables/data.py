"""From a CSV file to a task, typed columns and split rows. Nothing here needs torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.csv_file import Table, TargetColumn, read_table
from covey_core.datasets.pictures import PICTURES
from covey_core.datasets.sounds import SOUNDS
from covey_core.errors import BadInput, TooLarge
from covey_core.inputs.row import numerals
from covey_core.inputs.row.encoding import folded, number_name, spellings
from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool.samples import stratified_mask
from covey_core.text import first_of
from covey_tasks import Classes, Interval, Task

MOST_CATEGORIES = 256
MOST_FEATURES = 10_000
FEWEST_ROWS = 20
_MOST_CODES = 30
_HELD_SHARE = 0.125
_MOST_HELD = 2000


@dataclass(frozen=True)
class TableData:
    """`notes` tells the user what was inferred."""

    spec: TableSpec
    task: Task
    rows: Array
    labels: Array
    notes: tuple[str, ...] = ()
    numbers: Sequence[int] = ()  # of the rows in the file


@dataclass(frozen=True)
class Split:
    """Row indices. The three parts share no row."""

    training: Array
    selection: Array
    calibration: Array


def load_table(
    path: Path, target: str | None, kind: str | None = None, ignore: Sequence[str] = ()
) -> TableData:
    """Read a training file. `kind` is `classes` or `interval`; without it the target decides."""
    table = read_table(path, [target, *ignore] if target else [])
    if not target:
        first = [Path(cells[0]) for cells in table.cells.values() if cells]
        if any(medium.seems_one(cell) for cell in first for medium in (PICTURES, SOUNDS)):
            raise BadInput(
                f"{path} lists pictures or sounds. To train on them, give their folder as DATA. "
                "If one may have several labels, add --task labels. To train on its other "
                "columns, give a --target."
            )
        names = list(table.cells)
        raise BadInput(
            f"Name the column to predict, such as --target {names[-1]!r}. "
            f"{path} has {first_of(names, 30)}."
        )
    target, *ignored = (table.find([name])[0] for name in (target, *ignore))
    notes: list[str] = []
    task = _task(table, target, kind, notes)
    others = [name for name in table.cells if name not in (target, *ignored)]
    columns = tuple(c for name in others if (c := _column(table, name, notes)))
    if not columns:
        raise BadInput(" ".join([f"{path} has no column to predict {target!r} from.", *notes[1:]]))
    features = sum(len(c.categories) if c.categories else 1 for c in columns)
    if features > MOST_FEATURES:
        raise TooLarge(
            f"{path} has {features:,} numeric columns and categories; "
            f"the limit is {MOST_FEATURES:,}."
        )
    try:
        rows = table.encode(columns).astype(np.float32)
        labels = task.data.read_labels(TargetColumn(table, target))
    except BadInput as error:
        advice = "Correct or remove such rows, or leave a column out with --ignore."
        raise BadInput(f"{error} {advice}", error.code) from error
    return TableData(TableSpec(columns), task, rows, labels, tuple(notes), table.numbers)


def split_rows(labels: Array, task: Task, seed: int) -> Split:
    """About an eighth each for selection and calibration.

    Calibration rows are a plain random sample, as the guarantee needs. They number 19, 39, 59, …:
    at those sizes the conformal rank for 0.95 needs no rounding up, so no width is wasted.
    """
    count, fewest = len(labels), max(FEWEST_ROWS, task.data.fewest_samples)
    if count < fewest:
        raise BadInput(
            f"The table has {count} rows; training, selection and calibration need {fewest}."
        )
    held = min(round(count * _HELD_SHARE), _MOST_HELD)
    size = 20 * max(1, round(held / 20)) - 1 if count >= 2 * FEWEST_ROWS else held
    calibration, rest = np.split(np.random.default_rng(seed).permutation(count), [size])
    chosen = np.arange(len(rest)) < held
    if task.vocabulary():
        by_class = stratified_mask(labels[rest], held / len(rest), seed, at_least=1)
        chosen = by_class if by_class.any() else chosen
    return Split(rest[~chosen], rest[chosen], calibration)


def _task(table: Table, target: str, kind: str | None, notes: list[str]) -> Task:
    cells = table.cells[target]
    if kind == "interval" or (_is_numeric(cells) and not kind) or _all_numeric(cells):
        values = table.encode([Column(target)])[:, 0]
        distinct = np.unique(values)
        if len(distinct) < 2 or values.std() < 1e-30:
            raise BadInput(f"{target!r} is {cells[0]!r} in every row: there is nothing to learn.")
        if kind == "interval" or not (kind or _are_codes(distinct)):
            few = not kind and len(distinct) <= _MOST_CODES
            hint = f" To read its {len(distinct)} values as classes, use --task classes."
            notes.append(f"{target!r} is numeric, so members give intervals.{hint if few else ''}")
            return Interval(target, float(values.std()))
        names = tuple(map(number_name, distinct.tolist()))
        hint = "" if kind else " Its numbers look like codes; for intervals, use --task interval."
    else:
        names, hint = _categories(target, cells, notes), ""
    if not 2 <= len(names) <= min(MOST_CATEGORIES, max(2, len(cells) // 2)):
        raise BadInput(
            f"{target!r} has {len(names)} different values in {len(cells)} rows. Classification "
            f"needs 2 to {MOST_CATEGORIES} classes, and two rows a class on average."
        )
    notes.insert(0, f"{target!r} has {len(names)} classes, so members are classifiers.{hint}")
    return Classes(names, target)


def _are_codes(distinct: Array) -> bool:
    """Two whole numbers, or a few that count up from 0 or 1."""
    counting = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    whole = (distinct == distinct.round()).all()
    return bool(whole and (len(distinct) == 2 or (counting and len(distinct) <= _MOST_CODES)))


def _column(table: Table, name: str, notes: list[str]) -> Column | None:
    cells = table.cells[name]
    if not any(cells):
        notes.append(f"{name!r} is left out: it is empty.")
        return None
    if _is_numeric(cells):
        return Column(name)
    categories = _categories(name, cells, notes)
    if len(categories) == 1 and all(cells):
        notes.append(f"{name!r} is left out: it is the same in every row.")
        return None
    if len(categories) > min(MOST_CATEGORIES, max(2, len(cells) // 2)):
        notes.append(
            f"{name!r} is left out: it is text with {len(categories)} different values, "
            "too many for categories."
        )
        return None
    return Column(name, categories)


def _is_numeric(cells: Sequence[str]) -> bool:
    """By the majority, so that one slip is an error and does not turn numbers into categories."""
    counts = Counter(cells)
    filled = {cell: n for cell, n in counts.items() if not numerals.is_missing(cell)}
    return 2 * sum(n for c, n in filled.items() if numerals.looks_numeric(c)) > sum(filled.values())


def _all_numeric(cells: Sequence[str]) -> bool:
    return all(numerals.is_missing(c) or numerals.looks_numeric(c) for c in set(cells))


def _categories(name: str, cells: Sequence[str], notes: list[str]) -> tuple[str, ...]:
    spelled = spellings(filter(None, cells))
    categories = sorted(set(spelled.values()), key=lambda word: (folded(word), word))
    for category in categories if len(categories) <= MOST_CATEGORIES else ():
        if others := [cell for cell, usual in spelled.items() if usual == category != cell]:
            notes.append(f"In {name!r}, {others[0]!r} is read as {category!r}.")
    return tuple(categories)
