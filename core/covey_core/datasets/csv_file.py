"""Reading a CSV file as people save it. Training, `predict` and `evaluate` all use this.

The caller names the columns that it wants. The header is the row that holds most of them, which
also settles the separator and passes over any title. Rows are numbered as in a spreadsheet.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.errors import BadInput, TooLarge, Unsupported
from covey_core.files import read_utf8
from covey_core.inputs.row import numerals
from covey_core.inputs.row.encoding import encode_value, match_columns
from covey_core.inputs.specs import Column
from covey_core.text import first_of

MAX_BYTES = 100_000_000
_HEADER_WITHIN = 50
_SEPARATORS = "\t;|,"
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_SUMS = {"total", "totals", "grand total", "sum"}


def is_table(path: Path | str) -> bool:
    """Whether the name is that of a table, as opposed to pictures."""
    path = Path(path)
    return path.suffix.lower() in (".csv", ".tsv", ".txt", *_WORKBOOKS) and not path.is_dir()


@dataclass(frozen=True)
class Table:
    """Cells as text, by column name. `numbers` holds each row's number in the file."""

    path: Path
    separator: str
    cells: dict[str, Sequence[str]]
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, names: Sequence[str]) -> list[str]:
        """These columns' names as the file spells them."""
        try:
            return match_columns(names, self.cells)
        except BadInput as error:
            header = first_of([repr(name[:40]) for name in self.cells], 20)
            raise BadInput(f"{self.path}: {error} The header has {header}.", error.code) from error

    def encode(self, columns: Sequence[Column]) -> Array:
        """Float64, rows × columns: numbers and categories' indices. Any bad cell is an error."""
        values, faults = self.encode_each(columns)
        if faults:
            more = f" {len(faults) - 1} more rows have faults." if len(faults) > 1 else ""
            first = faults[min(faults)]
            raise BadInput(f"{self.path}, {first}{more}", first.code)
        return values

    def encode_each(self, columns: Sequence[Column]) -> tuple[Array, dict[int, BadInput]]:
        """The values, NaN where a cell is bad, and the first fault of each such row by index."""
        values = np.full((len(self), len(columns)), np.nan)
        faults: dict[int, BadInput] = {}
        for position, name in enumerate(self.find([column.name for column in columns])):
            column, cells = columns[position], self.cells[name]
            mark = numerals.decimal_mark(set(cells)) or self._mark
            known: dict[str, float] = {}
            for index, cell in enumerate(cells):
                try:
                    if cell not in known:
                        known[cell] = encode_value(column, self._typed(column, cell, mark))
                    values[index, position] = known[cell]
                except BadInput as error:
                    fault = BadInput(f"row {self.numbers[index]}: {error}", error.code)
                    faults.setdefault(index, fault)
        return values, faults

    @cached_property
    def _mark(self) -> numerals.Mark | None:
        """The file's decimal mark, for columns whose own cells do not tell."""
        return numerals.decimal_mark(cell for cells in self.cells.values() for cell in cells[:500])

    def _typed(self, column: Column, cell: str, mark: numerals.Mark | None) -> float | str:
        if not cell or (column.categories is not None and cell in column.categories):
            return cell
        number = numerals.parse(cell, mark or ".")
        if column.categories is not None:
            return cell if number is None else number
        other = numerals.parse(cell, "." if mark == "," else ",")
        if number is None and other is not None:
            problem = f"but the other numbers have {mark or '.'!r} before their decimals."
        elif number is None:
            problem = "which is not a plain number."
        elif mark is None and number != other and ("," in cell or self.separator == ";"):
            problem = (
                f"which could be {number:g} or {other:g}. Save the file with commas between "
                "columns, decimal points and no thousands separators."
            )
        else:
            return number
        raise BadInput(f"The column {column.name!r} is {cell[:60]!r}, {problem}", "bad_value")


@dataclass(frozen=True)
class TargetColumn:
    """One column of a table, as the `Labels` of its rows."""

    table: Table
    name: str

    def among(self, names: Sequence[str]) -> Array:
        return self.table.encode([Column(self.name, tuple(names))])[:, 0].astype(np.int64)

    def numbers(self) -> Array:
        return self.table.encode([Column(self.name)])[:, 0]


def read_table(path: Path, wanted: Sequence[str]) -> Table:
    """The rows under the header. Empty rows, and columns with no name, are left out."""
    text = _text(path)
    try:
        separator, start = _find_header(text, wanted)
    except csv.Error as error:
        raise BadInput(f"{path} cannot be read as CSV ({error}).") from error
    records = _records(path, text, separator, start)
    _, header = next(records, (0, []))
    if not header:
        raise BadInput(f"{path} is empty.")
    twice = [name for name, count in Counter(header).items() if name and count > 1]
    if twice:
        raise BadInput(f"{path} has two columns named {twice[0]!r}. Rename one.")
    width = max(index for index, name in enumerate(header, 1) if name)
    numbers, rows = [], []
    for number, row in records:
        if any(row[width:]):
            raise BadInput(
                f"{path}, row {number}: there are more values than the header's {width} columns. "
                f"Put quotes around any value that holds {separator!r}."
            )
        if row != header:
            numbers.append(number)
            rows.append(row[:width] + [""] * (width - len(row)))
    if not rows:
        raise BadInput(f"{path} has no rows under its header.")
    firsts = [loose(row[0]) for row in rows]
    if len(rows) > 1 and firsts[-1] in _SUMS and firsts.count(firsts[-1]) == 1:
        raise BadInput(f"{path}, row {numbers[-1]}: this is a row of totals. Remove it.")
    columns = zip(header, zip(*rows, strict=True), strict=False)
    return Table(path, separator, {name: cells for name, cells in columns if name}, numbers)


def spreadsheet_safe(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before what a spreadsheet would run as a formula."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and numerals.parse(text, ".") is None
    return f"'{text}" if formula else text


def _unguarded(cell: str) -> str:
    """The reverse, so that a file that covey wrote means the same when it is read again."""
    return cell[1:].strip() if cell.startswith("'") and spreadsheet_safe(cell[1:]) == cell else cell


def _text(path: Path) -> str:
    advice = "Save it as CSV in UTF-8."
    if path.suffix.lower() in _WORKBOOKS:
        raise Unsupported(f"{path} is a workbook. {advice}")
    if not path.is_file():
        raise BadInput(f"{path} {'is not a CSV file' if path.exists() else 'does not exist'}.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise TooLarge(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}. Use fewer rows.")
    return read_utf8(path, advice, Unsupported)


def _find_header(text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The separator and index of the first row with most wanted names, then with most words."""
    names = set(map(loose, wanted))
    best, found = (-1, -1, -1), (",", 0)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for index, row in enumerate(islice(reader, _HEADER_WITHIN)):
            cells = [cell.strip() for cell in row if cell.strip()]
            words = sum(not numerals.looks_numeric(cell) for cell in cells)
            merit = (len(names & set(map(loose, cells))), words, len(cells))
            if merit > best:
                best, found = merit, (separator, index)
    return found


def _records(path: Path, text: str, separator: str, start: int) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text)
    # A title may hold any stray quote; from the header on, one would swallow rows.
    list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), start))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = start
    try:
        for number, row in enumerate(reader, start + 1):
            cells = [_unguarded(cell.strip()) for cell in row]
            if any(cells):
                yield number, cells
    except csv.Error as error:
        raise BadInput(f"{path}, row {number + 1}: a quote is out of place ({error}).") from error
