import json
import re
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from harness.fleet import covey, environment, until


def test_the_demo_reports_measured_accuracies_and_exits():
    report = json.loads(covey("demo", "--exit", "--port", 0, "--json").stdout)
    assert report["pictures"] == 2000 and len(report["ensemble"]["members"]) == 3
    assert 0.88 < report["best_member"]["accuracy"] < report["ensemble"]["accuracy"] < 0.95


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_curl_line_works_and_no_process_outlives_the_demo(number, tmp_path):
    command = [sys.executable, "-m", "covey", "demo", "--port", "0", "--devices", "1", "--k", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment(TMPDIR=str(tmp_path))
    ) as demo:
        try:
            line = next(line for line in demo.stdout if re.match(r"\s*curl ", line))
            assert json.loads(subprocess.check_output(line, shell=True))["label"] == "ankle-boot"
            said = next(line for line in demo.stdout if line.startswith("The dashboard says"))
            served = httpx.get(line.split()[-1].replace("predict", "ensemble"), trust_env=False)
            assert f"{served.json()['validation_accuracy']:.2%}, since" in said
            sensor = line.split()[-1].replace("predict", "sensors/window")
            until(lambda: httpx.get(sensor, trust_env=False).json()["state"] == "ankle-boot")
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(number)
    assert len(children) == 3  # the coordinator, an agent and the camera's decoder
    until(lambda: not any(alive(child) for child in children))
    assert number == signal.SIGKILL or (demo.returncode, list(tmp_path.iterdir())) == (0, [])


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
