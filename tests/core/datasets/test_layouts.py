"""However a data set was exported, each picture gets its class, and `test` is never trained on."""

import pytest
from PIL import Image

from covey_core.datasets.pictures import load_dataset
from covey_core.errors import BadInput
from tests.export.toys import covey, write_folder

RED, BLUE = "a.png", "b.png"


def write(root, files):
    """Names of pictures, and pairs of a name and its text."""
    for file in files:
        name, text = (file, None) if isinstance(file, str) else file
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (4, 4)).save(root / name, "PNG")
        else:
            (root / name).write_text(text)
    return root


def found(root, purpose="training"):
    dataset = load_dataset(root, purpose)
    pairs = zip(dataset.inputs.paths, dataset.labels, strict=True)
    return {path.stem: dataset.classes[label] for path, label in pairs}


def folders(form, splits=("train", "valid", "test")):
    names = zip(splits, ("ab", "cd", "ef"), strict=True)
    return [
        form.format(split=split, label=label, name=name)
        for split, pair in names
        for name, label in zip(pair, ("red", "blue"), strict=True)
    ]


def tables(form, text):
    pairs = {"train": "ab", "valid": "cd", "test": "ef"}
    return [(form.format(split), text.format(*pair, split)) for split, pair in pairs.items()]


FLAT = folders("{split}/{name}.png")
ROWS = "".join(folders("{name}.png,{label},{split}\n"))
SPLIT_LAYOUTS = {
    "class folders": folders("{split}/{label}/{name}.png"),
    "other words": folders("{split}/{label}/{name}.png", ("Training_set", "val2017", "Testing")),
    "with extras": [*folders("{split}/{label}/{name}.png"), "pred/x.png", ("README.txt", "hi")],
    "unpacked": folders("archive/v1/{split}/{label}/{name}.png"),
    "doubled": folders("seg_{split}/seg_{split}/{label}/{name}.png"),
    "splits within classes": folders("{label}/{split}/{name}.png"),
    "roboflow": FLAT + tables("{}/_classes.csv", "filename, blue, red\n{}.png, 0, 1\n{}.png, 1, 0"),
    "metadata": FLAT + tables("{}/metadata.csv", "file_name,label\n{}.png,red\n{}.png,blue"),
    "a table a split": FLAT + tables("{}.csv", "id,label\n{},red\n{},blue"),
    "paths": [
        *FLAT,
        ("all.csv", "path,class\n" + "".join(folders("{split}\\{name}.png,{label}\n"))),
    ],
    "a split column": [*folders("images/{name}.png"), ("labels.csv", "file,label,split\n" + ROWS)],
    "one folder": folders("images/{name}.png") + tables("{}.csv", "x,y\n{}.png,red\n{}.png,blue"),
}


@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_each_split_serves_its_purpose(tmp_path, layout):
    write(tmp_path, SPLIT_LAYOUTS[layout])
    assert found(tmp_path) == {"a": "red", "b": "blue", "c": "red", "d": "blue"}
    assert found(tmp_path, "choosing") == {"c": "red", "d": "blue"}
    assert found(tmp_path, "measuring") == {"e": "red", "f": "blue"}
    dataset = load_dataset(tmp_path)
    assert "train (2 files) and valid (2 files)" in dataset.notes[0] and not dataset.skipped


def test_without_a_test_split_valid_is_kept_back_and_flattery_is_named(tmp_path):
    write(tmp_path, [f for f in folders("{split}/{label}/{name}.png") if "test" not in f])
    assert set(found(tmp_path)) == {"a", "b"}
    assert set(found(tmp_path, "measuring")) == {"c", "d"}
    assert "flatter" in load_dataset(tmp_path, "choosing").notes[0]


def test_train_may_be_a_class_and_test_a_split_among_classes(tmp_path):
    write(tmp_path / "1", ["train/a.png", "bus/b.png", "valid parking/c.png"])
    assert found(tmp_path / "1") == {"a": "train", "b": "bus", "c": "valid parking"}
    write(tmp_path / "2", ["red/a.png", "blue/b.png", "test/Red/c.png"])
    write(tmp_path / "3", ["red/train/a.png", "red/test/c.png", "blue/b.png"])
    assert found(tmp_path / "2") == found(tmp_path / "3") == {"a": "red", "b": "blue"}


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.png,red\nb.png,blue",
        "a.png,red\nb.png,blue",
        "\ufeffMy photos;\r\n;\r\nColour;Photo\r\nred;A.PNG\r\nblue;./b.png\r\n",
        ",image,width,class\n0,/home/me/a.png,4,red\n1,C:\\me\\b.png,4,blue",
        "id,filename,label\n1,a.png,red\n2,b.png,blue\n2,b.png,Blue",
        "filename, Unlabeled, red, blue\na.png, 0, 1, 0\nb.png, 0, 0, 1",
        "filename,blue,red,remarks\na.png,0,1,dim\nb.png,1,0,",
        "image\tred\tblue\na\t1.0\t0.0\nb\t0.0\t1.0",
    ],
)
def test_every_form_of_a_label_file_gives_the_same_labels(tmp_path, text):
    write(tmp_path, [RED, BLUE, ("labels.csv", text)])
    assert found(tmp_path) == {"a": "red", "b": "blue"}
    assert not load_dataset(tmp_path).skipped


