"""Several clusters on one clock, with no hub."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import (
    configuration,
    deployment,
    node,
    placed,
    pod,
    priority_class,
    scenario,
    spread,
    started,
)
from tests.properties import examples
from tests.tiers.multicluster.hub.support import CLUSTER, inside, nodes_of, pool

ZONE = "topology.kubernetes.io/zone"


def packing():
    args = {"scoringStrategy": {"type": "MostAllocated"}}
    return configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": args}]})


def test_names_repeat_and_no_pod_leaves_its_member():
    simulation = started(
        *inside("east", node("n", cpu=1), pod("a"), pod("b")),
        *inside("west", node("n", cpu=8), pod("a")),
    )
    assert nodes_of(simulation, "east") == {"a": "n", "b": None}
    assert nodes_of(simulation, "west") == {"a": "n"}
    assert placed(simulation) == {}
    result = simulation.result()
    assert sorted(result.nodes.name) == ["east/n", "west/n"]
    assert result.metric("clusters.members.east.utilization.cpu.final") == 1
    assert result.metric("clusters.members.west.utilization.cpu.final") == 1 / 8
    assert result.metric("clusters.members.east.pending.final") == 1
    assert result.summary()["never_placed_reasons"][0]["example"] == "east/default/b"


@examples(15)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 30), st.integers(0, 2)), max_size=12))
def test_a_member_decides_as_it_would_alone(sizes):
    own = [node("a"), node("b", cpu=3)]
    own += [pod(f"p{i}", cpu, run, priority=rank) for i, (cpu, run, rank) in enumerate(sizes)]
    options = {"seconds": 500, "settings": {"tieBreak": "name"}}
    alone = started(*own, **options).result().pods
    crowd = inside("west", *own[:2], *own[:1:-1])
    beside = started(*crowd, *inside("east", *own), **options).result().pods
    beside = beside[beside.cluster == "east"]
    for column in ("name", "bound_seconds", "ended_seconds", "state"):
        assert beside[column].astype(str).tolist() == alone[column].astype(str).tolist()


@pytest.mark.parametrize("first", ["class", "member"])
def test_a_member_inherits_classes_whichever_comes_first_and_its_own_win(first):
    simulation = sim.Simulation()
    steps = [
        priority_class("high", 5),
        inside("east", node("n")) + inside("west", priority_class("high", 9)),
    ]
    for step in steps if first == "class" else steps[::-1]:
        simulation.apply(step)
    urgent = pod("p", priorityClassName="high")
    simulation.apply(inside("east", urgent) + inside("west", urgent))
    pods = simulation.result().pods
    assert dict(zip(pods.cluster, pods.priority, strict=True)) == {"east": 5, "west": 9}


def test_each_member_can_have_a_scheduler_configuration_of_its_own():
    own = [node("a", cpu=16), node("b", cpu=16), pod("p", 2), pod("q", 2)]
    simulation = started(packing(), *inside("east", *own), *inside("west", configuration({}), *own))
    assert len(set(nodes_of(simulation, "east").values())) == 1
    assert len(set(nodes_of(simulation, "west").values())) == 2


def test_bad_input_for_one_member_changes_no_other():
    simulation = started(*inside("east", node("n")))
    before = simulation.state()
    with pytest.raises(sim.InputError, match="missing"):
        simulation.apply(
            inside("east", pod("fine")) + inside("new", pod("bad", priorityClassName="missing"))
        )
    assert simulation.state() == before
    assert simulation.result().summary()["clusters"]["count"] == 1


@pytest.mark.parametrize("name", ["a/b", "", 7, "two words"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(sim.InputError, match=CLUSTER):
        sim.Simulation().apply(inside(name, node("n")))


def test_delete_takes_only_the_named_members_object():
    simulation = started(*inside("east", node("n"), pod("a")), *inside("west", node("n"), pod("a")))
    simulation.delete([pod("a"), *inside("west", pod("a"))])
    assert (nodes_of(simulation, "east"), nodes_of(simulation, "west")) == ({"a": "n"}, {})


def test_explain_finds_a_pod_by_its_member_and_judges_a_manifest_there():
    simulation = started(
        *inside("east", node("n", cpu=1), pod("a")), *inside("west", node("m", cpu=8), pod("a"))
    )
    assert simulation.explain("west/a").to_dict()["node"] == "m"
    assert simulation.explain("east/default/a").to_dict()["cluster"] == "east"
    assert simulation.explain(inside("east", pod("big", 4))).to_dict()["feasible"] == []
    assert simulation.explain(inside("west", pod("big", 4))).to_dict()["feasible"] == ["m"]
    with pytest.raises(sim.InputError, match="such as: east, west"):
        simulation.explain(inside("north", pod("big")))


def test_skew_among_nodes_is_measured_within_each_member():
    web = deployment("web", 2, **spread(ZONE, "web"))
    more = deployment("web", 6, **spread(ZONE, "web"))
    east = inside("east", node("a", zone="1"), node("b", zone="2"), web)
    west = inside("west", node("a", zone="3"), node("b", zone="4"), more)
    assert started(*east, *west).result().metric("skew.final") == 0


def two_members(**fields):
    pools = {"e": pool("east", 2, zones=["a", "b"]), "w": pool("west", 2, 8, zones=["a", "b"])}
    return scenario(pools=pools, until="1h", **fields)


@pytest.mark.parametrize(
    ("nodes", "failed"),
    [
        ({"zone": "a"}, ["east/e-0", "west/w-0"]),
        ({"cluster": "west"}, ["west/w-0", "west/w-1"]),
        ({"cluster": "east", "zone": "b"}, ["east/e-1"]),
        ({"count": 1, "order": "largest"}, ["west/w-0"]),
        ("east/e-1", ["east/e-1"]),
        (["w-1"], ["west/w-1"]),
    ],
)
def test_an_event_chooses_among_the_nodes_of_all_members(nodes, failed):
    found = sim.run(two_members(events=[{"at": "1m", "fail": nodes}])).nodes
    assert sorted(found[found.failed].name) == failed


def test_each_cluster_fails_in_turn_and_availability_counts_them_all():
    web = [*inside("east", deployment("web", 1)), *inside("west", deployment("web", 3))]
    result = sim.run(two_members(events=[{"at": "1m", "fail": {"each": "cluster"}}]), web)
    least = {name: case.metric("availability.min") for name, case in result.cases.items()}
    assert least == {f"{CLUSTER}=east": 0.75, f"{CLUSTER}=west": 0.25}


def test_workloads_traces_and_scaling_go_to_their_members(tmp_path):
    (tmp_path / "jobs.csv").write_text("name,arrival,duration,cpu,memory\nj,5,10,1,0\n")
    workloads = {
        "web": {"cluster": "east", "replicas": 1, "requests": {"cpu": 1}},
        "batch": {"cluster": "west", "arrivals": {"burst": 2}, "runTime": 5},
    }
    traces = [{"file": str(tmp_path / "jobs.csv"), "cluster": "east"}]
    events = [{"at": 60, "scale": {"deployment/web": 3}}]
    pods = sim.run(two_members(workloads=workloads, traces=traces, events=events)).pods
    assert pods.node.notna().all()
    assert pods.cluster.value_counts().to_dict() == {"east": 4, "west": 2}


def test_one_dump_serves_two_members_and_each_pool_is_resized_alone(tmp_path):
    items = [node("n1", cpu=2), node("n2", cpu=2), pod("a", nodeName="n1"), pod("b", nodeName="n2")]
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    files = dict.fromkeys(("east", "west"), str(tmp_path / "dump.json"))
    pools = {"east/default": {"nodes": 1}, "west/default": {"nodes": 3}}
    members = sim.run(scenario(clusters=files, pools=pools)).summary()["clusters"]["members"]
    assert {name: (row["nodes"], row["running"]) for name, row in members.items()} == {
        "east": (1, 2),
        "west": (3, 2),
    }
