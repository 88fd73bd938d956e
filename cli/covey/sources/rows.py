"""`covey predict rows.csv`: a table's rows go to the fleet, and come back as a CSV of answers."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from covey.client import Client, wire
from covey.options import report
from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.datasets.csv_file import read_table, spreadsheet_safe
from covey_core.errors import BadInput, CoveyError
from covey_core.pool.manifest import Column, TableSpec

_BATCH_ROWS = 256
_BATCH_CELLS = 50_000
_FIELDS = {
    "classes": ["label", "confidence", "entropy", "disagreement", "unfamiliar"],
    "interval": ["lower", "upper", "estimate", "coverage"],
}


def predict_rows(
    client: Client, path: Path, coverage: float | None, as_json: bool, **query: Any
) -> None:
    """Print one answer a row, in order. A bad row fails alone, and then so does the command."""
    ensemble = client.ensemble()
    columns = msgspec.convert(ensemble.input, TableSpec).columns
    names = [column.name for column in columns]
    table = read_table(path, names)
    values, faults = table.encode_each(columns)
    good = [index for index in range(len(table)) if index not in faults]
    asked = _ask(client, columns, values[good], {**query, "coverage": coverage})
    answers = dict(zip(good, asked, strict=True))
    answers |= {index: {"error": str(e), "code": e.code} for index, e in faults.items()}
    results = [answers[index] for index in range(len(table))]
    for index in good:
        if "error" in (result := results[index]):
            result["error"] = f"row {table.numbers[index]}: {result['error']}"

    if as_json:
        report(True, results, "")
    else:
        fields = list(_FIELDS[ensemble.task["kind"]])
        if coverage and "coverage" not in fields:
            fields += ["label_set", "coverage"]
        used = table.find(names)
        others = {
            name: cells
            for name, cells in table.cells.items()
            if name not in used and loose(name) != loose(ensemble.task["target"])
        }
        click.echo(_as_csv(others, [*fields, "degraded"], results), nl=False)
    if errors := [result["error"] for result in results if "error" in result]:
        raise BadInput(f"{path}, {errors[0]} {len(errors)} of {len(table)} rows have no answer.")


def as_json_row(columns: Sequence[Column], values: Array) -> dict[str, object]:
    """An encoded row as the coordinator takes it."""
    return {
        column.name: value if column.categories is None else column.categories[int(value)]
        for column, value in zip(columns, values.tolist(), strict=True)
    }


def _ask(
    client: Client, columns: Sequence[Column], values: Array, query: Any
) -> Iterator[dict[str, Any]]:
    size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // len(columns)))
    for start in range(0, len(values), size):
        rows = [as_json_row(columns, row) for row in values[start : start + size]]
        try:
            results = client.request("POST", "/v1/predict/batch", **wire.many(rows, query))[
                "results"
            ]
        except CoveyError as error:
            if not start:
                raise
            # The answers so far are kept.
            yield from ({"error": str(error), "code": error.code} for _ in values[start:])
            return
        if not start and all("error" in result for result in results):
            raise wire.item_error(results[0])
        yield from results


def _as_csv(
    others: dict[str, Sequence[str]], fields: list[str], results: list[dict[str, Any]]
) -> str:
    """The file's other columns, such as an id, lead each row."""
    if any("error" in result for result in results):
        fields = [*fields, "error"]
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    header = [f"input {name}" if name in fields else name for name in others]
    writer.writerow(map(spreadsheet_safe, header + fields))
    for index, result in enumerate(results):
        row = [cells[index] for cells in others.values()] + [_cell(result.get(f)) for f in fields]
        writer.writerow(map(spreadsheet_safe, row))
    return buffer.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "|".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.9g}"
    return "" if value is None else str(value)
