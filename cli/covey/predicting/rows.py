"""`covey predict rows.csv`: a table's rows go to the fleet, and come back as a CSV of answers."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from covey.client import Client, wire
from covey.client.patience import may_pass, patiently
from covey.options import report, say
from covey.predicting.asking import Result, ServedPool
from covey_core.class_names import loose
from covey_core.datasets.csv_file import read_table, spreadsheet_safe
from covey_core.errors import BadInput, CoveyError

_BATCH_ROWS = 256
_BATCH_CELLS = 50_000


def predict_rows(
    client: Client, pool: ServedPool, path: Path, as_json: bool, query: dict[str, Any]
) -> None:
    """Print one answer a row, in order. A bad row fails alone, and then so does the command."""
    columns = pool.columns
    names = [column.name for column in columns]
    table = read_table(path, names)
    values, faults = table.encode_each(columns)
    good = [index for index in range(len(table)) if index not in faults]
    sent = [pool.kind.samples.as_sent(row, pool.spec) for row in values[good]]
    asked = _ask(client, sent, len(columns), query)
    answers = dict(zip(good, asked, strict=True))
    answers |= {index: {"error": str(e), "code": e.code} for index, e in faults.items()}
    results = [answers[index] for index in range(len(table))]
    for index in good:
        if "error" in (result := results[index]):
            result["error"] = f"row {table.numbers[index]}: {result['error']}"

    if as_json:
        report(True, results, "")
    else:
        if query.get("top") or query.get("explain"):
            say("Warning: the CSV has no columns for --top or --explain. Add --json to see them.")
        fields = pool.task.answers.columns(query["coverage"])
        if any(result.get("sure") is not None for result in results):
            fields.append("sure")
        used = table.find(names)
        others = {
            name: cells
            for name, cells in table.cells.items()
            if name not in used and loose(name) != loose(pool.task.target or "")
        }
        click.echo(_as_csv(others, [*fields, "degraded"], results), nl=False)
    if errors := [result["error"] for result in results if "error" in result]:
        raise BadInput(f"{path}, {errors[0]} {len(errors)} of {len(table)} rows have no answer.")


def _ask(client: Client, rows: Sequence[wire.Input], width: int, query: Any) -> Iterator[Result]:
    size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // width))
    for start in range(0, len(rows), size):
        try:
            results = _ask_all(client, rows[start : start + size], query)
        except CoveyError as error:
            if not start:
                raise
            # The answers so far are kept.
            yield from ({"error": str(error), "code": error.code} for _ in rows[start:])
            return
        if not start and all("error" in result for result in results):
            raise wire.item_error(results[0])
        yield from results


def _ask_all(client: Client, rows: Sequence[wire.Input], query: wire.Query) -> list[Result]:
    """Rows that found the fleet busy or slow are sent again."""
    results: dict[int, Result] = {}

    def ask(query: wire.Query) -> None:
        due = [i for i in range(len(rows)) if i not in results or may_pass(results[i].get("code"))]
        arguments = wire.many([rows[i] for i in due], query)
        reply = client.request("POST", "/v1/predict/batch", **arguments)
        results.update(zip(due, reply["results"], strict=True))
        if passing := [r for r in results.values() if may_pass(r.get("code"))]:
            raise wire.item_error(passing[0])

    try:
        patiently(ask, query)
    except CoveyError:
        if not results:
            raise
    return [results[index] for index in range(len(rows))]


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
        return "|".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.9g}"
    return "" if value is None else str(value)
