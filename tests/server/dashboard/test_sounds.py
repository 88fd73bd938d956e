"""Sounds on a real fleet: training, answers by window, several labels, listening and the page."""

import base64
import json
from datetime import datetime
from pathlib import Path

import jinja2
import numpy as np
import pytest
from click.testing import CliRunner

from covey.main import cli
from harness.fleet import ADMIN_TOKEN, Fleet, until
from harness.programs import free_port
from tests.cli.predicting.test_cameras import LOGIN, Watch, mosquitto
from tests.parts import web_server
from tests.server.dashboard.pages import button, expect
from tests.sounds import RATE, class_folders, encoded, patch_model, quiet, tone, wav

HUM, WHISTLE = tone(300, 3, seed=1), tone(2500, 2, seed=1)
LONG = wav(HUM, quiet(3), WHISTLE)


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """It serves `notes`, whose task is classes, and `chords`, whose task is labels."""
    folder, rows = tmp_path_factory.mktemp("sounds"), ["file,labels"]
    (folder / "net.onnx").write_bytes(patch_model())
    (folder / "mixed").mkdir()
    for seed in range(1, 37):
        notes = [("hum", 300), ("whistle", 2500)][seed % 3 == 1 : 1 + (seed % 3 > 0)]
        sound = sum(tone(hertz, seed=seed + hertz) for _, hertz in notes)
        (folder / "mixed" / f"{seed}.wav").write_bytes(wav(sound))
        rows.append(f"{seed}.wav,{';'.join(name for name, _ in notes)}")
    (folder / "mixed" / "labels.csv").write_text("\n".join(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_DATA_DIR", str(folder / "cache"))
        train = ("train", "--backbone", folder / "net.onnx", "--out")
        run(*train, folder / "notes", class_folders(folder / "data", 20), "--members", 2)
        run(*train, folder / "chords", folder / "mixed", "--task", "labels")
    options = ("--k", 2, "--standbys", 0, "--history")
    with Fleet(folder, folder / "notes", folder / "chords", *options) as fleet:
        fleet.add(2)
        until(lambda: all(pool["ready"] for pool in fleet.http.get("/v1/pools").json()))
        fleet.data = folder
        yield fleet


def test_a_long_clip_is_answered_whole_and_by_window(fleet):
    answer = fleet.predict(LONG)
    windows = answer["windows"]
    assert (answer["label"], len(answer["voters"])) == ("hum", 2)
    assert [w["start"] for w in windows] == [0, 0.5, 1, 1.5, 2, 2.5, 5.5, 6, 6.5, 7]
    assert [w["label"] for w in windows[:5] + windows[7:]] == ["hum"] * 5 + ["whistle"] * 3
    mean = np.mean([w["probabilities"] for w in windows], axis=0)
    assert answer["probabilities"] == pytest.approx(mean, abs=1e-5)


def test_a_short_clip_in_any_form(fleet):
    m4a = encoded(tone(2500, 0.9, 44_100, seed=1), 44_100, "ipod", "aac", "stereo")
    forms = [{"files": {"file": m4a}}, {"json": {"sound": base64.b64encode(m4a).decode()}}]
    for form in [*forms, {"content": m4a, "params": {"mode": "cascade"}}]:
        answer = fleet.http.post("/v1/predict", **form).json()
        assert answer["label"] == "whistle" and len(answer["windows"]) == 1
    refusal = fleet.http.post("/v1/predict", content=wav(quiet(1)))
    assert (refusal.status_code, refusal.json()["code"]) == (400, "silent")
    assert fleet.predict(wav(tone(6000, seed=1)))["unfamiliar"]


def test_several_labels(fleet):
    def labels(data):
        return sorted(fleet.http.post("/v1/pools/chords/predict", content=data).json()["labels"])

    refusal = fleet.http.post("/v1/pools/chords/predict?coverage=0.9", content=wav(HUM))
    assert (refusal.status_code, refusal.json()["code"]) == (400, "coverage_unavailable")
    assert labels(wav(HUM)) == ["hum"]
    assert labels(wav(HUM[:RATE] + WHISTLE[:RATE])) == labels(LONG) == ["hum", "whistle"]
    asked = ("--url", fleet.url, "--pool", "chords", "--json")
    record = json.loads(run("evaluate", fleet.data / "mixed", *asked))
    assert (record["mean_average_precision"], record["exactly_right"]) == (1, 1)
    assert [each["count"] for each in record["classes"]] == [24, 24]
    shown = json.loads(run("pool", "show", fleet.data / "chords", "--json"))["per_class"]
    assert shown[0] == {
        "class": "hum",
        "samples": 24,
        "average_precision": pytest.approx(1, abs=0.05),
    }
    assert "net" in run("select", fleet.data / "chords", "--method", "pareto")


def test_a_folders_clips_give_one_event_a_sound(fleet, tmp_path):
    (tmp_path / "in").mkdir()
    for name, data in {"a.wav": wav(quiet(1)), "a.jpg": b"a cover", "b.wav": wav(HUM)}.items():
        (tmp_path / "in" / name).write_bytes(data)
    with Watch(tmp_path, fleet.url, tmp_path / "in", "--pool", "chords") as watch:
        until(watch.results)
    assert [(r["event"], r["start"], r["end"]) for r in watch.results()] == [("hum", 0, 3)]


def test_a_folders_other_recordings_are_named(fleet, tmp_path):
    film = encoded(WHISTLE, RATE, "mp4", "aac")
    for name, data in {"a.wav": wav(HUM), "b.MP4": film, "notes.txt": b"text"}.items():
        (tmp_path / name).write_bytes(data)
    done = fleet.covey("predict", tmp_path, "--json")
    assert [each["label"] for each in json.loads(done.stdout)] == ["hum"]
    assert "Passed over b.MP4 in" in done.stderr
    assert ": whistle" in fleet.covey("predict", tmp_path / "b.MP4").stdout


def test_a_streams_events_start_and_end_once_and_reach_mqtt(fleet, tmp_path):
    port, replies = free_port(), [(503, {}, b""), (200, {}, LONG)]
    options = ("--pool", "chords", "--mqtt", f"mqtt://{LOGIN}@127.0.0.1:{port}")
    with (
        mosquitto(tmp_path, port) as wait_for,
        web_server(lambda _: replies.pop() if replies[1:] else replies[0]) as host,
        Watch(tmp_path, fleet.url, f"http://{LOGIN}@{host}/live", *options) as watch,
    ):
        watch.says("gives no sound")
        events = watch.results()
        wait_for("covey/camera/result", json.dumps(events[-1]))
        entity = json.loads(wait_for("homeassistant/event/covey_camera/heard/config"))
    heard = [
        json.loads(jinja2.Template(entity["value_template"]).render(value_json=e)) for e in events
    ]
    assert [each["event_type"] for each in heard] == 2 * entity["event_types"]
    order = [("hum", False), ("hum", True), ("whistle", False), ("whistle", True)]
    assert [(event["event"], bool(event["end"])) for event in events] == order
    start, end = (datetime.fromisoformat(events[1][key]) for key in ("start", "end"))
    assert (end - start).total_seconds() == pytest.approx(3, abs=0.51)


def test_a_recording_is_heard_to_its_end(fleet, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(HUM, quiet(31), WHISTLE[:-4000]))
    asked = ("--url", fleet.url, "--pool", "chords")
    events = map(json.loads, run("predict", "--watch", tmp_path / "a.wav", *asked).splitlines())
    spans = [(event["event"], event["start"], event["end"]) for event in events]
    assert spans == [("hum", 0, 3.5), ("whistle", 33.5, 35.75)]


@pytest.mark.skipif(not Path("/usr/share/alsa").is_dir(), reason="libasound2-data is absent")
def test_a_microphone(fleet, tmp_path, monkeypatch):
    """ALSA's own plug-in plays a file as a capture device."""
    samples = np.repeat(tone(2500, 8, 48_000, seed=1), 2)
    (tmp_path / "raw").write_bytes((32767 * samples).astype("<i2").tobytes())
    device = f'type file slave.pcm {{ type null }} file "/dev/null" infile "{tmp_path / "raw"}"'
    (tmp_path / ".asoundrc").write_text(f"pcm.!default {{ {device} }}")
    monkeypatch.setenv("HOME", str(tmp_path))
    with Watch(tmp_path, fleet.url, "mic", "--pool", "chords") as watch:
        until(watch.results, 30)
    first, *_, last = watch.results()
    assert (first["event"], first["end"], first["url"]) == ("whistle", None, "mic")
    assert last["end"]
    with Watch(tmp_path, fleet.url, "mic:unplugged", "--pool", "chords") as watch:
        assert watch.process.wait(60) == 1
        watch.says("mic:unplugged cannot be opened")


def test_the_page_plays_a_clip_and_shows_its_spectrogram(fleet, visit):
    page = visit(fleet)
    page.wait_for_selector("#file[accept*=audio]", state="attached")
    page.set_input_files("#file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": LONG})
    page.locator(".sound button", has_text="to 8 s: whistle").click()
    until(lambda: page.evaluate("document.querySelector('.sound audio').currentTime") > 5.5, 20)
    assert page.evaluate("document.querySelector('.verdict img').naturalWidth") == 192


@pytest.mark.parametrize(("form", "codec"), [("aiff", "pcm_s16be"), ("wav", "adpcm_ms")])
def test_the_page_plays_what_no_browser_decodes(fleet, visit, form, codec):
    page, clip = visit(fleet), encoded(HUM, RATE, form, codec)
    page.wait_for_selector("#file[accept*=audio]", state="attached")
    page.set_input_files("#file", {"name": "a", "mimeType": "audio/x", "buffer": clip})
    page.wait_for_function("() => document.querySelector('.sound audio')?.duration > 1")


def test_a_kept_clip_is_seen_and_heard_in_review(fleet, visit):
    number = fleet.predict(wav(tone(310, 2, seed=7), tone(2400, 2, seed=7)))["id"]
    page = visit(fleet, ADMIN_TOKEN, "/?view=review")
    tile = page.locator(f"[data-key='{number}']")
    expect(tile.locator("img")).to_be_visible()
    button(tile, "Play").click()
    expect(button(tile, "Stop")).to_be_visible()
    expect(button(tile, "Play")).to_be_visible()  # at its end
    expect(page.locator("#toast")).to_be_empty()
    button(tile, "View").click()
    page.wait_for_function("() => document.querySelector('#details audio')?.duration === 4")