def test_no_picture_and_no_row_is_lost_in_silence(tmp_path):
    text = "file,label\na.png,red\nb.png,blue\ngone.png,red\nc.png,\nd.png,red\nd.png,blue\n"
    files = [RED, BLUE, "c.png", "d.png", "unlisted", ("e.jxl", "?"), ("notes.txt", "hi")]
    write(tmp_path, ["outside.png"])
    root = write(tmp_path / "d", [*files, ("l.csv", text + "../outside.png,red")])
    skipped = {each.path.name: each.reason for each in load_dataset(root).skipped}
    assert set(skipped) == {"gone.png", "c.png", "d.png", "unlisted", "e.jxl", "outside.png"}
    assert "blue and red" in skipped["d.png"] and "no such file" in skipped["gone.png"]


def test_a_table_beside_class_folders_changes_nothing_unless_it_labels_them(tmp_path):
    write(tmp_path, ["red/a.png", "blue/b.png", ("x.csv", "file,label\na.png,7\nb.png,8")])
    write(tmp_path, [("prices.csv", "item,price\nnail,2"), ("empty.csv", "")])
    assert found(tmp_path) == {"a": "red", "b": "blue"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (FLAT, "no readable pictures"),
        (["test/red/a.png", "valid/red/b.png"], "never trains on a test"),
        (
            ["train/images/a.png", ("train/labels/a.txt", "0 1 1 1 1"), "test/images/b.png"],
            "detector",
        ),
        ([RED, ("l.csv", "filename,class,xmin,ymin\na.png,red,0,0")], "boxes"),
        ([RED, ("l.csv", "filename,red,blue\na.png,1,1")], "several classes"),
        ([RED, ("l.csv", "file,colour,shape\na.png,red,round")], "Head the right column"),
        (["i/x/a.png", "i/y/a.png", ("l.csv", "file,label\na.png,red")], "could be"),
        (["red/a.png", "blue/b.png", ("l.csv", "file,label\na.png,blue")], "in the folder 'red'"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, files, cause):
    with pytest.raises(BadInput, match=cause):
        load_dataset(write(tmp_path, files))


@pytest.mark.parametrize("classes", [("train", "test"), ("train", "test", "bus"), ("val", "test")])
def test_classes_may_be_named_as_splits_are(tmp_path, classes):
    write(tmp_path, [f"{name}/{name}.png" for name in classes])
    assert found(tmp_path) == {name: name for name in classes}
    assert "count as classes" in load_dataset(tmp_path).notes[0]


def test_train_says_which_splits_it_used(tmp_path):
    for split in ("train", "valid", "test"):
        write_folder(tmp_path / "d" / split, {"red": 6, "blue": 6})
    options = ("--recipe", "small", "--members", 1, "--epochs", 1)
    result = covey("train", tmp_path / "d", "--out", tmp_path / "pool", *options)
    assert result.exit_code == 0 and "using train (12 files) and valid (12 files)" in result.stderr


def test_the_shared_roboflow_export(shared_data):
    dataset = load_dataset(shared_data / "faults" / "labels_in_csv")
    assert dataset.classes == ("blue", "red") and dataset.counts().tolist() == [13, 13]


def test_a_file_in_two_classes_is_named(tmp_path):
    write_folder(tmp_path, {"red": 3, "blue": 3})
    assert not load_dataset(tmp_path).notes
    (tmp_path / "blue" / "copy.png").write_bytes((tmp_path / "red" / "1.png").read_bytes())
    (note,) = load_dataset(tmp_path).notes
    assert f"{tmp_path / 'blue/copy.png'} and {tmp_path / 'red/1.png'} are one file" in note


def test_a_stray_cell_among_a_column_for_each_class_is_named(tmp_path):
    text = "filename,red,blue\na.png,1,0\nb.png,0,#N/A\nc.png,0,1\n"
    with pytest.raises(BadInput, match="'blue' holds '#N/A'"):
        load_dataset(write(tmp_path, [RED, BLUE, "c.png", ("_classes.csv", text)]))
