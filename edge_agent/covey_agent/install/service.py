"""The agent's user, settings and systemd unit."""

import grp
import json
import pwd
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from covey_agent.install.shell import attempt, run
from covey_core.files import write_atomically

USER = UNIT = "covey-agent"
HOME = Path("/opt/covey-agent")
STATE = Path("/var/lib/covey-agent")
SETTINGS = Path("/etc/covey-agent/agent.env")
_JOIN = SETTINGS.with_name("join.env")
_UNIT_FILE = Path("/etc/systemd/system/covey-agent.service")
_COMMAND = Path("/usr/local/sbin/covey-agent")
_GPU_GROUPS = ("video", "render")
_JOIN_SECONDS = 30


def has_user() -> bool:
    return any(account.pw_name == USER for account in pwd.getpwall())


def add_user(gpu: bool) -> None:
    if not has_user():
        options = ("--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin")
        run(f"add the user {USER}", "useradd", *options, "--home-dir", STATE, USER)
    groups = [g.gr_name for g in grp.getgrall() if gpu and g.gr_name in _GPU_GROUPS]
    if groups:
        run("give the agent the GPU", "usermod", "--append", "--groups", ",".join(groups), USER)


def unit_text(gpu: bool) -> str:
    text = resources.files("covey_agent.install").joinpath(_UNIT_FILE.name).read_text()
    return re.sub(r"(?m)^(PrivateDevices|ProtectClock)=yes$", r"\1=no", text) if gpu else text


def with_settings(text: str, changes: Mapping[str, str | None]) -> str:
    """A settings file with some variables set, or removed by None, and other lines untouched."""
    lines = [line for line in text.splitlines() if line.partition("=")[0].strip() not in changes]
    for name, value in changes.items():
        if value is not None:
            escaped = re.sub(r'(["\\`$])', r"\\\1", value)
            lines.append(f'{name}="{escaped}"')
    return "".join(f"{line}\n" for line in lines)


def settings() -> dict[str, str]:
    text = SETTINGS.read_text("utf-8") if SETTINGS.exists() else ""
    found = re.findall(r"(?m)^\s*(\w+)\s*=\s*([\"']?)(.*?)\2\s*$", text)
    return {name: value for name, _, value in found}


def configure(changes: Mapping[str, str | None], token: str | None, gpu: bool) -> None:
    old = "# Any option of `covey agent`, such as COVEY_THREADS=2. Restart the unit afterwards.\n"
    old = SETTINGS.read_text("utf-8") if SETTINGS.exists() else old
    _write(SETTINGS, with_settings(old, changes))
    if token:
        _write(_JOIN, with_settings("", {"COVEY_JOIN": token}), 0o600)
    _write(_UNIT_FILE, unit_text(gpu))
    installer = shlex.join([sys.executable, "-I", f"{HOME}/agent.whl/covey_agent/install"])
    _write(_COMMAND, f'#!/bin/sh\nexec {installer} "$@" </dev/null\n', 0o755)
    run("enable the unit", "systemctl", "enable", UNIT)


def is_booted() -> bool:
    """False while an image is being prepared in a chroot."""
    return Path("/run/systemd/system").is_dir()


def restart(token_id: str | None) -> bool:
    """Returns whether the device has joined, with this token if one is named."""
    run("reload systemd", "systemctl", "daemon-reload")
    run("start the agent", "systemctl", "restart", UNIT)
    deadline = time.monotonic() + _JOIN_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            identity = json.loads((STATE / "agent.json").read_text("utf-8"))
            if identity["joined"] and token_id in (None, identity["token_id"]):
                _JOIN.unlink(missing_ok=True)
                return True
        if attempt("systemctl", "is-active", UNIT).returncode:
            break
        time.sleep(0.5)
    return False


def has_identity() -> bool:
    return (STATE / "agent.json").exists() or _JOIN.exists()


def log() -> str:
    return attempt("journalctl", "--unit", UNIT, "--lines", "5", "--output", "cat").stdout


def uninstall() -> None:
    attempt("systemctl", "stop", UNIT)
    attempt("systemctl", "disable", UNIT)
    for file in (_UNIT_FILE, _COMMAND):
        file.unlink(missing_ok=True)
    attempt("systemctl", "daemon-reload")
    if has_user():
        run(f"remove the user {USER}", "userdel", USER)
    for folder in (STATE, SETTINGS.parent, HOME):
        if folder.exists():
            shutil.rmtree(folder)


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(), mode)
