from benchmarks.speed.load import Result
from benchmarks.speed.rounds import best_in_turn, rates, ratio


def setup(trial, real):
    return trial, lambda: Result(real, 1, 1, 1, 1, 0)


def test_a_set_up_that_its_rounds_contradict_gives_way_to_the_next():
    choices = {
        "lucky trial": [setup(90, 90), setup(100, 2), setup(95, 3), setup(10, 500)],
        "all slower now": [setup(100, 50), setup(90, 40)],
        "alone": [setup(0, 7)],
    }
    found = {key: (place, rates(runs)) for key, (place, runs) in best_in_turn(choices, 2).items()}
    assert found == {
        "lucky trial": (0, [90, 90]),
        "all slower now": (0, [50, 50]),
        "alone": (0, [7, 7]),
    }


def test_a_ratio_is_taken_round_by_round():
    assert ratio([20, 200, 2], [10, 100, 1]) == "2.00× (2.00 to 2.00)"
    assert ratio([1, 2, 4], [1, 1, 1]) == "2.00× (0.36 to 11.19)"
