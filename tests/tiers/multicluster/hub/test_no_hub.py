"""Workloads that reach no member, where there is no hub to hand them out."""

import pytest

import sim
from tests.controllers.support import warnings_of
from tests.manifests import node, pod, workload
from tests.tiers.multicluster.hub.support import inside, pool

EAST = {"pools": {"p": pool("east", 1)}}


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (workload("DaemonSet"), "DaemonSet/default/web"),
        (workload("Deployment"), "Deployment/default/web"),
        (pod("bare"), "Pod/default/bare"),
        ({"workloads": {"j": {"arrivals": {"burst": 1}, "runTime": 1}}}, "Pod/default/j-0"),
    ],
)
def test_an_unannotated_workload_gets_a_warning_unless_it_has_nodes(given, name):
    assert warnings_of(sim.run(EAST, given)).endswith(f"nothing places {name}")
    assert not warnings_of(sim.run(EAST, given, node("own")))


def test_a_daemon_set_in_a_member_without_nodes_gets_a_warning():
    assert not warnings_of(sim.run(EAST, inside("east", workload("DaemonSet"))))
    assert "has no nodes: eats" in warnings_of(sim.run(EAST, inside("eats", workload("DaemonSet"))))
