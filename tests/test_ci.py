import os
import subprocess
import sys

import pytest

from harness.fleet import ROOT

SAMPLES = """
import pytest
def test_program(): pytest.skip("mosquitto is not installed")
def test_data(): pytest.skip("the shared data folder is not beside this checkout")
"""


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", "1 failed, 1 skipped, 1 error"), ("", "3 skipped")]
)
def test_only_in_ci_does_a_missing_program_fail(tmp_path, ci, outcome):
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    (tmp_path / "test_library.py").write_text("import pytest; pytest.importorskip('no_such')")
    options = ["-q", "-p", "tests.conftest", "--continue-on-collection-errors"]
    variables = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert outcome in done.stdout, done.stdout + done.stderr
