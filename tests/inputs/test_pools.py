import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.inputs.loading import Pool, load
from sim.objects.errors import InputError
from tests.inputs.support import dumped_node, of_kind, running_pod, timeline, write
from tests.manifests import ZONE, workload
from tests.properties import examples

NODES = [
    dumped_node("a1", "a", taints=["node.kubernetes.io/unschedulable", "team"]),
    dumped_node("a2", "a", taints=["team"]),
    dumped_node("b1", "b", taints=["team"], alias="b1"),
    dumped_node("c1", "c", taints=["team"]),
    dumped_node("big", "a", cpu="64", pool="big"),
]
POOLS = {"pools": {"general": {"selector": "!pool", "price": "0.19/h"}}}


def sized(*inputs, **sizes):
    return timeline(load(*inputs).replace(pool_sizes=sizes))


def where_pods_are(line):
    return {name: each["spec"].get("nodeName") for name, each in of_kind(line, "Pod").items()}


def test_pools_describe_todays_nodes():
    pools = load(NODES, POOLS).pools
    room = {"cpu": 4000, "memory": 16 * 2**30, "pods": 110}
    assert pools["general"] == Pool("general", 4, 0.19, ("a", "b", "c"), room, 0.76)
    assert (pools["default"].size, pools["default"].price) == (1, None)


@examples(15)
@given(st.integers(0, 14))
def test_any_size_keeps_the_zones_even(size):
    nodes = of_kind(sized(NODES, POOLS, general=size), "Node")
    assert nodes.pop("big") == NODES[-1]
    zones = Counter(each["metadata"]["labels"][ZONE] for each in nodes.values())
    assert len(nodes) == size
    assert max(zones[z] for z in "abc") - min(zones[z] for z in "abc") <= 1


def test_a_new_node_is_a_healthy_copy_with_a_name_of_its_own():
    new = of_kind(sized(NODES, POOLS, general=5), "Node")["general-new-0"]
    assert new["metadata"] == {
        "name": "general-new-0",
        "labels": {ZONE: "b", "kubernetes.io/hostname": "general-new-0"},
        "annotations": {"schedsim.io/pool": "general", "schedsim.io/price": "0.19"},
    }
    assert [taint["key"] for taint in new["spec"]["taints"]] == ["team"]


def test_a_new_node_brings_the_pods_that_no_daemon_set_would_make():
    own = [
        running_pod("proxy", "b1", "Node/b1"),
        running_pod("logs", "b1", "DaemonSet/logs"),
        running_pod("web", "b1"),
    ]
    line = sized(NODES, POOLS, own, workload("DaemonSet", "logs"), general=5)
    new = [name for name, on in where_pods_are(line).items() if on == "general-new-0"]
    assert new == ["proxy-general-new-0"]


PODS = [
    running_pod("web", "a1", "ReplicaSet/web"),
    running_pod("logs", "a1", "DaemonSet/logs"),
    running_pod("static", "a1", annotations={"kubernetes.io/config.mirror": "x"}),
    running_pod("leaving", "a1", deletionTimestamp="2026-01-01T00:00:00Z"),
    running_pod("other", "b1"),
]


def test_shrinking_takes_the_unhealthy_node_and_frees_its_pods():
    assert where_pods_are(sized(NODES, POOLS, PODS, general=3)) == {"web": None, "other": "b1"}


def test_repacking_keeps_only_the_nodes_own_pods_in_place():
    line = timeline(load(NODES, PODS).replace(repack=True))
    assert where_pods_are(line) == {"web": None, "logs": "a1", "static": "a1", "other": None}
    assert PODS[0]["spec"]["nodeName"] == "a1"


def test_a_plan_sizes_a_pool_that_has_no_nodes():
    inputs = load({"pools": {"p": {"allocatable": {"cpu": 1}}}})
    assert inputs.pools["p"].size is None
    assert list(of_kind(sized(inputs, p=2), "Node")) == ["p-0", "p-1"]
    with pytest.raises(InputError, match="there is no pool q"):
        sized(inputs, q=2)


def test_a_pool_like_a_node(tmp_path):
    assert load(NODES, POOLS).with_pool_like("b1")[1] == "general"
    inputs, name = load(NODES).with_pool_like("big")
    assert {name: each.size for name, each in inputs.pools.items()} == {name: 1, "default": 4}
    inputs, name = inputs.with_pool_like(
        write(tmp_path, "n", json.dumps(dumped_node("new", cpu="2")))
    )
    assert (inputs.pools[name].size, inputs.pools[name].allocatable["cpu"]) == (0, 2000)
    assert len(of_kind(sized(inputs, **{name: 3}), "Node")) == 8
    with pytest.raises(InputError, match="did you mean big"):
        inputs.with_pool_like("bigg")
