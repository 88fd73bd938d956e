"""The input kind `table`: one row at a time, keyed by column name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.csv_file import TargetColumn, is_table, read_table
from covey_core.datasets.labelled import Inputs, Labelled, Sheet, Skipped
from covey_core.datasets.writing import CsvRows
from covey_core.errors import BadInput, TooLarge
from covey_core.inputs.base import (
    DataReader,
    Display,
    InputKind,
    Item,
    Opened,
    Prepared,
    RequestReader,
    SampleCodec,
)
from covey_core.inputs.json_body import JSON_START, json_of
from covey_core.inputs.row.encoding import encode_row
from covey_core.inputs.specs import Column, TableSpec

_MOST_BYTES = 4 << 20


class RowRequests(RequestReader[TableSpec]):
    tensor_name = "row"

    def check_upload(self) -> None:
        raise BadInput(
            "This pool takes rows, not files. Use `covey pool score`, then `covey deploy`."
        )

    def from_bytes(self, data: bytes) -> Item:
        if len(data) > _MOST_BYTES:
            raise TooLarge(f"A row may take {_MOST_BYTES:,} bytes of JSON at most.")
        expected = "one JSON object keyed by column name"
        if not JSON_START.match(data):
            expected += " (this pool takes rows, not files)"
        return self.from_json(json_of(data, expected))

    from_text = from_bytes  # type: ignore[assignment]

    def from_json(self, value: Any) -> Item:
        item: Item = value  # `open` refuses all but an object
        return item

    def from_array(self, values: Array, spec: TableSpec) -> list[Item]:
        names = [column.name for column in spec.columns]
        if values.shape[1:] != (len(names),) or any(c.categories for c in spec.columns):
            raise BadInput(
                "`row` takes BYTES of shape [N], each a JSON object; or, if every column is "
                f"numeric, FP32 or FP64 of shape [N, {len(names)}]."
            )
        return [dict(zip(names, row, strict=True)) for row in values.tolist()]

    def from_list(self, body: bytes) -> object:
        return json_of(body, "a JSON list of rows")


class RowCodec(SampleCodec[TableSpec]):
    def as_sent(self, sample: bytes | Array, spec: TableSpec) -> dict[str, object]:
        # By way of text, so that a float32 keeps its short spelling.
        return {
            c.name: float(str(value)) if c.categories is None else c.categories[int(value)]
            for c, value in zip(spec.columns, sample, strict=True)
        }

    def as_stored(self, sent: bytes, spec: TableSpec) -> Array:
        return encode_row(_fields(RowRequests().from_bytes(sent)), spec)


class RowDisplay(Display[TableSpec]):
    def media_type(self, sent: bytes) -> str:
        return "application/json"

    def fields(self, spec: TableSpec) -> tuple[Column, ...]:
        return spec.columns


class RowData(DataReader[TableSpec]):
    def read_labelled(
        self, path: Path, spec: TableSpec, target: str | None, choosing: bool = False
    ) -> Labelled:
        if path.exists() and not is_table(path):
            raise BadInput(f"{path} is not a CSV file, but the pool takes rows.")
        assert target is not None
        table = read_table(path, [*(column.name for column in spec.columns), target])
        rows = table.encode(spec.columns).astype(np.float32)
        return Labelled(rows, TargetColumn(table, target), [f"row {n}" for n in table.numbers])

    def read_unlabelled(self, path: Path, spec: TableSpec) -> tuple[Inputs, Sequence[Skipped]]:
        table = read_table(path, [column.name for column in spec.columns])
        return table.encode(spec.columns).astype(np.float32), ()

    def read_sheet(self, path: Path, spec: TableSpec) -> Sheet:
        names = [column.name for column in spec.columns]
        table = read_table(path, names)
        values, faults = table.encode_each(spec.columns)
        rows = [faults.get(i) or RowCodec().as_sent(row, spec) for i, row in enumerate(values)]
        used = table.find(names)
        others = {name: cells for name, cells in table.cells.items() if name not in used}
        return Sheet(rows, table.numbers, others)

    def writer(self, folder: Path, spec: TableSpec, target: str) -> CsvRows:
        return CsvRows(folder, [column.name for column in spec.columns], target)


class Rows(InputKind[TableSpec]):
    tag = "table"
    noun = "row"
    dtype = "float32"
    usual_method = "pareto"
    usual_k = "auto"
    requests = RowRequests()
    samples = RowCodec()
    display = RowDisplay()
    data = RowData()

    def open(self, item: Item, specs: Sequence[TableSpec], max_pixels: int) -> Opened:
        fields = _fields(item)
        return Opened(lambda: [Prepared(encode_row(fields, spec)) for spec in specs])

    def batch(self, inputs: Inputs, spec: TableSpec) -> Array:
        return np.asarray(inputs, dtype=np.float32)

    def blank(self, count: int, spec: TableSpec) -> Array:
        return np.zeros((count, *spec.shape), np.float32)

    def describe(self, spec: TableSpec) -> str:
        return f"{len(spec.columns)} columns"


def _fields(item: Item) -> Mapping[str, object]:
    if not isinstance(item, Mapping):
        raise BadInput("This pool takes rows: JSON objects keyed by column name.")
    return item
