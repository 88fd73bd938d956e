"""The agent's virtual environment. A new one is built and tried beside the one in use.

Only the wheel is covered by the pasted hash, so its dependencies are fetched, installed and run
by the agent's user. Root takes over the finished files, and never runs them.
"""

import hashlib
import re
import secrets
import shutil
import sys
import zipfile
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

from covey_agent.install.shell import attempt, run, say, tail
from covey_core.errors import BadInput, CoveyError
from covey_core.files import sha256_file, write_atomically

FROM_PYPI = "pypi"
_TRIAL = "import covey_agent.agent, covey_agent.providers as p; p.trial('cpu')"
# onnxruntime loads CUDA only when asked for it, so a wheel for another JetPack passes that trial.
_GPU_TRIAL = """
import sys, importlib.metadata as m, covey_agent.providers as p
for_gpu = p.candidates("auto") != [p.CPU] or any(m.distributions(name="onnxruntime_gpu"))
if for_gpu and p.trial("auto") == p.CPU:
    sys.exit("It runs only on the CPU.")
"""
_NUMPY_1 = "numpy==1.26.4"


def choose_runtime(home: Path, given: str | None) -> str:
    """The onnxruntime to install: a wheel's path or URL, or `FROM_PYPI`. By default, the last."""
    if given is None:
        note = home / "current" / "onnxruntime.txt"
        return note.read_text() if note.exists() else FROM_PYPI
    if given == FROM_PYPI or given.startswith(("https://", "http://")):
        return given
    if not (given.endswith(".whl") and zipfile.is_zipfile(given)):
        raise BadInput(f"--onnxruntime takes a wheel's file or URL, and {given} is neither.")
    return str(Path(given).absolute())


def install(home: Path, wheel: Path, runtime: str, user: str | None, cpu: bool = False) -> None:
    """Make `home/current` an environment of this wheel.

    `cpu` says that the owner has chosen the CPU, so a GPU build need not work on the GPU.
    """
    is_file = runtime.startswith("/")
    parts = (sha256_file(wheel), sha256_file(Path(runtime)) if is_file else runtime, sys.version)
    version = hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]
    current = home / "current"
    if current.resolve().name.startswith(version) and not _trial(current, user):
        say("This version is installed already.")
        return
    release = home / "releases" / f"{version}-{secrets.token_hex(2)}"
    release.mkdir(parents=True)
    try:
        if is_file:  # kept for upgrades
            runtime = str(shutil.copyfile(runtime, release / Path(runtime).name))
        (release / "onnxruntime.txt").write_text(runtime)
        _build(release, shutil.copyfile(wheel, release / _file_name(wheel)), runtime, user)
        if runtime != FROM_PYPI and not cpu:
            _try_gpu(release, user, has_other=not _trial(current, user))
        if user:
            run("hand the files to root", "chown", "-hR", "0:0", release)
        run("write the files to the disk", "sync", "-f", release)
    except BaseException:
        shutil.rmtree(release)
        raise
    write_atomically(home / "agent.whl", wheel.read_bytes())
    link = home / "next"
    link.unlink(missing_ok=True)
    link.symlink_to(release.relative_to(home))
    link.replace(current)


def remove_old(home: Path) -> None:
    for release in (home / "releases").iterdir():
        if release != (home / "current").resolve():
            shutil.rmtree(release)


def require_venv(may_install: bool) -> None:
    """Debian and Ubuntu ship Python without the part that puts pip into an environment."""
    if find_spec("ensurepip"):
        return
    package = f"python{sys.version_info[0]}.{sys.version_info[1]}-venv"
    if not (may_install and shutil.which("apt-get")):
        raise CoveyError(f"This Python cannot make a virtual environment. Install {package}.")
    say(f"Installing {package}.")
    attempt("apt-get", "update")
    run(f"install {package}", "apt-get", "-o", "DPkg::Lock::Timeout=120", "install", "-y", package)


def pins(own_runtime: bool = False, numpy_1: bool = False) -> str:
    """pip's constraints: one version of each dependency for each Python."""
    text = resources.files("covey_agent.install").joinpath("pins.txt").read_text()
    if own_runtime:
        text = re.sub(r"(?m)^onnxruntime==.*\n", "", text)
    return re.sub(r"numpy==\S+", _NUMPY_1, text) if numpy_1 else text


def _build(release: Path, wheel: Path, runtime: str, user: str | None) -> None:
    say("Installing the agent and its dependencies. This may take a few minutes.")
    own = runtime != FROM_PYPI
    (release / "pins.txt").write_text(pins(own))
    (release / "pins-numpy-1.txt").write_text(pins(own, numpy_1=True))
    if user:
        shutil.chown(release, user)
    run("make a virtual environment", sys.executable, "-I", "-m", "venv", release, user=user)
    pip = (release / "bin/python", "-m", "pip", "install", "--no-cache-dir", "--only-binary=:all:")
    wanted = [str(wheel), runtime] if own else [f"{wheel}[agent]"]

    def problem_with(constraints: str) -> str:
        done = attempt(*pip, "--constraint", release / constraints, *wanted, user=user)
        if done.returncode:
            return f"Could not install the agent's dependencies:\n{tail(done.stdout)}"
        failure = _trial(release, user)
        return failure and f"onnxruntime does not run on this device:\n{failure}"

    problem = problem_with("pins.txt")
    if problem and own:
        # JetPack 6's wheels are built against numpy 1, whether or not their metadata says so.
        say("This onnxruntime does not work beside numpy 2. Trying numpy 1.")
        problem = problem_with("pins-numpy-1.txt") and problem
    if problem:
        raise CoveyError(problem)


def _try_gpu(release: Path, user: str | None, has_other: bool) -> None:
    """A first install goes on without the GPU, since an image is built where there is none."""
    problem = _trial(release, user, _GPU_TRIAL)
    if problem and has_other:
        raise CoveyError(
            f"This onnxruntime does not work on the GPU, so the installed agent stays:\n{problem}\n"
            "Give the wheel for this JetPack, or --onnxruntime pypi to use the CPU."
        )
    if problem:
        say(f"Warning: This onnxruntime does not work on a GPU here:\n{problem}")


def _trial(release: Path, user: str | None, script: str = _TRIAL) -> str:
    """What goes wrong when this environment runs a model, or nothing."""
    try:
        done = attempt(release / "bin/python", "-c", script, user=user)
    except OSError as error:
        return str(error)
    return (tail(done.stdout) or f"It ended with {done.returncode}.") if done.returncode else ""


def _file_name(wheel: Path) -> str:
    """pip reads the name and version from a wheel's file name, which the download has lost."""
    with zipfile.ZipFile(wheel) as archive:
        info = next(name for name in archive.namelist() if ".dist-info/" in name)
    return info.partition(".dist-info/")[0] + "-py3-none-any.whl"
