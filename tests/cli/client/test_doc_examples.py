import re
import subprocess

import pytest

from covey_core.pool import Pool
from harness.fleet import DEMO, ROOT
from harness.programs import program
from harness.traffic import held_out


def examples(page, language, fleet):
    text = (ROOT / "docs" / page).read_text("utf-8")
    text = text.replace("127.0.0.1:8000", fleet.url.removeprefix("http://"))
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def answer(demo_fleet, tmp_path, monkeypatch):
    """The answer for `picture.png`, which is put in the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "picture.png").write_bytes(held_out()[1][0])
    return demo_fleet.predict(held_out()[1][0])


def test_the_python_page_runs(demo_fleet, answer, capsys):
    scored = Pool.open(DEMO / "pool").selection
    names = {"labels": scored.labels}
    names["probabilities"] = names["test_probabilities"] = scored.outputs
    for code in examples("python.md", "python", demo_fleet):
        exec(code, names)
    assert capsys.readouterr().out.count(answer["label"]) == 11
    assert names["vote"].shape == scored.outputs.shape[1:]


def test_the_open_inference_page_runs(demo_fleet, answer, capsys):
    pytest.importorskip("tritonclient.http")
    program("curl")
    (code,), (command,) = (examples("open-inference.md", k, demo_fleet) for k in ("python", "sh"))
    exec(code, {})
    by_curl = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    for output in (capsys.readouterr().out, by_curl):
        numbers = map(float, re.findall(r"\d\.\d+(?:e-\d+)?", output))
        assert max(n for n in numbers if n <= 1) == pytest.approx(answer["confidence"], abs=1e-5)
