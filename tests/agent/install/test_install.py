"""The agent's wheel, the line that installs it, and the installer short of its service."""

import base64
import csv
import hashlib
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import covey_agent
import covey_core
from covey_core.link.join_token import JoinToken
from covey_server.devices import agent_wheel
from covey_server.devices.tokens import install_line
from covey_server.storage.records import Addresses
from tests.fleet import ROOT, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="agents run on Linux")


@pytest.fixture
def paste(tmp_path):
    """Run a line in `sh`, on a PATH without sudo."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("mktemp", "wget", "sha256sum", "sync"):
        (tools / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    variables = environment(PATH=str(tools), TMPDIR=str(tmp_path), no_proxy="127.0.0.1")
    return lambda line: subprocess.run(
        ["/bin/sh", "-c", line], env=variables, capture_output=True, text=True
    )


def test_the_wheel_holds_the_agent_alone_and_lists_what_it_holds():
    archive = zipfile.ZipFile(io.BytesIO(agent_wheel.content()))
    names = archive.namelist()
    assert len(agent_wheel.content()) < 500_000
    assert not [n for n in names if "demo" in n or n.startswith(("covey_server", "covey_export"))]
    record = list(csv.reader(archive.read(names[-1]).decode().splitlines()))
    assert [row[0] for row in record] == names
    for name, digest, size in record[:-1]:
        data = archive.read(name)
        assert hashlib.sha256(data).digest() == base64.urlsafe_b64decode(digest[7:] + "=")
        assert len(data) == int(size)
    described = archive.read(names[-1].replace("RECORD", "METADATA")).decode().splitlines()
    needs = [line.split()[1] for line in described if line.startswith("Requires-Dist")]
    assert any(n.startswith("grpcio") for n in needs) and len(needs) < 10
    assert [n.startswith("onnxruntime") for n in needs] == [n.endswith(";") for n in needs]


def test_the_wheel_is_the_same_from_a_copy_with_other_dates_and_line_ends(tmp_path):
    for package in (covey_core, covey_agent):
        source = Path(package.__file__).parent
        shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile)
    edited = tmp_path / "covey_core" / "errors.py"
    edited.write_bytes(edited.read_bytes().replace(b"\n", b"\r\n"))

    def build():
        command = [sys.executable, "-m", "covey_server.devices.agent_wheel", tmp_path / "w"]
        subprocess.run(command, env=environment(PYTHONPATH=str(tmp_path)), check=True)
        return (tmp_path / "w").read_bytes()

    assert build() == agent_wheel.content()
    edited.write_text("# changed")
    assert build() != agent_wheel.content()


def test_only_the_token_is_on_standard_output(demo_fleet):
    done = demo_fleet.covey("token")
    assert done.stdout.count("\n") == 1 and JoinToken.decode(done.stdout)
    assert f"echo {done.stdout.strip()} | " in done.stderr and "loopback" in done.stderr
    served = hashlib.sha256(demo_fleet.http.get("/install/agent.whl").content).hexdigest()
    by_command = json.loads(demo_fleet.covey("token", "--json").stdout)
    for made in (by_command, demo_fleet.admin("POST", "tokens")):
        assert served in made["install"] and made["token"] in made["install"]


def test_nothing_runs_unless_the_hash_fits_and_any_address_will_do(demo_fleet, paste):
    token = JoinToken.decode(demo_fleet.token)
    served = hashlib.sha256(demo_fleet.http.get("/install/agent.whl").content).hexdigest()
    urls = (f"{demo_fleet.url}/absent", demo_fleet.url)
    good = paste(install_line(token, [Addresses((), urls, served)]) + " --help")
    assert good.returncode == 0 and "--uninstall" in good.stdout
    for node in (Addresses((), urls, "0" * 64), Addresses((), urls[:1], served)):
        bad = paste(install_line(token, [node]) + " --help")
        assert bad.returncode != 0 and "usage" not in bad.stdout


def test_the_line_installs_once_and_a_failed_upgrade_keeps_it(demo_fleet, paste, tmp_path):
    home = tmp_path / "my agent"
    line = demo_fleet.admin("POST", "tokens")["install"] + f" --prefix '{home}'"
    first = paste(line)
    if "from versions: none" in first.stderr:
        pytest.skip("no package index is within reach")
    assert first.returncode == 0, first.stderr
    release = (home / "current").resolve()
    assert "installed already" in paste(line).stdout

    foreign = tmp_path / "onnxruntime_gpu-1.20.0-cp38-cp38-linux_armv7l.whl"
    zipfile.ZipFile(foreign, "w").close()
    failed = paste(f"{line} --onnxruntime {foreign}")
    assert failed.returncode == 1 and "not a supported wheel" in failed.stderr
    assert list((home / "releases").iterdir()) == [release] == [(home / "current").resolve()]

    command = f"'{home}/current/bin/covey'"
    assert "Only the agent is installed" in paste(f"{command} serve").stderr
    listed = paste(f"{command} --help").stdout.partition("Commands:")[2]
    assert [row.split()[0] for row in listed.strip().splitlines()] == ["agent", "doctor"]
    checked = paste(f"{command} doctor --state {tmp_path}/s --join {demo_fleet.token} --json")
    assert json.loads(checked.stdout)["ok"]


@pytest.mark.parametrize(
    ("system", "named"),
    [
        (("Linux", "armv7l", 32, (3, 11), "glibc"), "32-bit"),
        (("Linux", "aarch64", 32, (3, 11), "glibc"), "32-bit"),
        (("Linux", "aarch64", 64, (3, 8), "glibc"), "Python 3.8"),
        (("Linux", "riscv64", 64, (3, 12), "glibc"), "riscv64"),
        (("Linux", "aarch64", 64, (3, 12), ""), "glibc"),
        (("Darwin", "arm64", 64, (3, 12), ""), "Darwin"),
    ],
)
def test_an_unfit_system_is_refused_by_name(system, named):
    from covey_agent.install.__main__ import unfit

    assert named in unfit(*system)
    assert not unfit("Linux", "aarch64", 64, (3, 10), "glibc")


def test_an_old_python_gets_as_far_as_the_refusal(tmp_path):
    found = sorted(Path.home().glob(".pyenv/versions/3.[6-9].*/bin/python"))
    found += Path("/usr/bin").glob("python3.[6-9]")
    (tmp_path / "w").write_bytes(agent_wheel.content())
    for python in found or pytest.skip("no Python older than 3.10 is installed"):
        command = [python, "-I", tmp_path / "w/covey_agent/install", "--prefix", tmp_path / "p"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1 and "needs 3.10 or later" in done.stderr
        assert not (tmp_path / "p").exists()


@given(st.text(st.characters(codec="utf-8"), max_size=20).filter(str.isprintable))
def test_a_setting_stays_text_and_leaves_other_lines_alone(name):
    """systemd reads double quotes as a shell does."""
    from covey_agent.install.service import with_settings

    old = "# mine\nCOVEY_THREADS=2\nCOVEY_NAME=old\nCOVEY_ADDRESS=gone\n"
    text = with_settings(old, {"COVEY_NAME": name, "COVEY_ADDRESS": None})
    script = f'{text}printf %s "$COVEY_THREADS$COVEY_ADDRESS$COVEY_NAME"'
    assert (
        subprocess.check_output(["/bin/sh", "-c", script.encode()], env={}).decode() == f"2{name}"
    )


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("which", ["agent", "gpu", "coordinator"])
def test_the_units_are_valid_and_hardened(tmp_path, which):
    from covey_agent.install.service import unit_text

    text = unit_text(gpu=which == "gpu")
    if which == "coordinator":
        text = (ROOT / "deploy" / "systemd" / "covey-coordinator.service").read_text()
    assert ("PrivateDevices=yes" in text) == (which != "gpu")
    unit = tmp_path / "covey-test.service"
    unit.write_text(text.replace("ExecStart=", "ExecStart=/bin/true "))
    for check in (["verify"], ["security", "--offline=true", "--threshold=25"]):
        done = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert done.returncode == 0 and unit.name not in done.stderr, done.stdout + done.stderr
