import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_core.datasets import csv_file
from covey_core.datasets.csv_file import read_table, spreadsheet_safe
from covey_core.errors import BadInput, CoveyError, TooLarge
from covey_core.inputs.row import numerals
from covey_core.inputs.specs import Column

COLUMNS = [Column("floor area"), Column("town", ("Süd", "north, old")), Column("price")]
VALUES = [[1.5, 0, 1200.25], [-20, 1, 3]]
CLEAN = 'floor area,town,price\n1.5,Süd,1200.25\n-20,"north, old",3\n'
QUICK = settings(max_examples=150, deadline=None, derandomize=True)


def read(folder, content, columns=COLUMNS):
    path = folder / "rows.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, [column.name for column in columns]).encode(columns).tolist()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "titles": 'Price, by town\n"Draft" of May\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("-20", "floor area,town,price\n-20"),
    "semicolons": "sep=;\nfloor area;town;price\n1,5;Süd;1.200,25\n-20;north, old;3\n",
    "tabs": "floor area\ttown\tprice\n1.5\tSüd\t1,200.25\n−20\tnorth, old\t3\n",
    "quoted commas": 'floor area,town,price\n"1,5",Süd,"1 200,25"\n-20,"north, old",3\n',
    "order and case": 'PRICE, Floor_Area, Town\n1200.25, 1.5, SÜD\n3, -2e1, "north, old"\n',
    "index and more": ',id,floor area,town,price\n0,a,1.5,Süd,1200.25\n1,,-20,"north, old",3\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_values(tmp_path, content):
    assert read(tmp_path, content) == VALUES


def test_one_column_with_decimal_commas_is_not_two_columns(tmp_path):
    assert read(tmp_path, "x\n1,5\n2,25\n", [Column("x")]) == [[1.5], [2.25]]


def test_columns_that_differ_only_in_case_stay_apart(tmp_path):
    assert read(tmp_path, "axis,Axis\n1,2\n", [Column("Axis"), Column("axis")]) == [[2, 1]]


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e99", "12%", "1_0", "about 3", "1.2.3"])
def test_a_bad_number_is_named_by_row_and_column(tmp_path, cell):
    with pytest.raises(BadInput, match="row 5: The column 'floor area'"):
        read(tmp_path, "Title\n\n" + CLEAN.replace("-20", cell))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("floor area,town,price\n", "no rows"),
        ("1.5,Süd,3\n2,Süd,4\n", "'floor area' is missing. The header has '1.5'"),
        (CLEAN + "1,5,Süd,3\n", "row 4: there are more values"),
        (CLEAN + "1,Süd\n", "row 4: The column 'price' has no value"),
        (CLEAN + '1,"Süd,3\n2,Süd,4\n', "row 4: a quote"),
        (CLEAN + "1,west,3\n", "row 4: .*'west', which is none of Süd"),
        (CLEAN + '"2,5",Süd,3\n2.5,Süd,3\n', "row 4: .*other numbers have '.'"),
        (CLEAN + "Total,,1203.25\n", "row 4: this is a row of totals"),
        ("floor area;town;price\n1.500;Süd;3\n", "could be 1.5 or 1500"),
        ('floor area,town,price\n"1,500",Süd,3\n', "could be 1500 or 1.5"),
        ("price,town,price\n1,Süd,3\n", "two columns named 'price'"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(CoveyError, match=cause):
        read(tmp_path, content)


def test_other_columns_settle_an_ambiguous_number(tmp_path):
    assert read(tmp_path, "floor area;town;price\n0,5;Süd;1.500\n") == [[0.5, 0, 1500]]


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_BYTES", 20)
    with pytest.raises(TooLarge):
        read(tmp_path, CLEAN)


@QUICK
@given(
    st.lists(st.tuples(*[st.integers(-(10**9), 10**9)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.sampled_from(["", ","]),
)
def test_numbers_survive_any_separator_and_mark(tmp_path_factory, cents, separator, swap, groups):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    marks = str.maketrans(".,", ",." if swap else ".,")
    rows = [[f"{cent / 100:{groups}.2f}".translate(marks) for cent in row] for row in cents]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["a", "b"], *rows])
    found = read_table(path, ["a", "b"]).encode([Column("a"), Column("b")])
    assert (found == np.array(cents) / 100).all()


@QUICK
@given(st.text(st.sampled_from('ab15,.;"\t\n\r -e'), max_size=30), st.sampled_from(["", "a,b\n"]))
def test_any_text_gives_finite_values_or_a_message(tmp_path_factory, text, header):
    try:
        values = read(tmp_path_factory.getbasetemp(), header + text, [Column("a"), Column("b")])
    except CoveyError as error:
        assert "rows.csv" in str(error)
    else:
        assert np.isfinite(values).all()


def test_prices_and_percentages_are_meant_as_numbers_but_dates_are_not():
    assert all(map(numerals.looks_numeric, ["$5", "12,5 %", "(0.5)", "-3"]))
    assert not any(map(numerals.looks_numeric, ["01.02.2024", "2024-02-01", "10-20", "A1", "-"]))


def test_no_text_reaches_a_spreadsheet_as_a_formula():
    cells = ["=1+1", "@SUM(A1)", "-cmd", "\t+x", "-1.5", "cat"]
    expected = ["'=1+1", "'@SUM(A1)", "'-cmd", "'\t+x", "-1.5", "cat"]
    assert list(map(spreadsheet_safe, cells)) == expected


def test_a_guarded_cell_is_read_back_as_it_was(tmp_path):
    cells = ["=left", "-cmd", "'tis", "'-1"]
    (tmp_path / "t.csv").write_text("\n".join(map(spreadsheet_safe, ["@side", *cells])))
    assert list(read_table(tmp_path / "t.csv", ["@side"]).cells["@side"]) == cells
