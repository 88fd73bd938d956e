import pytest

from harness.fleet import Fleet
from tests.server.feedback.using import clear, train


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_DATA_DIR", str(folder / "cache"))
        return train(folder)


@pytest.fixture(scope="module")
def keeping(heads, tmp_path_factory):
    """Its coordinator, and whatever that starts, ends if it imports torch."""
    folder = tmp_path_factory.mktemp("keeping")
    (folder / "poison").mkdir()
    (folder / "poison" / "torch.py").write_text("raise SystemExit('torch was imported')")
    options = ("--k", 2, "--history", "--history-mb", 1)
    with Fleet(folder, heads, *options, prefix=("env", f"PYTHONPATH={folder / 'poison'}")) as fleet:
        fleet.add(2)
        yield fleet


@pytest.fixture
def fleet(keeping):
    return clear(keeping)
