import numpy as np
import pytest

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_tasks import Interval
from harness.fleet import DEMO, Fleet
from tests.parts import API_KEY, MARKUP, bounds_model


@pytest.fixture(scope="session")
def keyed_fleet(tmp_path_factory):
    """Needs an API key, takes small requests only, and may be changed by the tests that use it."""
    options = ("--k", 2, "--api-key", API_KEY, "--max-batch", 4, "--max-body-mb", 1)
    logs = ("--log-format", "json", "--access-log")
    with Fleet(tmp_path_factory.mktemp("keyed"), DEMO / "pool", *options, *logs) as fleet:
        fleet.agent(MARKUP)
        fleet.add(2)
        yield fleet


@pytest.fixture(scope="session")
def interval_fleet(tmp_path_factory):
    """A price is about twice the area."""
    folder, generator = tmp_path_factory.mktemp("interval"), np.random.default_rng(0)
    spec = TableSpec((Column("area"), Column(MARKUP, ("north", "south"))))
    rows = np.stack([generator.uniform(50, 150, 300), generator.integers(2, size=300)], axis=1)
    prices = 2 * rows[:, 0] + generator.normal(0, 3, 300)
    with new_pool(folder / "pool", Interval("price", 60.0, 0.9)) as pool:
        for width in (4, 5, 7):
            pool.add_member(f"w{width}", bounds_model(width), spec)
        pool.set_samples(Samples(rows.astype(np.float32), prices, np.arange(300) < 100))
    with Fleet(folder, folder / "pool", "--k", 1) as fleet:
        fleet.add(1)
        yield fleet
