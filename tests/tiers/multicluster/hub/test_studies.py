"""`compare` and `plan` across members."""

import inspect

import pytest

import sim
from tests.manifests import scenario
from tests.tiers.multicluster.fleet.builders import member, placement
from tests.tiers.multicluster.hub.support import pool, weights
from tests.tiers.multicluster.karmada.builders import DYNAMIC, cluster, policy

pytestmark = pytest.mark.slow

ALONE = {"workers": 1, "cache": False}
KARMADA = [cluster("east"), cluster("west")]


def two_members(namespace="default", **of_pools):
    """Work for six nodes, which cost less in the west."""
    return scenario(
        pools={
            "east": pool("east", 3, price="0.4/h", **of_pools),
            "west": pool("west", 3, price="0.3/h", **of_pools),
        },
        workloads={"web": {"namespace": namespace, "replicas": 12, "requests": {"cpu": 2}}},
    )


@pytest.mark.parametrize(
    ("how", "asked", "east", "west"),
    [
        (DYNAMIC, {}, 0, 6),
        (DYNAMIC, {"require": "clusters.skew.by_key.cluster.max <= 1"}, 3, 3),
        (weights(east=2, west=1), {}, 4, 2),
        (weights(east=2, west=1), {"lose_nodes": 1}, 5, 3),
    ],
)
def test_a_plan_sizes_each_member_for_what_karmada_gives_it(how, asked, east, west):
    plan = sim.plan(two_members(), *KARMADA, policy(how), seeds=1, **asked, **ALONE)
    assert plan.sizes == {"east": east, "west": west}


def test_under_fleet_each_member_needs_room_for_a_whole_copy():
    hub = [member("east"), member("west"), placement()]
    plan = sim.plan(two_members("web", zones=["a", "b"]), *hub, lose_zone=True, seeds=1, **ALONE)
    assert plan.sizes == {"east": 12, "west": 12}


def test_no_plan_hides_a_placement_that_lacks_clusters():
    plan = sim.plan(two_members("web"), member("east"), member("west"), placement(n=3), **ALONE)
    assert not plan
    assert [each["reason"] for each in plan.summary()["unhelped"]] == ["too few clusters"]


def test_a_comparison_of_policies_shows_skew_and_what_is_pending_in_members():
    variants = {"by-room": None, "lopsided": policy(weights(east=2, west=1))}
    found = sim.compare(
        two_members(), *KARMADA, policy(DYNAMIC), variants=variants, seeds=2, **ALONE
    ).summary()
    gaps = {name: found["differences"]["lopsided"][name]["mean"] for name in found["headline"]}
    assert (gaps["clusters.pending.final"], gaps["clusters.skew.by_key.cluster.max"]) == (2, 4)
    assert found["variants"]["lopsided"]["clusters.members.west.running"]["mean"] == 4


def test_many_members_are_compared_one_by_one_only_if_asked():
    members = [cluster(f"c{number}", 8) for number in range(21)]
    work = scenario(workloads={"web": {"replicas": 21, "requests": {"cpu": 1}}})
    runs = sim.compare(
        work, *members, policy(DYNAMIC), grid={"load": [1, 2]}, seeds=1, **ALONE
    ).runs
    assert list(runs["pods.placed"]) == [21, 42]
    assert not runs.columns.str.startswith("clusters.members").any()


class NotWest(sim.FleetPlugin):
    def filter(self, placement, members, state):
        return members.names != "west"


def test_a_hubs_plugin_can_be_a_variant(tmp_path):
    path = tmp_path / "plugin.py"
    path.write_text("import sim\n" + inspect.getsource(NotWest))
    hub = [member("east"), member("west"), placement()]
    variants = {"all": None, "class": NotWest, "object": NotWest(), "file": path}
    found = sim.compare(two_members("web"), *hub, variants=variants, seeds=1, **ALONE)
    assert list(found.runs["clusters.members.west.running"]) == [6, 0, 0, 0]
    assert found.summary()["changes"]["file"] == ["adds NotWest"]
