"""Running the last release beside today's code."""

import subprocess

import pytest

from harness.fleet import ADMIN_TOKEN, ROOT, environment

PYTHON = ROOT / ".venv-released" / "bin" / "python"
OLD = ("sh", "-c", 'shift; exec "$0" -I "$@"', str(PYTHON))
"""As a fleet's `prefix`, it puts that release's Python in place of ours."""


def old_covey(*arguments, check=True):
    done = subprocess.run(
        [PYTHON, "-I", "-m", "covey", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        env=environment(COVEY_ADMIN_TOKEN=ADMIN_TOKEN),
    )
    assert "Traceback" not in done.stderr and not (check and done.returncode), done.stderr
    return done


def assert_holds(new, old, where="it"):
    """All that the old value says, the new one says too. It may say more."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert new == (pytest.approx(old, abs=1e-5) if isinstance(old, float) else old), where
