"""Every usual way to write several labels a file gives the same sets."""

import pytest

from covey_core.datasets.label_sets import read_label_sets
from covey_core.datasets.sounds import SOUNDS, load_sounds
from covey_core.errors import BadInput
from tests.sounds import tone, wav


@pytest.fixture
def read(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.wav").write_bytes(wav(tone(440, 0.1)))

    def read(text, purpose="training"):
        (tmp_path / "labels.csv").write_text(text)
        return read_label_sets(tmp_path, SOUNDS, purpose)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file,labels\na.wav,dog;light rain\nb.wav,dog\nc.wav,\n",
        'fname,labels\na,"dog, light rain"\nb,dog\nc,\n',
        "File;Labels\n\nA.WAV;light rain | dog\nb.wav;Dog\nc.wav;\n",
        "file,labels\na.wav,\"['dog', 'light rain']\"\nb.wav,['dog']\nc.wav,[]\n",
        "file,label\na.wav,dog\nb.wav,dog\na.wav,light rain\nc.wav,\n",
        "filename,dog,light rain\na.wav,1,1\nb.wav,1,0\nc.wav,0,0\n",
    ],
)
def test_forms(read, text):
    marks = read(text).labels.marks(["light_rain", "cat", "dog"])
    assert marks.astype(int).tolist() == [[1, 0, 1], [0, 0, 1], [0, 0, 0]]


def test_lists_are_not_taken_for_classes(read, tmp_path):
    read("file,label\na.wav,dog;rain\nb.wav,dog\nc.wav,rain\n")
    with pytest.raises(BadInput, match="--task labels"):
        load_sounds(tmp_path, "training")
    read('file,label\na.wav,"tabby, cat"\nb.wav,dog\nc.wav,dog\n')
    assert list(load_sounds(tmp_path, "training").classes) == ["dog", "tabby, cat"]


def test_spaces_of_any_kind_are_one(read):
    assert read("file,labels\na.wav,light\xa0rain; dog\n").labels.names == ("dog", "light rain")


def test_splits_and_missing_files(read):
    text = "file,labels,split\na.wav,dog,train\nb.wav,dog;cat,test\nz.wav,cat,train\nc.wav,,train\n"
    training = read(text)
    assert training.labels.sets == [["dog"], []] and "z.wav" in str(training.skipped[0])
    with pytest.raises(BadInput, match="'cat' is not among"):
        read(text, "measuring").labels.marks(["dog"])


def test_slips_are_named(read, tmp_path):
    for name in "defg":
        (tmp_path / f"{name}.wav").write_bytes(wav(tone(440, 0.1)))
    sure = "file,labels\n" + "".join(f"{name}.wav,dog;rain\n" for name in "cdefg")
    _, typo, commas = read(sure + 'a.wav,dgo\nb.wav,"dog, rain"\n').notes
    assert "a.wav" in typo and "a slip for 'dog'" in typo
    assert "b.wav" in commas and "If it is several" in commas
    assert len(read(sure + "a.wav,owl\n").notes) == 1
