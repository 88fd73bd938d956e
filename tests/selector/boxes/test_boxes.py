import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector.boxes.fusion import Scale, fuse
from covey_selector.boxes.precision import Matched
from covey_selector.boxes.selection import fused, select_detectors

seeded = settings(max_examples=15, deadline=None, derandomize=True)


def world(generator, pictures):
    truths = []
    for count in generator.integers(0, 7, pictures):
        starts, sizes = generator.random((count, 2)) * 0.6, generator.uniform(0.1, 0.4, (count, 2))
        crowds, classes = generator.random(count) < 0.15, generator.integers(0, 3, count)
        truths.append(np.c_[starts, starts + sizes, crowds, classes])
    return truths


def seen(generator, truths, noise):
    """Each object twice, the second time less well, with scores that can tie."""
    found = []
    for truth in truths:
        boxes, far = np.tile(truth, (2, 1)), np.repeat([1, 5], len(truth))
        boxes[:, :4] += generator.normal(0, noise, (len(boxes), 4)) * far[:, None]
        boxes[:, 2:4] = np.maximum(boxes[:, 2:4], boxes[:, :2] + 0.01)
        boxes[:, 4] = (generator.uniform(0.3, 1, len(boxes)) / far).round(2)
        found.append(boxes)
    return found


@seeded
@given(st.integers(0, 10**6))
def test_ap_is_that_of_pycocotools(seed):
    from harness.coco import coco_ap

    generator = np.random.default_rng(seed)
    truths = world(generator, 12)
    found = seen(generator, truths, 0.02)
    assert Matched.of(found, truths).ap() == pytest.approx(coco_ap(found, truths), abs=1e-9)


def test_a_weight_counts_as_repeating_the_picture():
    truths = world(generator := np.random.default_rng(0), 6)
    found, weights = seen(generator, truths, 0.02), np.array([2, 0, 1, 3, 0, 1])
    for boxes in found:
        boxes[:, 4] += generator.random(len(boxes)) / 1000
    rows = np.repeat(range(6), weights)
    repeated = Matched.of([found[i] for i in rows], [truths[i] for i in rows])
    assert Matched.of(found, truths).ap(weights) == pytest.approx(repeated.ap())
    assert Matched.of(found, truths).false_alarms(0.8, weights) == repeated.false_alarms(0.8)


def test_fusion_takes_one_box_a_member_and_counts_silence_against_it():
    first = np.array([[0, 0, 10, 10, 0.9, 0], [0, 0, 10, 11, 0.6, 0], [0, 0, 10, 10, 0.5, 1]])
    second = np.array([[0, 0, 10, 14, 0.3, 0]])
    knows = np.array([[True, True], [True, False]])
    boxes, saw = fuse([first, second], knows)
    expected = [[0, 0, 10, 11, 0.6, 0], [0, 0, 10, 10, 0.5, 1], [0, 0, 10, 11, 0.3, 0]]
    assert boxes == pytest.approx(np.array(expected))
    assert saw.tolist() == [[True, True], [True, False], [True, False]]
    assert fuse([first, second], knows, fewest=2)[0] == pytest.approx(boxes[:1])
    assert fuse([first[:0], second[:0]], knows)[0].shape == (0, 6)


@seeded
@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(1, 3))
def test_a_least_confidence_only_cuts_the_list_short(seed, least, members):
    truths = world(generator := np.random.default_rng(seed), 1)
    found = [seen(generator, truths, 0.02)[0] for _ in range(members)]
    every, knows = fuse(found, np.ones((members, 3), bool))[0], np.ones((members, 3), bool)
    assert np.array_equal(fuse(found, knows, least)[0], every[every[:, 4] >= least])


def test_a_scale_recovers_the_chance_of_being_right():
    generator = np.random.default_rng(0)
    logits = generator.normal(-2, 3, 20_000)
    right = generator.random(len(logits)) < 1 / (1 + np.exp(1 - 2 * logits))
    marks = np.where(right, 1, -1)[:, None]
    matched = Matched(None, 1 / (1 + np.exp(-logits)), None, marks, None, None)
    assert Scale.fit(matched) == pytest.approx((2, -1), abs=0.1)


@pytest.mark.parametrize(("noises", "k"), [((0.015, 0.015, 0.015), 3), ((0.04, 0.002, 0.04), 1)])
def test_like_members_are_fused_and_a_far_better_one_answers_alone(noises, k):
    truths = world(generator := np.random.default_rng(0), 60)
    found = [seen(generator, truths, noise) for noise in noises]

    def together(members):
        knows, scales = np.ones((len(members), 3), bool), [Scale()] * len(members)
        return Matched.of(fused([found[m] for m in members], scales, knows), truths)

    chosen = select_detectors(together, 3, 60, "auto", "fused-ap")
    assert (chosen.k, "answers alone" in chosen.alone) == (k, k == 1)
    assert k > 1 or chosen.members == [1]
    assert not select_detectors(together, 3, 60, 1, "accuracy").alone


def test_a_class_that_nobody_labelled_does_not_lower_the_scale():
    truth, person, dog = np.array([[0, 0, 1, 1, 0, 0]]), [0, 0, 1, 1, 0.8, 0], [0, 0, 1, 1, 0.9, 1]
    scales = [
        Scale.fit(Matched.of([np.array(found)] * 20, [truth] * 20))
        for found in ([person], [person, dog])
    ]
    assert scales[0] == pytest.approx(scales[1]) and scales[0].shift > 0
