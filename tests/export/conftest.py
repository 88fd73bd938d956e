import pytest


@pytest.fixture(autouse=True)
def covey_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("COVEY_DATA_DIR", str(folder))
    return folder
