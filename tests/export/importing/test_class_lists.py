"""However class names were saved, they come out in the order of the outputs, or are refused."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_core.errors import BadInput
from covey_export.importing.class_lists import classes_in_metadata, read_class_file

NAMES = ["red", "lime green", "blue"]
FORMS = [
    "red\nlime green\nblue\n",
    '"red"\n"lime green"\n"blue"',
    "red,lime green,blue",
    "red;;\nlime green;;\n;;\nblue;;",
    "# colours\nred\nlime green\nblue",
    *(
        mark.join(["2", "blue\n0", "red\n1", "lime green"])
        for mark in (",", ", ", " ", "\t", ";", "|", ":", ": ", ". ", ") ", "=", " - ", " => ")
    ),
    *(mark.join(["blue", "2\nred", "0\nlime green", "1"]) for mark in (",", " ", ": ", "=", "\t")),
    "3 blue\n1 red\n2 lime green",
    "002,blue\n000,red\n001,lime green",
    "2:blue,0:red,1:lime green",
    "id,name\n2,blue\n0,red\n1,lime green",
    "id,name\n2.0,blue\n0.0,red\n1.0,lime green",
    "id name\n2 blue\n0 red\n1 lime green",
    'My classes;\n;\nName;Index\n"blue";2\nred;0\nlime green;1',
    ",0\n0,red\n1,lime green\n2,blue",
    "index,mid,display_name\n0,/m/a,red\n2,/m/c,blue\n1,/m/b,lime green",
    "count,name,id\n1,red,0\n0,blue,2\n2,lime green,1",
    "name,hex\nred,#f00\nlime green,#0f0\nblue,#00f",
    "0,n01,red\n1,n02,lime green\n2,n03,blue",
    '["red", "lime green", "blue"]',
    "('red', 'lime green', 'blue')",
    "{2: 'blue', 0: 'red',\n 1: 'lime green'}",
    '{"blue": 2, "lime green": 1, "red": 0}',
    '{"blue": "3", "lime green": "2", "red": "1"}',
    '{"architectures": ["x"], "id2label": {"2": "blue", "0": "red", "1": "lime green"}}',
    '{"label2id": {"blue": 2, "lime green": 1, "red": 0}}',
    '{"0": ["n01", "red"], "2": ["n03", "blue"], "1": ["n02", "lime green"]}',
    '{"modelName": "m", "labels": ["red", "lime green", "blue"], "imageSize": 32}',
    '[[2, "blue"], [0, "red"], [1, "lime green"]]',
    '[{"id": 2, "name": "blue"}, {"id": 0, "name": "red"}, {"id": 1, "name": "lime green"}]',
    "path: data\nnc: 3\nnames:\n  2: blue\n  0: red\n  1: lime green\n",
    "names: [red, lime green, blue]",
    "- red\n- lime green\n- blue",
]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "names").write_text(text)
        return read_class_file(tmp_path / "names")

    return read


@pytest.mark.parametrize("text", FORMS)
def test_every_form_gives_the_same_names_from_a_file_or_metadata(read, text):
    assert read(text) == read("\ufeff" + text.replace("\n", "\r\n")) == NAMES
    assert classes_in_metadata({"Names": text}) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["1 star", "2 stars", "3 stars"],
        ["20 mph", "30 km/h", "stop"],
        ["10 cent", "2 euro"],
        ["class 1", "class 0"],
        ["2", "0", "1"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ["[unknown]", "cat"],
        ["<unk>", "cat (wild)"],
        ["Boeing 747", "Airbus 320"],
    ],
)
def test_numbers_and_commas_that_belong_to_names_stay(read, names):
    assert read("\n".join(names)) == names
    assert read("\n".join(f"{i} {name}" for i, name in enumerate(names))) == names


def test_folders_named_by_numbers_keep_the_order_that_keras_gave_them(read):
    folders = sorted(map(str, range(11)))
    assert read(json.dumps({name: index for index, name in enumerate(folders)})) == folders
    assert read("names:\n- no\n- yes") == ["no", "yes"]


@pytest.mark.parametrize(
    "text",
    [
        "0,red\n1,green\n3,blue",
        "0 red\n1 green\n1 blue",
        "0,red\ngreen\n2,blue\n3,pink",
        "id,name\n2,blue\nN/A,red\n1,green",
        "0,red,warm\n1,green,cool\n2,blue,cool",
        '["red", "green", "blue"',
        "['red' 'green' 'blue']",
        "[red, green, blue]",
        "{'red', 'green', 'blue'}",
        "OrderedDict([('red', 0), ('green', 1)])",
        "classes = ['red', 'green', 'blue']",
        '{"red": 0.5, "green": 0.2, "blue": 0.3}',
        '{"red": 0, "green": 0, "blue": 1}',
        '{"0": 2, "1": 0, "2": 1}',
        '{"n01": "red", "n02": "green"}',
        '["red", null, "blue"]',
        '["red", "", "blue"]',
        "item {\n  id: 1\n}",
        "<labels>\n<label>red</label>\n</labels>",
        "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_what_cannot_be_read_is_refused_and_never_split(read, text):
    with pytest.raises(BadInput, match="--classes"):
        read(text)
    with pytest.raises(BadInput, match="--classes"):
        classes_in_metadata({"classes": text})


@given(
    st.lists(st.from_regex(r"[a-z]{2,6}( [a-z]{2,6})?", fullmatch=True), min_size=2, unique=True),
    st.sampled_from(["{} {}", "{},{}", "{1};{0}", "{}: {}", '{},"{}"']),
    st.randoms(),
)
def test_numbered_lines_go_by_their_numbers(names, form, random):
    lines = [form.format(index, name) for index, name in enumerate(names)]
    random.shuffle(lines)
    assert classes_in_metadata({"labels": "\n".join(lines)}) == names


@given(st.text("01a ,;:\t\n\"'[]{}-", max_size=30))
def test_any_text_gives_distinct_names_or_a_clear_error(text):
    try:
        names = classes_in_metadata({"labels": text}) or []
    except BadInput as error:
        assert "--classes" in str(error)
    else:
        assert all(names) and len(set(names)) == len(names)
