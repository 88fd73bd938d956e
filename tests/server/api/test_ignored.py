"""What a query holds in vain is named, and the call succeeds as it would without it."""

import pytest

from harness.fleet import ADMIN
from harness.traffic import held_out

FILES = held_out()[1]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("min_confidence=0.9", "`min_confidence` does nothing for this pool"),
        ("min_voters=2", "`min_voters` does nothing for this pool"),
        ("tpo=3", "'tpo' does nothing: this route has no such parameter. Did you mean `top`?"),
        ("Explain", "Did you mean `explain`?"),
        ("a%0D%0Ab%C3%A9=1", r"'a\r\nb\xe9' does nothing"),
    ],
)
def test_a_prediction_says_what_it_ignored(demo_fleet, query, words):
    plain = demo_fleet.predict(FILES[0], top=2)
    assert "warnings" not in plain
    response = demo_fleet.http.post(f"/v1/predict?top=2&{query}", content=FILES[0])
    answer = response.json()
    assert words in answer.pop("warnings")[0] and words in response.headers["x-covey-warning"]
    assert answer == plain
    batch = demo_fleet.http.post(f"/v1/predict/batch?{query}", files={"file": FILES[0]})
    assert words in batch.json()["warnings"][0]


def test_any_route_names_an_unknown_parameter(demo_fleet):
    def warning(path):
        return demo_fleet.http.get(path, headers=ADMIN).headers.get("x-covey-warning")

    assert "'verbose' does nothing" in warning("/v1/admin/devices?verbose=1")
    assert "Did you mean `labelled`?" in warning("/v1/admin/history?labeled=true")
    assert warning("/v1/admin/history?labelled=true&limit=1&pool=pool") is None
    assert warning("/readyz?active") is None


def test_the_command_says_it_once(demo_fleet, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").write_bytes(FILES[0])
    done = demo_fleet.covey("predict", tmp_path, "--min-confidence", 0.9)
    assert done.stderr.count("`min_confidence` does nothing") == 1
    assert len(done.stdout.splitlines()) == 2
