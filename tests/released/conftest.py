"""Pools that 139adfe makes."""

import subprocess

import numpy as np
import pytest

from harness.fleet import DEMO
from tests.parts import bounds_model
from tests.released.old import FIRST

TABLE = """
import pathlib, sys
from covey_core.manifest import Column, Interval, TableSpec
from covey_core.pool_editor import new_pool
folder = pathlib.Path(sys.argv[1])
spec = TableSpec((Column("area"), Column("side", ("north", "south"))))
with new_pool(folder / "table", Interval("price", 60.0, 0.9)) as pool:
    for path in sorted(folder.glob("*.onnx")):
        pool.add_member(path.stem, path.read_bytes(), spec)
"""
PICTURES = """
import pathlib, sys, covey
from covey_core.pool import Pool
from covey_core.pool_editor import new_pool
demo = Pool.open(pathlib.Path(covey.__file__).with_name("demo_data") / "pool")
with new_pool(pathlib.Path(sys.argv[1], "pictures"), demo.task) as pool:
    for member in demo.members[:4]:
        pool.add_member(member.name, demo.model_path(member).read_bytes(), member.input)
"""


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder with the pools `pictures` and `table`, and `upload.npz`, which neither has seen."""
    FIRST.require()
    folder, generator = tmp_path_factory.mktemp("released"), np.random.default_rng(0)
    for width in (4, 5, 7):
        (folder / f"w{width}.onnx").write_bytes(bounds_model(width))
    for script in (TABLE, PICTURES):
        subprocess.run([FIRST.python, "-I", "-c", script, folder], check=True)
    with np.load(DEMO / "held_out.npz") as arrays:
        for name, rows in (("scored", slice(200, 600)), ("upload", slice(600, 900))):
            np.savez(folder / name, images=arrays["images"][rows], labels=arrays["labels"][rows])
    areas = generator.uniform(50, 150, 300)
    rows = [f"{area},north,{2 * area + generator.normal(0, 3)}\n" for area in areas]
    (folder / "rows.csv").write_text("area,side,price\n" + "".join(rows))
    FIRST.covey("pool", "score", folder / "pictures", folder / "scored.npz")
    FIRST.covey("pool", "score", folder / "table", folder / "rows.csv")
    return folder
