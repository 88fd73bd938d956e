"""`covey select` and `covey study` on score files and pools."""

import csv

import numpy as np
import pytest
from PIL import Image

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.transactions import new_pool
from covey_selector import METHODS, select, soft_vote
from covey_selector.intervals import select_intervals
from covey_tasks import Interval
from tests.export.importing.test_pool_score import DEMO_POOL
from tests.export.toys import covey, covey_json, covey_without, linear_model, refusal
from tests.selector.test_methods import noisy_scores

P, LABELS = noisy_scores(5, 300)


def score_file(folder, **changes):
    np.savez(folder / "s.npz", **{"probabilities": P, "labels": LABELS, **changes})
    return folder / "s.npz"


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize("method", METHODS)
def test_select_gives_k_members_and_the_accuracy_after_each(tmp_path, method):
    source = score_file(tmp_path, names=list("abcde"))
    report = covey_json("select", source, "--k", 3, "--method", method)
    order = select(P, LABELS, 3, method).members
    assert (report["method"], report["order"]) == (method, order)
    assert report["members"] == ["abcde"[i] for i in order]
    votes = [soft_vote(P, order[:n]).argmax(axis=1) for n in (1, 2, 3)]
    assert report["accuracy"] == [(vote == LABELS).mean() for vote in votes]
    assert report["gain"]["low"] < report["gain"]["value"] < report["gain"]["high"]
    assert report["cost"]["times_best_single"] == 3
    assert ("front" in report) == (method == "pareto")


def test_a_pool_is_chosen_on_its_selection_split_without_torch_or_onnx():
    report = covey_without(["torch", "onnx", "matplotlib"], "select", DEMO_POOL, "--k", 3)
    scored = Pool.open(DEMO_POOL).selection
    assert (report["method"], report["samples"]) == ("soft-margin", len(scored.labels))
    assert report["order"] == select(scored.outputs, scored.labels, 3).members


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"probabilities": P[[0, 0, 0]]}, "One model is enough"),
        ({"probabilities": P[:, :12], "labels": LABELS[:12]}, "12 samples are too few"),
        ({"probabilities": P[:, :1], "labels": LABELS[:1]}, "too few"),
        ({"probabilities": P[:1]}, "no gain to estimate"),
    ],
)
def test_select_says_plainly_when_an_ensemble_is_not_shown_to_help(tmp_path, arrays, words):
    assert words in covey("select", score_file(tmp_path, **arrays)).stdout


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("probabilities", changed(P, (2, 7, 0), np.nan), "NaN, first at member 2, sample 7"),
        ("probabilities", changed(P, (2, 7, 0), np.inf), "infinite"),
        ("probabilities", np.log(P), "logits"),
        ("probabilities", 100 * P, "percentages"),
        ("probabilities", P.transpose(0, 2, 1), "classes must come last"),
        ("probabilities", P[0], "members × samples × classes"),
        ("probabilities", P.astype(object), "never unpickles"),
        ("labels", LABELS + 1, "out of range"),
        ("labels", changed(LABELS, 3, -1), "-1 at sample 3"),
        ("labels", LABELS / 2, "whole numbers"),
        ("labels", LABELS[1:], "needs 300 labels"),
        ("labels", LABELS.astype(str), "class indices"),
        ("names", ["a"], "each of the 5 members"),
        ("names", list("aabcd"), "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_score_file_is_refused_by_array_and_cause(tmp_path, name, array, cause):
    message = refusal("select", score_file(tmp_path, **{name: array}), "--k", 2)
    assert f"The array '{name}'" in message and cause in message


def test_a_bad_choice_gets_one_message(tmp_path):
    source = score_file(tmp_path)
    assert "Use 1 to 5" in refusal("select", source, "--k", 6)
    assert "log-margin" in refusal("select", source, "--method", "best")
    assert "does not exist" in refusal("select", tmp_path / "absent.npz")
    assert "2 members" in refusal("study", score_file(tmp_path, probabilities=P[:1]))


def test_the_study_writes_a_table_a_csv_and_a_plot_without_torch(tmp_path):
    out = tmp_path / "new" / "study"
    report = covey_without(["torch"], "study", score_file(tmp_path), "--repeats", 4, "--out", out)
    *rows, single, whole = csv.DictReader((out / "study.csv").read_text().splitlines())
    assert [(r["method"], int(r["k"])) for r in rows] == [
        (m, k) for m in METHODS for k in (2, 3, 4, 5)
    ]
    for row, result in zip(rows, report["results"], strict=True):
        assert float(row["mean"]) == pytest.approx(result["mean"], abs=1e-6)
        gain = result["mean"] - float(single["mean"])
        assert float(row["vs_best_single_mean"]) == pytest.approx(gain, abs=1e-5)
        assert f"{100 * result['mean']:.2f}" in (out / "study.md").read_text(encoding="utf-8")
    assert rows[3]["mean"] == whole["mean"]
    with Image.open(out / "study.png") as plot:
        assert len(plot.getcolors(10**6)) > len(METHODS)


def test_an_interval_pool_is_scored_shown_and_pruned_by_pareto(tmp_path):
    pool, table = tmp_path / "pool", tmp_path / "rows.csv"
    with new_pool(pool, Interval("y", scale=1.0)) as editor:
        for name, reach in (("narrow", 0.1), ("fitting", 1.5), ("wide", 9.0)):
            model = linear_model(
                tmp_path / "m.onnx",
                [[1, 1]],
                shape=("n", 1),
                pool_axes=(1,),
                reshape=(-1, 1),
                bias=[-reach, reach],
            )
            editor.add_member(name, model.read_bytes(), TableSpec((Column("x"),)))
    table.write_text("x,y\n" + "".join(f"{x},{x + (-1) ** x}\n" for x in range(60)))
    shown = covey_json("pool", "score", pool, table)["members"]
    assert [member["coverage"] for member in shown] == [0, 1, 1]
    report = covey_json("select", pool)
    scored = Pool.open(pool).selection
    expected = select_intervals(scored.outputs, scored.labels, scale=1.0)
    assert (report["method"], report["order"]) == ("pareto", expected.members)
    everyone = covey_json("select", pool, "--k", 3)
    assert (everyone["accuracy"][-1], everyone["width"][-1]) == (1, 3)
    assert "pareto, random" in refusal("select", pool, "--method", "brier")
    assert "study compares classifiers" in refusal("study", pool)
    assert "only classifiers" in refusal("pool", "add", pool, linear_model(tmp_path / "m.onnx"))
