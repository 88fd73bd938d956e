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
