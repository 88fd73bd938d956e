import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_core.errors import BadInput
from covey_core.inputs.kinds import INPUT_KINDS, kind_of
from covey_core.inputs.row.encoding import encode_row
from covey_core.inputs.specs import Column, TableSpec

SPEC = TableSpec((Column("floor area"), Column("grade", ("3", "A", "B+", "true"))))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@pytest.mark.parametrize(("grade", "index"), [("A", 1), (" b+ ", 2), (True, 3), (3, 0), (3.0, 0)])
def test_keys_and_categories_match_whatever_their_case(grade, index):
    assert encode_row({"id": 7, "GRADE": grade, "Floor_Area": "2.5"}, SPEC).tolist() == [2.5, index]


def test_a_sign_is_part_of_a_category():
    with pytest.raises(BadInput, match="'A-', which is none of"):
        encode_row({"floor area": 1, "grade": "A-"}, SPEC)


@pytest.mark.parametrize("cell", [None, "", " ", True, "x", "nan", 1e31, [1], {}])
def test_what_is_no_number_is_never_read_as_one(cell):
    with pytest.raises(BadInput, match="'floor area'"):
        encode_row({"floor area": cell, "grade": "A"}, SPEC)


def test_a_number_too_long_to_print_is_refused_too():
    with pytest.raises(BadInput, match="beyond 1e"):
        encode_row({"floor area": 10**5000, "grade": "A"}, SPEC)


def test_one_key_never_fills_two_columns():
    spec = TableSpec((Column("axis"), Column("Axis")))
    with pytest.raises(BadInput, match="ambiguous"):
        encode_row({"AXIS": 1}, spec)
    with pytest.raises(BadInput, match="'Axis' is missing"):
        encode_row({"axis": 1}, spec)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(JSON, JSON | st.just("A"))
def test_any_json_gives_a_finite_row_or_names_a_column(area, grade):
    try:
        assert np.isfinite(encode_row({"floor area": area, "grade": grade}, SPEC)).all()
    except BadInput as error:
        assert "'floor area'" in str(error) or "'grade'" in str(error)


def test_a_sheet_keeps_each_fault_in_its_place_and_the_other_columns(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("Houses\nid;Grade;floor area\n7;a;2,5\n8;Z;1\n9;B+;4\n")
    sheet = kind_of(SPEC).data.read_sheet(path, SPEC)
    first, bad, last = sheet.rows
    assert (first, last) == ({"floor area": 2.5, "grade": "A"}, {"floor area": 4, "grade": "B+"})
    assert isinstance(bad, BadInput) and str(bad).startswith("row 4: ")
    assert list(sheet.numbers) == [3, 4, 5]
    assert {name: list(cells) for name, cells in sheet.others.items()} == {"id": ["7", "8", "9"]}


def test_rows_come_from_no_upload_and_no_camera():
    rows, pictures, sounds = (INPUT_KINDS[tag] for tag in ("table", "picture", "sound"))
    with pytest.raises(BadInput, match="takes rows, not files"):
        rows.requests.check_upload()
    assert rows.camera_refusal(cropped=False) == "takes rows, which no camera gives"
    assert sounds.camera_refusal(cropped=True) == "takes sounds, which have no region"
    assert sounds.camera_refusal(cropped=False) is pictures.camera_refusal(cropped=True) is None
