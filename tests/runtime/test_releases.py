"""Which release of Kubernetes a run follows, and what a comparison of releases says."""

import pytest

import sim
from tests.manifests import deployment, node

ONE_PROCESS = {"workers": 1, "cache": False}


def of_version(version, name="a", **fields):
    made = node(name, **fields)
    made["status"]["nodeInfo"] = {"kubeletVersion": version}
    return made


@pytest.mark.parametrize(
    ("versions", "release", "is_warned"),
    [
        (["v1.35.2-eks-f69f56f", "v1.36.0+k3s1"], "1.36", False),
        (["fake"], "1.34", False),
        (["v1.31.4"], "1.34", True),
        (["v1.40.0"], "1.37", True),
    ],
)
def test_the_release_is_that_of_the_newest_node_or_the_nearest(versions, release, is_warned):
    nodes = [of_version(each, f"n{number}") for number, each in enumerate(versions)]
    summary = sim.run(*nodes, deployment("web")).summary()
    assert summary["kubernetes"] == release
    assert any("is simulated as" in text for text in summary["warnings"]) == is_warned


def test_the_setting_goes_before_the_nodes():
    result = sim.run(of_version("v1.36.1"), deployment("web"), settings={"kubernetes": "1.35"})
    assert result.summary()["kubernetes"] == "1.35" and "Kubernetes 1.35" in repr(result)
    with pytest.raises(sim.InputError, match=r"the choices are 1\.34"):
        sim.run(node("a"), settings={"kubernetes": "1.29"})


SMALL_PODS = [
    {"pools": {"p": {"nodes": 8, "allocatable": {"cpu": 1000}}}},
    {"workloads": {"tiny": {"arrivals": {"burst": 8}, "runTime": "1h", "requests": {"cpu": "1m"}}}},
]


def nodes_used(run):
    return run.pods["node"].nunique()


def compared(*releases):
    grid = {"settings.kubernetes": releases}
    return sim.compare(*SMALL_PODS, grid=grid, metrics=nodes_used, seeds=4, **ONE_PROCESS)


def test_small_pods_gather_from_1_35_and_that_variant_has_no_interval():
    comparison = compared(1.34, 1.36)
    old, new = comparison.means.to_dict("records")
    assert old["mean"] > 3 and old["high"] > old["low"]
    assert new["mean"] == 1 and comparison.means["low"].isna().tolist() == [False, True]
    assert "which do not move" in comparison.summary()["seeds_vary"]


def test_where_seeds_vary_nothing_the_answer_says_so(tmp_path):
    comparison = compared("1.35", "1.36")
    assert comparison.differences[["low", "high"]].isna().all(axis=None)
    assert "Seeds vary nothing" in repr(comparison) and "95%" not in repr(comparison)
    comparison.save(tmp_path / "out")
    assert sim.load(tmp_path / "out").summary() == comparison.summary()
    plan = sim.plan(*SMALL_PODS, settings={"kubernetes": "1.36"}, **ONE_PROCESS)
    assert plan.summary()["seeds_vary"] == "nothing"
