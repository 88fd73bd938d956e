import json
import shutil

import pytest

from covey_core.errors import BrokenPool, Conflict
from covey_core.pool import Pool
from covey_core.pool.transactions import edit_pool, new_pool
from covey_tasks import task_of
from harness.fleet import DEMO


@pytest.fixture
def pool(tmp_path):
    return Pool.open(shutil.copytree(DEMO / "pool", tmp_path / "pool"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_pool_keeps_its_promises():
    pool = Pool.open(DEMO / "pool")
    pool.verify()
    scored = pool.both_splits()
    assert len(pool.members) == 8
    assert (scored.outputs.argmax(axis=2) == scored.labels).mean(axis=1).min() >= 0.88
    assert sum(map(len, files(DEMO).values())) <= 10_000_000


def test_a_changed_byte_is_found_and_its_member_named(pool):
    path = pool.model_path(pool.members[2])
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(BrokenPool, match=r"member m02, is damaged"):
        pool.verify()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format=4), "format version 4.*Upgrade"),
        (lambda m: m.update(members=[]), "damaged"),
        (lambda m: m["members"][0].update(sha256="../../secret"), "damaged.*sha256"),
        (lambda m: m["members"][0].update(training_features=["../x"]), "damaged.*by its hash"),
        (lambda m: m["members"][0].update(name="m01"), "distinct"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(pool, change, message):
    manifest = json.loads(pool.manifest_json)
    change(manifest)
    with pytest.raises(BrokenPool, match=message):
        Pool(pool.folder, json.dumps(manifest).encode())


def test_a_failed_edit_leaves_the_pool_as_it_was(pool):
    before, member = files(pool.folder), pool.members[0]
    model = pool.model_path(member).read_bytes() + b"\x32\x01x"  # another doc string
    with pytest.raises(KeyboardInterrupt), edit_pool(pool.folder, task_of) as editor:
        editor.add_member("new", model, member.input)
        raise KeyboardInterrupt
    assert files(pool.folder) == before


def test_one_editor_at_a_time_and_no_pool_over_another(pool):
    with (
        edit_pool(pool.folder, task_of),
        pytest.raises(Conflict, match="Another"),
        edit_pool(pool.folder, task_of),
    ):
        pass
    with pytest.raises(Conflict, match="already"), new_pool(pool.folder, task_of(pool.task)):
        pass
