"""A label is stored as it was typed, unless it plainly names a class."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_core.class_names import UnknownClass, loose, places_in
from covey_core.errors import BadInput
from covey_tasks import Classes

NAMES = ("A", "1", "oak, red", "T-shirt/top", "n01440764 tench, Tinca tinca")


def parse(value, new, names=NAMES):
    return Classes(names).teacher.parse(value, list, new)


@pytest.mark.parametrize("typed", ["A-", "-1", "oak", "red", "A- grade"])
def test_a_near_miss_is_a_new_class_or_an_error_but_never_the_old_class(typed):
    assert parse(typed, True) == typed
    with pytest.raises(UnknownClass, match="--new"):
        parse(typed, False)


def test_case_and_a_folders_spelling_still_find_a_class():
    typed = ["a", " OAK,  red", "t_shirt_top", "tench"]
    assert [parse(value, False) for value in typed] == [NAMES[0], *NAMES[2:]]
    with pytest.raises(UnknownClass, match="Did you mean 'oak, red'"):
        parse("oak", False)


NAME = st.text("aA1-_,/ ", min_size=1, max_size=4).map(lambda name: " ".join(name.split()))


@given(st.lists(NAME.filter(loose), min_size=2, unique=True), NAME.filter(loose))
def test_a_new_label_differs_from_what_was_typed_in_case_at_most(names, typed):
    stored = parse(typed, True, tuple(names))
    assert stored == typed or (typed not in names and stored.lower() == typed.lower())


@pytest.mark.parametrize("names", [["A-"], ["-1"], ["oak", "oak, red"]])
def test_a_data_sets_class_is_not_merged_into_another(names):
    with pytest.raises(BadInput, match="not among"):
        places_in(names, NAMES)
