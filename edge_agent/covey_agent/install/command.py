"""The installer's options, and the order of its steps. Later it is run as `sudo covey-agent`."""

import argparse
import fcntl
import os
import shutil
import sys
from pathlib import Path

from covey_agent import hardware
from covey_agent.install import release, service
from covey_agent.install.shell import attempt, say, tail
from covey_core.errors import BadInput, CoveyError
from covey_core.names import check_name

# Reads what was given with the agent's own code, so that a typing slip stops no working agent.
_READ = """
import os, sys
from covey_core.errors import CoveyError
from covey_core.link.join_token import JoinToken, with_port
try:
    [with_port(address, 1) for address in sys.argv[1:]]
    print(os.environ["TOKEN"] and JoinToken.decode(os.environ["TOKEN"]).id)
except CoveyError as error:
    sys.exit(str(error))
"""


def main(wheel: Path) -> None:
    given = _parser().parse_args()
    os.umask(0o022)
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    try:
        if not wheel.is_file():
            raise BadInput("Run the installer with the line that `covey token` prints.")
        if given.prefix:
            _install_only(wheel, given)
        elif os.geteuid() != 0:
            raise BadInput("This needs root: use sudo, or --prefix DIR to install no service.")
        elif given.doctor:
            sys.exit(_doctor())
        elif given.uninstall:
            service.uninstall()
            say("The agent is gone. On the coordinator, `covey device remove NAME` forgets it.")
        else:
            _install_service(wheel, given)
    except (CoveyError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. It is safe to run this again.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "covey-agent",
        description="Install, upgrade or change covey's agent. A token comes on standard input.",
    )
    add = parser.add_argument
    add("--name", help="the device's name in the fleet (default: the host name)")
    add("--address", action="append", metavar="HOST[:PORT]", help="the coordinator's new address")
    add("--provider", choices=["auto", "tensorrt", "cuda", "cpu"])
    add("--onnxruntime", metavar="WHEEL", help="a GPU build's file or URL; `pypi` goes back")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--doctor", action="store_true", help="check this device and its route")
    add("--uninstall", action="store_true", help="remove the agent, its user and its identity")
    add("--prefix", type=Path, metavar="DIR", help="only install into DIR: no user, no service")
    return parser


def _install_only(wheel: Path, given: argparse.Namespace) -> None:
    if given.name or given.address or given.provider:
        raise BadInput("With --prefix, give --name, --address and --provider to `covey agent`.")
    home = given.prefix.resolve()
    runtime = release.choose_runtime(home, given.onnxruntime)
    release.require_venv(may_install=False)
    release.install(home, wheel, runtime, None)
    release.remove_old(home)
    say(f"Start the agent with: {home}/current/bin/covey agent --join TOKEN")


def _install_service(wheel: Path, given: argparse.Namespace) -> None:
    token = "" if sys.stdin.isatty() else "".join(sys.stdin.read(1 << 16).split())
    runtime = release.choose_runtime(service.HOME, given.onnxruntime)
    gpu = runtime != release.FROM_PYPI
    _refuse_early(given, token, gpu)
    release.require_venv(may_install=True)
    service.HOME.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(service.HOME, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise CoveyError("Another installer is running here. Wait for it to end.") from error
    service.add_user(gpu)
    cpu = (given.provider or service.settings().get("COVEY_PROVIDER", "")).lower() == "cpu"
    release.install(service.HOME, wheel, runtime, service.USER, cpu)

    python, addresses = service.HOME / "current/bin/python", given.address or []
    read = attempt(python, "-c", _READ, *addresses, user=service.USER, variables={"TOKEN": token})
    if read.returncode:
        raise BadInput(read.stdout.strip())
    named = {"COVEY_NAME": given.name, "COVEY_PROVIDER": given.provider}
    changes = {name: value for name, value in named.items() if value}
    if addresses or token:  # a new token brings its own addresses
        changes["COVEY_ADDRESS"] = " ".join(addresses) or None
    if given.onnxruntime == release.FROM_PYPI:
        changes.setdefault("COVEY_PROVIDER", None)
    service.configure(changes, token, gpu)
    joined = service.is_booted() and service.restart(read.stdout.strip() or None)
    release.remove_old(service.HOME)
    if not service.is_booted():
        say("systemd is not running here. The agent will start and join at the next boot.")
    elif not joined:
        _doctor(token)
        raise CoveyError(
            f"The agent has not joined yet, and keeps trying. Its log:\n{tail(service.log())}"
        )
    elif _doctor():
        raise CoveyError("The agent is installed, but a check above failed.")
    else:
        say("The agent has joined, and starts at every boot. See `sudo covey-agent --help`.")


def _refuse_early(given: argparse.Namespace, token: str, gpu: bool) -> None:
    if not shutil.which("systemctl"):
        raise BadInput("This system has no systemd. Use --prefix DIR, or the container image.")
    if Path(sys.executable).resolve().parts[1] in ("home", "root"):
        raise BadInput(
            f"{sys.executable} lies in a home folder, which the agent's service cannot read. "
            "Put /usr/bin/python3 in the line in place of python3."
        )
    if not (token or service.has_identity()):
        raise BadInput("No join token came. Paste the whole line that `covey token` prints.")
    if given.name is not None:
        check_name(given.name, "device")
    if given.provider in ("tensorrt", "cuda") and not gpu:
        raise BadInput(f"--provider {given.provider} needs a GPU build: add --onnxruntime WHEEL.")
    if hardware.is_jetson() and not gpu and given.provider != "cpu":
        say("This Jetson will use only its CPU. For its GPU, add --onnxruntime WHEEL.")


def _doctor(token: str = "") -> int:
    covey = service.HOME / "current/bin/covey"
    if not covey.exists():
        raise BadInput("The agent is not installed. Paste the line that `covey token` prints.")
    variables = {**service.settings(), "COVEY_JOIN": token}
    done = attempt(
        covey, "doctor", "--state", service.STATE, user=service.USER, variables=variables
    )
    say(done.stdout.rstrip())
    return done.returncode
