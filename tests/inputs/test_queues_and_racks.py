"""The short forms `queues`, `sharing`, `topology` and `within`, and the results on racks."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import node, pod
from tests.properties import examples

GPU = "nvidia.com/gpu"
RACK = "topology.schedsim.io/rack"
TEAMS = {"a": {GPU: 16}, "b": {GPU: 16}}
BOTH = pytest.mark.parametrize("gang", [False, True], ids=["kueue", "volcano"])


def racks(nodes=8, **fields):
    pool = {
        "nodes": nodes,
        "allocatable": {"cpu": 64, "memory": "1Ti", GPU: 8},
        "topology": {"block": 4, "rack": 2},
    }
    return {"pools": {"p": pool | fields}}


def jobs(count=1, start=0, **fields):
    arrivals = {"burst": count, "start": start}
    return {"arrivals": arrivals, "runTime": "1h", "requests": {GPU: 8}, "allAtOnce": True} | fields


def started(result):
    """The hour at which each job first ran."""
    return (result.jobs["started_seconds"] / 3600).round().tolist()


def test_a_pool_lays_out_each_zone_on_its_own():
    nodes = sim.run(racks(zones=["x", "y"])).nodes
    by_rack = nodes.groupby(nodes["labels"].str.get(RACK))
    assert by_rack.size().tolist() == [2] * 4
    assert by_rack["zone"].nunique().max() == 1


@BOTH
@pytest.mark.parametrize(
    ("sharing", "hours"), [("none", [0, 0, 1, 1, 0]), ("borrow", [0, 0, 0, 0, 1])]
)
def test_queues_limit_or_lend(gang, sharing, hours):
    work = {"a": jobs(4, queue="a", gang=gang), "b": jobs(1, 60, queue="b", gang=gang)}
    result = sim.run(racks(4) | {"workloads": work, "queues": TEAMS, "sharing": sharing})
    assert started(result) == hours
    assert result.summary()["warnings"] == []


@BOTH
@pytest.mark.parametrize("sharing", ["reclaim", "fair"])
def test_an_owner_takes_back_what_it_lent(gang, sharing):
    work = {"a": jobs(4, queue="a", gang=gang), "b": jobs(1, 60, queue="b", gang=gang)}
    result = sim.run(racks(4) | {"workloads": work, "queues": TEAMS, "sharing": sharing})
    assert started(result) == [0] * 5
    assert result.jobs["restarts"].sum() == 1


@BOTH
@pytest.mark.parametrize("sharing", ["reclaim", "fair"])
@pytest.mark.parametrize("seed", range(4))
def test_a_team_within_its_quota_loses_nothing(gang, sharing, seed):
    work = {
        "a": jobs(2, queue="a", gang=gang),
        "c": jobs(4, queue="c", gang=gang),
        "b": jobs(1, 60, queue="b", gang=gang, pods=2),
    }
    inputs = racks(6) | {"workloads": work, "queues": TEAMS | {"c": {GPU: 16}}, "sharing": sharing}
    restarts = sim.run(inputs, seed=seed).jobs.groupby("queue")["restarts"].sum()
    assert restarts.to_dict() == {"a": 0, "b": 0, "c": 2}


@BOTH
def test_a_quota_of_gpus_also_limits_claims(gang):
    nodes = racks(4, allocatable={"cpu": 64}, devices={"gpu.nvidia.com": 8})
    work = jobs(3, queue="a", gang=gang, requests={"cpu": 1}, devices={"gpu.nvidia.com": 8})
    assert started(sim.run(nodes | {"workloads": {"a": work}, "queues": TEAMS})) == [0, 0, 1]


def test_partitions_have_quotas_of_their_own():
    devices = {"gpu.nvidia.com": {"count": 8, "model": "H100"}}
    work = jobs(3, queue="a", requests={"cpu": 1}, devices={"1g.10gb": 1})
    inputs = racks(1, allocatable={"cpu": 64}, devices=devices) | {"workloads": {"a": work}}
    assert started(sim.run(inputs | {"queues": {"a": {"1g.10gb": 2}}})) == [0, 0, 1]
    assert (
        "has no quota for 1g.10gb" in sim.run(inputs | {"queues": TEAMS}).summary()["warnings"][0]
    )


def test_a_grid_varies_one_quota():
    inputs = racks(4) | {"workloads": {"a": jobs(4, queue="a")}, "queues": TEAMS}
    grid = {f"queues.a[{GPU}]": [8, 32]}
    runs = sim.compare(inputs, grid=grid, seeds=2, workers=1, metrics="jobs.wait.max").runs
    assert (runs["jobs.wait.max"] / 3600).round().tolist() == [3, 3, 0, 0]


@BOTH
@examples(8)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 90)), min_size=1, max_size=12))
def test_jobs_stay_within_their_level(gang, rows):
    table = pd.DataFrame(rows, columns=["pods", "duration"]).assign(gpu=8, cpu=1, memory="1Gi")
    trace = sim.read(
        table.assign(arrival=range(len(rows))),
        within={"rack": 2, "block": 4},
        **{"gang" if gang else "all_at_once": True},
    )
    result = sim.run(racks(), trace)
    done, pods = result.jobs, result.pods
    assert set(done["state"]) == {"finished"}
    assert set(done["block.spread"]) == {1}
    assert set(done["rack.spread"][done["pods"] <= 2]) <= {1}
    rack_of = result.nodes.set_index("name")["labels"].str.get(RACK)
    counted = pods["node"].astype(str).map(rack_of).groupby(pods["job_index"]).nunique()
    assert counted.tolist() == done["rack.spread"].tolist()


@BOTH
@pytest.mark.parametrize(("level", "hour"), [("rack", 1), ("prefer rack", 0), ("", 0)])
def test_a_column_names_each_row_s_level(gang, level, hour):
    """The first node is taken, and so is the last, which leaves one in each rack."""
    table = pd.DataFrame({"arrival": [5], "duration": 9, "pods": 2, "gpu": 8, "within": level})
    holders = [pod(name, nodeName=name, resources={"limits": {GPU: 8}}) for name in ("p-0", "p-3")]
    trace = sim.read(table, **{"gang" if gang else "all_at_once": True})
    events = {"events": [{"at": "1h", "delete": "pod/p-0"}]}
    assert started(sim.run(racks(4) | events, holders, trace)) == [hour]


def test_free_racks_over_time(tmp_path):
    work = {"w": jobs(start="1h", pods=3, nodeSelector={"topology.schedsim.io/block": "p-block-0"})}
    events = [{"at": "3h", "cordon": "p-7"}]
    agent = pod("agent", nodeName="p-5")
    sim.run(racks() | {"workloads": work, "events": events}, agent, until="4h").save(tmp_path)
    result = sim.load(tmp_path)
    rack = result.summary()["topology"]["rack"]
    assert rack["free"] == pytest.approx({"mean": 13 / 4, "min": 2, "final": 3}, abs=1e-3)
    assert rack["spread"] == {"jobs": 1, "mean": 2, "max": 2, "in_one": 0}
    assert result.free_domains.query("level == 'block'")["free"].tolist() == [2, 1, 2, 1]
    assert len(result.plot_topology().axes) == 4


def test_levels_come_from_the_files_too():
    names = {"n0": "b0", "n1": "b0", "n2": "b1"}
    labels = {name: {"x.io/block": block, "x.io/rack": "r"} for name, block in names.items()}
    nodes = [node(name, labels=labels[name]) for name in names]
    levels = [{"nodeLabel": key} for key in ("x.io/block", "x.io/rack", "kubernetes.io/hostname")]
    kueue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology", "spec": {"levels": levels}}
    members = [{"type": "Node", "selector": {"regexMatch": {"pattern": "n[01]"}}}]
    spec = {"tier": 1, "tierName": "leaf", "members": members}
    volcano = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "spec": spec}
    given = [each | {"metadata": {"name": "t"}} for each in (kueue, volcano)]
    found = sim.run(nodes, given).summary()["topology"]
    assert {level: row["domains"] for level, row in found.items()} == {
        "block": 2,
        "rack": 2,
        "leaf": 1,
    }


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (racks(topology={"block": 6, "rack": 4}), "cannot be divided"),
        ({"workloads": {"w": jobs(within="rak")}}, "no level rak.*rack"),
        (racks(topology={}) | {"workloads": {"w": jobs(within="rack")}}, "give a pool a topology"),
        ({"queues": {"a": 8}}, "queues.a: expected a quota"),
        ({"queues": {"a": {GPU: 8, "wieght": 2}}}, "weight"),
        ({"queues": {"a": {GPU: -8}}}, "queues.a"),
        ({"sharing": "fair"}, "there are none"),
    ],
)
def test_bad_short_forms_are_refused(fields, words):
    with pytest.raises(sim.InputError, match=words):
        sim.run(racks() | fields)


def test_a_quota_that_limits_nothing_is_pointed_out():
    inputs = racks() | {"workloads": {"w": jobs(queue="a")}, "queues": {"a": {f"{GPU}s": 8}}}
    assert f"no job asks for {GPU}s" in sim.run(inputs).summary()["warnings"][0]


def test_each_queue_has_its_main_cause_of_waiting():
    work = {"a": jobs(3, queue="a"), "b": jobs(1, 60, queue="b")}
    latency = sim.run(racks(2) | {"workloads": work, "queues": TEAMS}).summary()["latency"]
    assert "its own" in latency["main_cause_by_queue"]["a"]
    assert latency["main_cause_by_queue"]["b"] == f"Insufficient {GPU}"


def test_the_places_that_kueue_gives_do_not_hide_skew():
    pool = {"nodes": 8, "allocatable": {"cpu": 8}, "topology": {"rack": 4}}
    work = {"arrivals": {"burst": 1}, "pods": 4, "requests": {"cpu": 2}, "queue": "q"}
    scenario = {"pools": {"p": pool}, "queues": {"q": {"cpu": 64}}}
    result = sim.run(scenario | {"workloads": {"w": work | {"within": "rack"}}})
    assert result.metric("skew.max") == result.pods["node"].value_counts().max() == 4
