"""What `load` scales, and what it says of the rest."""

import pytest

import sim
from tests.controllers.support import warnings_of
from tests.manifests import node

NODE = node("only", cpu=64)


@pytest.mark.parametrize(
    ("arrivals", "load", "sizes", "warning"),
    [
        ({"burst": 2, "every": 60, "end": 300}, 1.2, [2, 3, 2, 3, 2], ""),
        ({"burst": 2, "every": 60, "end": 300}, 1.3, [3, 2, 3, 2, 3], ""),
        ({"burst": 2, "every": 60, "count": 10}, 1.2, [2, 3, 2, 3, 2], ""),
        ({"burst": 1, "every": 60, "end": 600}, 0.2, [1, 1], ""),
        ({"burst": 2}, 1.2, [2], "2 jobs become 2"),
        ({"burst": 2}, 0.1, [1], "2 jobs become 1"),
        ({"every": 60, "count": 2}, 1.3, [1, 1, 1], "2 jobs become 3"),
    ],
)
def test_bursts_keep_their_mean_or_get_a_warning(arrivals, load, sizes, warning):
    result = sim.run(NODE, {"workloads": {"j": {"arrivals": arrivals, "runTime": 1}}}, load=load)
    assert result.pods.groupby("submitted_seconds").size().tolist() == sizes
    assert warnings_of(result).partition(f"at load {load} ")[2] == warning
