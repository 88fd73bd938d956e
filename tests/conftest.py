import os
import re
import signal

import pytest
from hypothesis import HealthCheck, settings

from harness.fleet import DEMO, SHARED, Fleet

pytest_plugins = ["tests.fixtures"]

# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "covey", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("covey")


def _unskipped(report):
    """CI installs every program, so there a test may lack only shared data or the model hub."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not re.search(r"\b(shared|hub)\b", reason):
            report.outcome = "failed"
            report.longrepr = f"CI may not skip this. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


@pytest.fixture(scope="session")
def demo_fleet(tmp_path_factory):
    """The demo's pool at k = 3 on three devices, shared by tests that leave it as it is."""
    with Fleet(tmp_path_factory.mktemp("fleet"), DEMO / "pool", "--k", 3) as fleet:
        fleet.add(3)
        yield fleet


@pytest.fixture
def shared_data():
    if not SHARED.is_dir():
        pytest.skip("the shared data folder is not beside this checkout")
    return SHARED
