"""HyperNodes, and the groups that ask to stay in one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import INSTANT, node, placed, pod, priority_class, started
from tests.properties import examples
from tests.tiers.volcano.builders import SAFE, configuration, gang, hypernode, volcano_job

AWARE = configuration(tiers=[SAFE[0], [*SAFE[1], "network-topology-aware"]])
NODES = [node(f"n{i}", labels={"rack": "ab"[i > 2]}) for i in (1, 2, 3, 4)]
SPINE = hypernode("s3", 2, ["s1", "s2"], "HyperNode")
RACKS = [hypernode("s1", 1, ["n1", "n2"], tierName="rack"), hypernode("s2", 1, ["n3", "n4"]), SPINE]
IN_RACK = {"mode": "hard", "highestTierAllowed": 1}


def pods(count, cpu=4, name="g"):
    return [pod(f"{name}-w-{i}", cpu, labels={"part": str(i // 2)}) for i in range(count)]


def run(*objects, base=(AWARE, *RACKS)):
    return started(*NODES, *base, *objects, seconds=5, settings=INSTANT)


def nodes_of(simulation, name="g"):
    return sorted(n for key, n in placed(simulation).items() if n and key.startswith(f"{name}-"))


@pytest.mark.parametrize(
    ("topology", "count"),
    [
        (IN_RACK, 0),
        ({"highestTierName": "rack"}, 0),
        ({"highestTierAllowed": 2}, 3),
        (IN_RACK | {"mode": "soft"}, 3),
    ],
)
def test_a_gang_that_is_larger_than_a_rack(topology, count):
    assert len(nodes_of(run(*gang("g", pods(3), networkTopology=topology)))) == count
    assert len(nodes_of(run(volcano_job("g", 3, 4, networkTopology=topology)))) == count


def test_the_lowest_tier_is_tried_first():
    group = gang("g", pods(2), networkTopology={"highestTierAllowed": 2})
    assert nodes_of(run(pod("busy", 4, nodeName="n1"), *group)) == ["n3", "n4"]


@pytest.mark.parametrize(("busy", "rack"), [("n1", {"n1", "n2"}), ("n4", {"n3", "n4"})])
def test_the_fullest_rack_wins(busy, rack):
    group = gang("g", pods(2, 2), networkTopology=IN_RACK)
    found = nodes_of(run(pod("busy", 2, nodeName=busy), *group))
    assert len(found) == 2 and set(found) <= rack


def test_an_elastic_group_needs_room_for_all_its_pods():
    simulation = run(*gang("g", pods(3), 2, networkTopology=IN_RACK))
    assert not nodes_of(simulation)
    assert "no rack has room for it" in str(simulation.explain("g-w-0"))


def test_a_later_pod_stays_in_the_rack_of_the_others():
    simulation = run(*gang("g", pods(2), networkTopology=IN_RACK))
    simulation.apply(gang("g", pods(3))[-1])
    simulation.advance(5)
    assert nodes_of(simulation) in (["n1", "n2"], ["n3", "n4"])


@pytest.mark.parametrize("tier", [2, 1])
def test_each_sub_group_gets_a_rack(tier):
    policy = {"name": "p", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 2}
    group = gang(
        "g",
        pods(4, 4 if tier == 2 else 2),
        networkTopology={"highestTierAllowed": tier},
        subGroupPolicy=[policy | {"networkTopology": IN_RACK}],
    )
    racks = [name > "n2" for _, name in sorted(placed(run(*group)).items())]
    assert racks[0] == racks[1] and racks[2] == racks[3] and len(set(racks)) == tier


@pytest.mark.parametrize(
    "selector",
    [{"regexMatch": {"pattern": "^n[34]"}}, {"labelMatch": {"matchLabels": {"rack": "b"}}}],
)
def test_members_by_pattern_or_label(selector):
    rack = hypernode("r", 1, [])
    rack["spec"]["members"] = [{"type": "Node", "selector": selector}]
    group = gang("g", pods(2), networkTopology=IN_RACK)
    assert nodes_of(run(*group, base=(AWARE, rack))) == ["n3", "n4"]


@pytest.mark.parametrize(
    ("base", "text"), [(RACKS, "lacks the plugin"), ([AWARE], "there is no HyperNode")]
)
def test_a_topology_that_volcano_ignores_gets_a_warning(base, text):
    simulation = run(*gang("g", pods(3), networkTopology=IN_RACK), base=base)
    assert len(nodes_of(simulation)) == 3
    assert text in str(simulation.result().summary()["warnings"])


def test_a_cycle_of_hypernodes_stops_groups_with_a_topology():
    cycle = [hypernode("a", 1, ["b"], "HyperNode"), hypernode("b", 2, ["a"], "HyperNode")]
    simulation = run(*gang("g", pods(1), networkTopology=IN_RACK), base=(AWARE, *cycle))
    assert not nodes_of(simulation)
    assert "is a member of itself" in str(simulation.result().summary()["warnings"])


def test_a_group_with_a_topology_does_not_preempt():
    simulation = run(priority_class("high", 9), *gang("low", pods(4, name="low"), 1))
    simulation.apply(gang("g", pods(1), networkTopology=IN_RACK, priorityClassName="high"))
    simulation.advance(100)
    assert len(nodes_of(simulation, "low")) == 4


def test_a_bad_pattern_is_refused():
    rack = hypernode("r", 1, [])
    rack["spec"]["members"] = [{"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}]
    with pytest.raises(sim.InputError, match="pattern"):
        run(rack)


@examples(10)
@given(st.integers(0, 99), st.integers(2, 4))
def test_generated_gangs_stay_in_the_tier_that_their_annotations_name(seed, size):
    template = pod("j", 2)
    template["metadata"]["annotations"]["volcano.sh/network-topology-highest-tier"] = "1"
    jobs = {"arrivals": {"rate": "60/h", "count": 8}, "runTime": {"mean": "5m"}, "gang": True}
    scenario = {"workloads": {"j": jobs | {"pods": size, "template": template}}}
    found = sim.run(*NODES, AWARE, *RACKS, scenario, seed=seed).pods
    racks = (found["node"].astype(str) > "n2").groupby(found["name"].str.rpartition("-")[0])
    assert found["node"].notna().all() and (racks.nunique() == 1).all()
