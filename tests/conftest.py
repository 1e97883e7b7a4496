"""What all the tests share: the option `--quick`, and a cache of their own."""

import pytest
from hypothesis import settings

from sim.scheduler.fastpath.choosing import FUSING


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out the tests marked slow, and run a fifth of each property test's examples",
    )


def pytest_configure(config):
    FUSING.uses_left = 0  # The tests take the same paths whether or not the kernels are cached.
    if config.getoption("quick"):
        settings.register_profile("quick", max_examples=20)
        settings.load_profile("quick")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def cache_of_runs(tmp_path_factory):
    """No test reads or writes the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCHEDSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
