"""`covey predict rows.csv`: a table's rows go to the fleet, and come back as a CSV of answers."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from covey.client import Client, wire
from covey.client.patience import may_pass, patiently
from covey.options import report, say
from covey.predicting.asking import Result
from covey_core.class_names import loose
from covey_core.datasets.csv_file import spreadsheet_safe
from covey_core.datasets.labelled import Sheet
from covey_core.errors import BadInput, CoveyError
from covey_tasks import Task

_BATCH_ROWS = 256
_BATCH_CELLS = 50_000


def predict_rows(
    client: Client, task: Task, sheet: Sheet, path: Path, as_json: bool, query: dict[str, Any]
) -> None:
    """Print one answer a row, in order. A bad row fails alone, and then so does the command."""
    answers = _ask(client, [row for row in sheet.rows if not isinstance(row, BadInput)], query)
    results = []
    for number, row in zip(sheet.numbers, sheet.rows, strict=True):
        if isinstance(row, BadInput):
            result: Result = {"error": str(row), "code": row.code}
        elif "error" in (result := next(answers)):
            result["error"] = f"row {number}: {result['error']}"
        results.append(result)

    if as_json:
        report(True, results, "")
    else:
        if query.get("top") or query.get("explain"):
            say("Warning: the CSV has no columns for --top or --explain. Add --json to see them.")
        fields = task.answers.columns(query["coverage"])
        if any(result.get("sure") is not None for result in results):
            fields.append("sure")
        target = loose(task.target or "")
        others = {name: cells for name, cells in sheet.others.items() if loose(name) != target}
        click.echo(_as_csv(others, [*fields, "degraded"], results), nl=False)
    if errors := [result["error"] for result in results if "error" in result]:
        raise BadInput(f"{path}, {errors[0]} {len(errors)} of {len(results)} rows have no answer.")


def _ask(client: Client, rows: Sequence[Mapping[str, object]], query: Any) -> Iterator[Result]:
    width = len(rows[0]) if rows else 1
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
