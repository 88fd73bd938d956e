"""The agent's code as a wheel, built by hatchling from the packages beside this coordinator.

The same source and libraries give the same bytes. The wheel also holds the installer, so one hash
covers all that runs as root. `python -m covey_server.devices.agent_wheel FILE` writes it.
"""

import hashlib
import re
import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.wheel import WheelBuilder

from covey_core import __version__

_PICTURE = ("__init__", "avif_frames", "decoding", "fitting", "jpeg_ends", "packing", "plain_jpeg")
_CONTENTS = {
    "covey_core": (
        *("__init__.py", "arrays.py", "errors.py", "files.py", "locks.py", "logs.py"),
        *("machine.py", "names.py", "runner.py", "stop_signals.py", "stored.py", "waiting.py"),
        "link/*.py",
        *("datasets/__init__.py", "datasets/labelled.py"),
        *(f"inputs/picture/{name}.py" for name in _PICTURE),
        *("inputs/__init__.py", "inputs/base.py", "inputs/specs.py"),
    ),
    "covey_agent": ("**/*.py", "install/*.service", "install/*.txt"),
    "covey": (
        *("__init__.py", "__main__.py", "main.py", "options.py"),
        *("commands/__init__.py", "commands/agent.py", "commands/doctor.py"),
    ),
}
_AGENT_EXTRA = re.compile(r"""\s*;\s*extra\s*==\s*['"]agent['"]$""")


@cache
def content() -> bytes:
    """Built once, so that an upgrade on disk does not change what a running coordinator serves."""
    installed = metadata.distribution("covey")
    target = {"packages": list(_CONTENTS), "ignore-vcs": True}
    config = {
        "project": _project(installed),
        "tool": {"hatch": {"build": {"targets": {"wheel": target}}}},
    }
    with TemporaryDirectory() as folder:
        _copy_sources(Path(folder))
        Path(folder, "LICENSE").write_bytes(
            (installed.read_text("licenses/LICENSE") or "").encode()
        )
        builder = WheelBuilder(folder, config=config)
        (wheel,) = builder.build(directory=f"{folder}/dist", versions=["standard"])
        return Path(wheel).read_bytes()


def sha256() -> str:
    return hashlib.sha256(content()).hexdigest()


def _copy_sources(root: Path) -> None:
    for package, patterns in _CONTENTS.items():
        spec = util.find_spec(package)
        assert spec is not None and spec.origin is not None
        folder = Path(spec.origin).parent
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            copy = root / package / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))  # a checkout on Windows


def _project(installed: metadata.Distribution) -> dict[str, Any]:
    """onnxruntime alone stays behind the extra `agent`, since a Jetson brings its own."""
    plain = (_AGENT_EXTRA.sub("", requirement) for requirement in installed.requires or [])
    needs = [need for need in plain if "extra" not in need.partition(";")[2]]
    runtime = [need for need in needs if need.startswith("onnxruntime")]
    return {
        "name": "covey",
        "version": f"{__version__}+agent",
        "description": "The edge agent of covey",
        "requires-python": installed.metadata["Requires-Python"],
        "dependencies": [need for need in needs if need not in runtime],
        "optional-dependencies": {"agent": runtime},
        "scripts": {"covey": "covey.main:main"},
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(content())
