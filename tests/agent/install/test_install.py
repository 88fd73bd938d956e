"""The agent's wheel, the line that installs it, and the installer short of its service."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

import covey_agent
import covey_core
from covey_core.link.join_token import JoinToken
from covey_server.devices import agent_wheel
from covey_server.devices.tokens import install_line
from covey_server.storage.records import Addresses
from harness.fleet import DEMO, ROOT, Fleet, environment
from harness.programs import free_port
from harness.traffic import held_out

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="agents run on Linux")

UNPINNED = {"covey", "pip", "setuptools"}  # the wheel itself, and what venv brings


@pytest.fixture
def paste(tmp_path):
    """Run a line in `sh`, on a PATH without sudo."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("mktemp", "wget", "sha256sum", "sync"):
        (tools / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    variables = environment(PATH=str(tools), TMPDIR=str(tmp_path))
    return lambda line, **more: subprocess.run(
        ["/bin/sh", "-c", line], env=variables | more, capture_output=True, text=True
    )


def needs():
    archive = zipfile.ZipFile(io.BytesIO(agent_wheel.content()))
    (info,) = (path for path in zipfile.Path(archive).iterdir() if path.name.endswith("-info"))
    return [Requirement(text) for text in metadata.PathDistribution(info).requires]


def pinned(text, python):
    listed = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    system = {"python_full_version": f"{python}.0", "sys_platform": "linux"}
    chosen = [pin for pin in listed if not pin.marker or pin.marker.evaluate(system)]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in chosen}
    assert len(versions) == len(chosen)
    return versions


PACKING = "covey_core.inputs.picture.packing"  # imported once a member needs it


def test_the_wheel_needs_little_and_leaves_onnxruntime_to_an_extra():
    assert len(agent_wheel.content()) < 200_000
    assert "grpcio" in [need.name for need in needs()] and len(needs()) < 10
    assert [need.name for need in needs() if need.marker] == ["onnxruntime"]


def test_the_wheel_holds_what_the_agent_imports_and_no_more(tmp_path):
    (tmp_path / "w").write_bytes(agent_wheel.content())
    names = zipfile.ZipFile(tmp_path / "w").namelist()
    files = {name for name in names if name.endswith(".py") and "__main__" not in name}
    own = [name[:-3].replace("/", ".") for name in files if not name.startswith("covey_core")]
    lazy = ["covey_core.logs", "covey_core.machine", "covey_core.stop_signals", PACKING]
    script = f"""
import importlib, sys
sys.path.insert(0, {str(tmp_path / "w")!r})
for name in {own + lazy}:
    importlib.import_module(name)
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("covey")))
"""
    loaded = subprocess.check_output([sys.executable, "-I", "-c", script], text=True).split()
    assert {path.removeprefix(f"{tmp_path}/w/") for path in loaded} == files


def test_the_agent_serves_from_the_wheel_alone(tmp_path):
    (tmp_path / "w").write_bytes(agent_wheel.content())
    with Fleet(tmp_path, DEMO / "pool", "--k", 1) as fleet:
        command = ["agent", "--state", tmp_path / "d0", "--join", fleet.token]
        fleet.spawn("d0", command, module="covey", PYTHONPATH=str(tmp_path / "w"))
        fleet.settle()
        assert fleet.predict(held_out()[1][0])["voters"] == fleet.members()
        assert (
            "Only the agent"
            in fleet.covey("status", check=False, PYTHONPATH=str(tmp_path / "w")).stderr
        )


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_each_python_has_one_allowed_version_of_each_dependency(python):
    from covey_agent.install.release import pins

    versions = pinned(pins(), python)
    assert all(versions[need.name] in need.specifier for need in needs())
    for_jetpack = pinned(pins(own_runtime=True, numpy_1=True), python)
    del versions["onnxruntime"]
    assert for_jetpack == versions | {"numpy": "1.26.4"}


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
    dead = f"http://127.0.0.1:{free_port()}"
    good = paste(install_line(token, [Addresses((), urls, served)]) + " --help", http_proxy=dead)
    assert good.returncode == 0 and "--uninstall" in good.stdout
    for node in (Addresses((), urls, "0" * 64), Addresses((), urls[:1], served)):
        bad = paste(install_line(token, [node]) + " --help")
        assert bad.returncode != 0 and "usage" not in bad.stdout


def as_gpu_wheel(site, folder):
    """The CPU build, made to list CUDA: it then falls back as a wheel for another cuDNN does."""
    (found,) = metadata.distributions(name="onnxruntime", path=[str(site)])
    path = folder / f"onnxruntime-{found.version}-py3-none-any.whl"
    listing = (
        b"\nget_available_providers = lambda: ['CUDAExecutionProvider', 'CPUExecutionProvider']"
    )
    with zipfile.ZipFile(path, "w") as archive:
        for file in found.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                added = listing if str(file) == "onnxruntime/__init__.py" else b""
                archive.writestr(str(file), file.read_binary() + added)
    return path


def test_the_line_installs_once_and_a_failed_upgrade_keeps_it(demo_fleet, paste, tmp_path):
    home = tmp_path / "my agent"
    line = demo_fleet.admin("POST", "tokens")["install"] + f" --prefix '{home}'"
    first = paste(line)
    if "from versions: none" in first.stderr:
        pytest.skip("no package index is within reach")
    assert first.returncode == 0, first.stderr
    release = (home / "current").resolve()
    assert "installed already" in paste(line).stdout
    (site,) = release.glob("lib/*/site-packages")
    present = {
        d.name.replace("_", "-"): d.version for d in metadata.distributions(path=[str(site)])
    }
    wanted = pinned((release / "pins.txt").read_text(), "{}.{}".format(*sys.version_info))
    assert {name for name in present if present[name] != wanted.get(name)} <= UNPINNED

    kept = paste(f"{line} --onnxruntime {as_gpu_wheel(site, tmp_path)}")
    assert kept.returncode == 1 and "does not work on the GPU" in kept.stderr, kept.stderr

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
