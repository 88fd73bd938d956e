import numpy as np
import pytest

from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import Column
from covey_core.pool.samples import Samples
from covey_export.training.tables.data import load_table, split_rows
from covey_tasks import Classes, Interval


def write(folder, **columns):
    """A file of 60 rows; each column's values repeat to fill it."""
    rows = [[str(values[i % len(values)]) for values in columns.values()] for i in range(60)]
    path = folder / "data.csv"
    path.write_text("\n".join(map(",".join, [list(columns), *rows])))
    return path


@pytest.mark.parametrize(
    ("values", "kind", "classes"),
    [
        (["cat", "dog", "Cat "], None, ("cat", "dog")),
        (["AA", "Aa"], None, ("AA", "Aa")),
        (["0", "1.0", "2"], None, ("0", "1", "2")),
        ([-1, 1], None, ("-1", "1")),
        (range(1, 12), None, tuple(map(str, range(1, 12)))),
        ([3, 4, 5, 6], None, None),
        ([0.5, 1.5], None, None),
        ([3, 4, 10], "classes", ("3", "4", "10")),
        (["1", "2", "3 or more"], "classes", ("1", "2", "3 or more")),
        ([0, 1, 2], "interval", None),
    ],
)
def test_the_target_decides_the_task_unless_it_is_given(tmp_path, values, kind, classes):
    data = load_table(write(tmp_path, x=range(60), y=values), "Y", kind)
    if classes:
        assert data.task == Classes(classes, "y")
        assert "classifiers" in data.notes[0]
    else:
        assert data.task == Interval("y", pytest.approx(np.std(values)))
        assert "intervals" in data.notes[0]


def test_names_blanks_and_constants_are_left_out_and_said_to_be(tmp_path):
    names = [f"house {i}" for i in range(60)]
    path = write(tmp_path, name=names, blank=[""], same=["a"], town="ba", n=[1, 2], y=range(60))
    data = load_table(path, "y", ignore=["N"])
    assert data.spec.columns == (Column("town", ("a", "b")),)
    assert data.rows[:2].tolist() == [[1], [0]]
    assert sum("left out" in note for note in data.notes) == 3


@pytest.mark.parametrize(
    ("columns", "target", "cause"),
    [
        ({"x": [1, 2, "3x"], "y": range(60)}, "y", "row 4: The column 'x' is '3x'"),
        ({"x": ["$1", "$2"], "y": range(60)}, "y", r"row 2: The column 'x' is '\$1'"),
        ({"x": ["a", "", "b"], "y": range(60)}, "y", "row 3: The column 'x' has no value"),
        ({"x": [1, 2], "y": [0, 1, "NA"]}, "y", "row 4: The column 'y' is 'NA'"),
        ({"x": [1, 2], "y": ["a", "b", ""]}, "y", "row 4: The column 'y' has no value"),
        ({"x": [1, 2], "y": [7]}, "y", "nothing to learn"),
        ({"x": [1, 2], "y": [f"n{i}" for i in range(60)]}, "y", "60 different values"),
        ({"y": range(60)}, "y", "no column to predict"),
        ({"x": [1, 2], "y": [1, 2]}, "z", "'z' is missing. The header has 'x', 'y'"),
        ({"x": [1, 2], "y": [1, 2]}, None, "--target 'y'"),
    ],
)
def test_a_table_that_cannot_train_is_refused_with_its_cause(tmp_path, columns, target, cause):
    with pytest.raises(BadInput, match=cause):
        load_table(write(tmp_path, **columns), target)


@pytest.mark.parametrize("count", [40, 41, 178, 1000, 100_000])
@pytest.mark.parametrize("task", [Interval("y", 1.0), Classes(("a", "b", "c"), "y")])
def test_splits_share_no_row_and_calibrate_at_95_percent_without_rounding(count, task):
    split = split_rows(np.arange(count) % 3, task, seed=0)
    parts = [split.training, split.selection, split.calibration]
    assert sorted(np.concatenate(parts)) == list(range(count))
    assert min(map(len, parts)) > 0
    assert len(split.calibration) % 20 == 19


def test_too_few_rows_to_calibrate_are_refused():
    with pytest.raises(BadInput, match=r"39 rows.* need 40"):
        split_rows(np.arange(39.0), Interval("y", 1.0), seed=0)


def test_new_samples_are_matched_to_a_pool_by_names(tmp_path):
    data = load_table(write(tmp_path, x=range(60), town="ab", y=["cat", "dog"]), "y")
    found = kind_of(data.spec).data.read_labelled(
        write(tmp_path, Y=["DOG"], Town="b", X=[4]), data.spec, "y"
    )
    samples = Samples.split(found.inputs, data.task.data.read_labels(found.labels))
    assert (samples.inputs == [4, 1]).all()
    assert (samples.labels == 1).all()
    assert samples.calibration.sum() == 20
