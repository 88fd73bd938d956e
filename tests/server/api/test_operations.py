import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.fleet import ADMIN_TOKEN, ROOT, environment, until
from harness.programs import program
from harness.traffic import held_out
from tests.parts import API_KEY, KEY

PICTURE = held_out()[1][0]
BOARD = ROOT / "monitoring" / "grafana.json"
RULES = ROOT / "monitoring" / "alerts.yml"


def series(fleet):
    families = text_string_to_metric_families(fleet.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def promtool(*arguments, **settings):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics(demo_fleet):
    demo_fleet.predict(PICTURE)
    promtool("check", "metrics", input=demo_fleet.http.get("/metrics").text)


def test_every_alert_passes_a_rule_test():
    tests = RULES.with_suffix(".test.yml")
    promtool("test", "rules", tests)
    tested = re.findall(r"alertname: (\w+)", tests.read_text())
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(tested)


def test_alerts_and_docs_name_the_metrics_that_exist(demo_fleet):
    demo_fleet.predict(PICTURE)
    served = set(re.findall(r"# TYPE (covey_\w+)", demo_fleet.http.get("/metrics").text))
    named = re.findall(r"covey_\w+", RULES.read_text() + BOARD.read_text())
    assert {re.sub("_(bucket|count)$", "", name) for name in named} <= served
    assert set(re.findall(r"`(covey_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == served


def test_prometheus_accepts_every_query_of_the_grafana_board(tmp_path):
    panels = json.loads(BOARD.read_text().replace("$__rate_interval", "5m"))["panels"]
    rules = [{"record": "x", "expr": t["expr"]} for panel in panels for t in panel["targets"]]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "board", "rules": rules}]}))
    promtool("check", "rules", "--lint=none", tmp_path / "rules")


def test_one_prediction_is_counted_once_at_each_stage(demo_fleet):
    before = series(demo_fleet)
    answer = demo_fleet.predict(PICTURE, explain=True)
    rise = {key: value - before.get(key, 0) for key, value in series(demo_fleet).items()}
    assert rise["covey_requests_total", "/v1/predict", "200"] == 1
    assert rise["covey_stage_seconds_count", "decode"] == 1
    for stage in ("queue", "network", "inference"):
        assert rise["covey_stage_seconds_count", stage] >= 3
    assert rise[("covey_member_runs_sum",)] == 3
    for vote in answer["votes"]:
        agreed = str(vote["label"] == answer["label"]).lower()
        assert rise["covey_member_votes_total", agreed, vote["member"]] == 1


def test_callers_cannot_add_series(demo_fleet):
    def try_names(word):
        for path in (f"/{word}", f"/v2/models/{word}/infer", f"/v1/predict?mode={word}"):
            demo_fleet.http.post(path, content=PICTURE, headers={"x-request-id": word})
        return set(series(demo_fleet))

    assert try_names("one") == try_names("two")


@pytest.mark.parametrize(("sent", "kept"), [("trace-7", True), ('"} forged', False)])
def test_a_request_id_is_returned_and_logged(keyed_fleet, sent, kept):
    response = keyed_fleet.http.post(
        "/v1/predict", content=b"x", headers={**KEY, "x-request-id": sent}
    )
    given = response.headers["x-request-id"]
    assert (given == sent) == kept
    until(lambda: f'"{given}"' in keyed_fleet.log("coordinator"))
    log = keyed_fleet.log("coordinator")
    entries = [json.loads(line) for line in log.split("\n")[:-1]]
    (entry,) = [entry for entry in entries if entry.get("request_id") == given]
    assert (entry["status"], entry["code"]) == (415, "not_a_picture")
    assert API_KEY not in log and ADMIN_TOKEN not in log


def test_status_watch_prints_a_line_each_time_until_ctrl_c(demo_fleet):
    command = [sys.executable, "-m", "covey", "status", "--watch", "--json", "--interval", "0.1"]
    variables = environment(COVEY_URL=demo_fleet.url, COVEY_ADMIN_TOKEN=ADMIN_TOKEN)
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        env=variables,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        looks = [json.loads(process.stdout.readline()) for _ in range(2)]
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert [len(look["devices"]) for look in looks] == [3, 3]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "covey", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout and "click" in loaded
    assert not loaded & {"numpy", "httpx", "PIL", "grpc", "fastapi", "onnxruntime", "torch", "paho"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["reselect", "restore", "retrain"]),
        ("predict --wa", ["--watch"]),
        ("serve --mode c", ["cascade"]),
    ],
)
def test_bash_completes_commands_options_and_choices(typed, offered):
    script = f"""
        PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH
        eval "$(_COVEY_COMPLETE=bash_source covey)"
        COMP_WORDS=(covey {typed}) COMP_CWORD={len(typed.split())}
        $(complete -p covey | sed 's/.*-F //')
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run([program("bash"), "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == offered, done.stderr
