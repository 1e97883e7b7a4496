"""Node-hours, the cost of what was not requested, and evictions by who made them."""

import pytest

import sim
from tests.manifests import scenario

SPOT = {"karpenter.sh/capacity-type": "spot", "node.kubernetes.io/instance-type": "m"}
CLUSTER = scenario(
    pools={
        "base": {"nodes": 1, "allocatable": {"cpu": 4, "memory": "8Gi"}, "price": "2/h"},
        "spot": {"nodes": 0, "allocatable": {"cpu": 4}, "price": "1/h", "labels": SPOT},
    },
    workloads={"web": {"replicas": 1, "requests": {"cpu": 1, "memory": "4Gi"}}},
    until="4h",
)
GROWS = CLUSTER | {"events": [{"at": "1h", "addNodes": {"spot": 2}}]}


def test_nodes_are_counted_and_priced_while_they_are_there():
    result = sim.run(GROWS)
    nodes = result.summary()["provisioned"]
    assert (nodes["node_hours"], nodes["peak_nodes"], nodes["added"]) == (10, 3, 2)
    assert (nodes["cost"], nodes["unrequested_cost"]) == (14, pytest.approx(4 + 6))
    assert nodes["by_capacity_type"]["spot"]["cost"] == nodes["by_type"]["m"]["cost"] == 6
    spot = result.provisioned.query("pool == 'spot'")
    assert spot[["time_seconds", "nodes", "cost_per_hour"]].to_numpy().tolist() == [
        [0, 0, 0],
        [3600, 2, 2],
    ]


@pytest.mark.parametrize(("event", "evictor"), [("drain", "drain"), ("fail", "node failure")])
def test_an_eviction_is_counted_under_who_made_it(event, evictor):
    events = [*GROWS["events"], {"at": "2h", event: {"pool": "base"}}]
    result = sim.run(CLUSTER | {"events": events})
    assert result.summary()["evictions"] == {"total": 1, "by_evictor": {evictor: 1}}
    assert result.evictions[["evictor", "node"]].to_numpy().tolist() == [[evictor, "base-0"]]


def test_a_comparison_shows_the_cost_over_time_if_nodes_come_or_go():
    variants = {"fixed": {}, "grows": {"events": GROWS["events"]}}
    headline = sim.compare(CLUSTER | {"variants": variants}, seeds=1).summary()["headline"]
    assert {"provisioned.cost", "provisioned.node_hours"} <= set(headline)
    assert "cost.per_hour" not in headline


def test_pods_wait_for_fixed_nodes_too_unless_they_could_never_be_placed():
    work = {"arrivals": {"burst": 2, "start": "1m"}, "runTime": "40m", "requests": {"cpu": 3}}
    huge = {"replicas": 1, "requests": {"cpu": 100}}
    nodes = sim.run(CLUSTER, {"workloads": {"ci": work, "huge": huge}}).summary()["provisioned"]
    assert (nodes["pods_waited"], nodes["mean_wait"]) == (1, pytest.approx(2400, abs=15))
