import pytest


@pytest.fixture(scope="session", autouse=True)
def cache_of_runs(tmp_path_factory):
    """No test reads or writes the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCHEDSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
