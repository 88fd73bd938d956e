"""The agent's code as a wheel, built from the packages installed beside this coordinator.

The same source gives the same bytes on any machine: entries are sorted, undated and not
compressed. The wheel also holds the installer, so one hash covers all that runs as root.
`python -m covey_server.devices.agent_wheel FILE` writes it, and needs only the standard library.
"""

import base64
import hashlib
import io
import re
import sys
import zipfile
from functools import cache
from importlib import metadata, util
from pathlib import Path

from covey_core import __version__

_CONTENTS = {
    "covey_core": ("**/*.py",),
    "covey_agent": ("**/*.py", "**/*.service"),
    "covey": (
        *("__init__.py", "__main__.py", "main.py", "options.py"),
        *("commands/__init__.py", "commands/agent.py", "commands/doctor.py"),
    ),
}
_VERSION = f"{__version__}+agent"
_INFO = f"covey-{_VERSION}.dist-info"
_AGENT_EXTRA = re.compile(r"""\s*;\s*extra\s*==\s*['"]agent['"]$""")


@cache
def content() -> bytes:
    """Built once, so that an upgrade on disk does not change what a running coordinator serves."""
    files = _sources() | _description()
    record = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{_INFO}/RECORD"] = _lines(*record, f"{_INFO}/RECORD,,")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data)
    return buffer.getvalue()


def sha256() -> str:
    return hashlib.sha256(content()).hexdigest()


def _sources() -> dict[str, bytes]:
    files = {}
    for package, patterns in _CONTENTS.items():
        spec = util.find_spec(package)
        assert spec is not None and spec.origin is not None
        folder = Path(spec.origin).parent
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            name = f"{package}/{path.relative_to(folder).as_posix()}"
            files[name] = path.read_bytes().replace(b"\r\n", b"\n")  # a checkout on Windows
    return dict(sorted(files.items()))


def _description() -> dict[str, bytes]:
    """onnxruntime alone stays behind the extra `agent`, since a Jetson brings its own."""
    installed = metadata.distribution("covey")
    needs = []
    for requirement in sorted(installed.requires or []):
        plain = _AGENT_EXTRA.sub("", requirement)
        if "extra" not in plain.partition(";")[2]:
            needs.append(plain + ("; extra == 'agent'" if plain.startswith("onnxruntime") else ""))
    licence = installed.read_text("licenses/LICENSE") or ""
    return {
        f"{_INFO}/LICENSE": licence.encode(),
        f"{_INFO}/METADATA": _lines(
            *("Metadata-Version: 2.1", "Name: covey", f"Version: {_VERSION}"),
            "Summary: The edge agent of covey",
            f"Requires-Python: {installed.metadata['Requires-Python']}",
            "Provides-Extra: agent",
            *(f"Requires-Dist: {need}" for need in needs),
        ),
        f"{_INFO}/WHEEL": _lines(
            "Wheel-Version: 1.0", "Generator: covey", "Root-Is-Purelib: true", "Tag: py3-none-any"
        ),
        f"{_INFO}/entry_points.txt": _lines("[console_scripts]", "covey = covey.main:main"),
    }


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(content())
