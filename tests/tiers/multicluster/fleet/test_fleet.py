"""What the recorded cases leave out: members with nodes, copies, plugins, explanations."""

from collections import Counter

import pytest

import sim
from tests.manifests import deployment, node, pod, started
from tests.paths import SAMPLES, needs_samples
from tests.tiers.multicluster.fleet.builders import (
    REQUIRED,
    clusters,
    inside,
    located,
    member,
    needs,
    needs_vms,
    placement,
    selector,
    sorted_by,
    table,
)

FREE_CPU = "resources.kubernetes-fleet.io/available-cpu"
SPREAD = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


def warnings(simulation):
    return "\n".join(simulation.result().summary()["warnings"])


def with_nodes(name, *cores, **spec):
    return [
        member(name, **spec),
        *(inside(name, node(f"{name}-{i}", n)) for i, n in enumerate(cores)),
    ]


def running(simulation):
    """How many pods each member runs."""
    members = simulation.state()["clusters"].items()
    return Counter(name for name, own in members for each in own["pods"].values() if each["node"])


def test_every_picked_cluster_runs_a_full_copy_until_its_binding_goes():
    fleet = with_nodes("a", 4) + with_nodes("b", 4) + with_nodes("c", 2)
    simulation = started(*fleet, deployment("api", replicas=3, namespace="web"), placement(n=2))
    assert running(simulation) == {"b": 3, "c": 2}
    simulation.apply(
        [
            placement(n=1),
            deployment("api", replicas=1, namespace="web"),
            deployment("later", namespace="web"),
        ]
    )
    simulation.advance(60)
    assert running(simulation) == {"c": 2}
    simulation.delete(placement())
    simulation.advance(60)
    assert not running(simulation) and not simulation.state()["placements"]


@pytest.mark.parametrize(("period", "picked"), [(60, "a"), (10, "b")])
def test_free_capacity_is_as_stale_as_the_heartbeat(period, picked):
    fleet = with_nodes("a", 8, heartbeatPeriodSeconds=period) + with_nodes("b", 6)
    roomiest = sorted_by(FREE_CPU)
    simulation = started(
        *fleet,
        deployment("api", cpu=4, namespace="web"),
        placement(n=1, affinity=roomiest),
        seconds=30,
    )
    simulation.apply(placement("next", n=1, affinity=roomiest))
    simulation.advance(1)
    assert (clusters(simulation), clusters(simulation, "next")) == (["a"], [picked])


def test_a_heartbeat_wakes_a_placement_that_waits_for_room():
    busy = inside("a", pod("busy", cpu=3, run=70, nodeName="a-0"))
    waiting = placement(n=1, affinity=needs((FREE_CPU, "Ge", 2)))
    simulation = started(*with_nodes("a", 4), busy, waiting, seconds=119)
    assert clusters(simulation) == []
    simulation.advance(2)
    assert clusters(simulation) == ["a"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kubernetes-fleet.io/node-count", 2),
        ("resources.kubernetes-fleet.io/allocatable-memory", "32Gi"),
        ("resources.kubernetes-fleet.io/total-cpu", 8),
        (FREE_CPU, "6500m"),  # neither the init container nor the pending pod counts
        ("kubernetes.azure.com/vm-sizes/D4/count", 1),
        ("kubernetes.azure.com/vm-sizes/undefined/count", 1),
        ("kubernetes.azure.com/per-cpu-core-cost", "0.125"),
        ("kubernetes.azure.com/per-gb-memory-cost", "0.031"),
    ],
)
def test_properties_come_from_the_nodes(name, value):
    sized = node("one", labels={"beta.kubernetes.io/instance-type": "D4"})
    nodes = [
        inside("a", n, **{"schedsim.io/price": "0.5"})
        for n in (sized, node("two", unschedulable=True))
    ]
    first = [{"name": "first", "resources": {"requests": {"cpu": 3}}}]
    pods = pod("bound", "1500m", nodeName="one", initContainers=first), pod("pending", 5)
    exactly = placement(affinity=needs((name, "Eq", value)))
    assert clusters(started(member("a"), *nodes, *(inside("a", p) for p in pods), exactly)) == ["a"]


def apps(**fields):
    return selector("Deployment", "apps", **fields)


@pytest.mark.parametrize(
    ("selectors", "namespace", "pods"),
    [
        ([selector(name="web")], None, 3),
        ([selector(labelSelector={"matchLabels": {"team": "x"}})], None, 4),
        ([selector(name="web", selectionScope="NamespaceOnly")], None, 0),
        (
            [
                selector(name="web", selectionScope="NamespaceWithResourceSelectors"),
                apps(name="db"),
            ],
            None,
            2,
        ),
        ([apps()], "web", 3),
        ([apps(labelSelector={"matchLabels": {"tier": "front"}})], "web", 1),
        ([apps(name="absent")], "web", 0),
    ],
)
def test_what_is_copied(selectors, namespace, pods):
    team = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "other", "labels": {"team": "x"}},
    }
    hub = (
        deployment("api", labels={"tier": "front"}, namespace="web"),
        deployment("db", replicas=2, namespace="web"),
        deployment("far", 4, namespace="other"),
    )
    simulation = started(
        *with_nodes("a", 16), team, *hub, placement(selectors=selectors, namespace=namespace)
    )
    assert running(simulation)["a"] == pods


@pytest.mark.parametrize(
    ("selectors", "said"),
    [
        ([selector(name="default")], "default is not allowed"),
        ([selector(name="kube-system")], "kube-system is not allowed"),
        ([selector(name="web"), selector(name="web")], "selected twice"),
    ],
)
def test_invalid_selectors_stop_a_placement_until_they_are_mended(selectors, said):
    simulation = started(
        member("a"), deployment("api", namespace="web"), placement(selectors=selectors)
    )
    assert clusters(simulation) == [] and said in warnings(simulation)
    simulation.apply(placement())
    simulation.advance(1)
    assert clusters(simulation) == ["a"]


TERM = f"spec.policy.affinity.clusterAffinity.{REQUIRED}.clusterSelectorTerms[0]"
EXPRESSION = f"{TERM}.propertySelector.matchExpressions"
TAINT = {"key": "a", "effect": "NoSchedule"}
BAD_LABEL = {"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"a": "b c"}}}]}


@pytest.mark.parametrize(
    ("manifest", "path"),
    [
        (placement(numberOfCluster=1), "spec.policy.numberOfCluster: unknown field (did you mean"),
        (placement(placementType="PickFixed", clusterNames=["A"]), "spec.policy.clusterNames[0]"),
        (placement(tolerations=[{"key": "a"}] * 2), "spec.policy.tolerations[1]"),
        (placement(tolerations=[{"key": "a", "effect": "NoExecute"}]), "tolerations[0].effect"),
        (placement(affinity={"clusterAffinity": {REQUIRED: BAD_LABEL}}), f"{TERM}.labelSelector"),
        (placement(affinity=needs(("a", "Is", 1))), f"{EXPRESSION}[0].operator: a Is 1"),
        (placement(affinity=needs(("a", "Eq", 1), ("a", "Ne", "1000m"))), f"{EXPRESSION}[1]"),
        (placement(affinity=needs(("a", "Eq", 1), ("a", "Eq", 2))), f"{EXPRESSION}[1]"),
        (placement(affinity=needs(("a", "Ge", 1), ("a", "Lt", 1))), f"{EXPRESSION}[1]"),
        (placement(affinity=needs((f"{FREE_CPU}/gpu", "Ge", 1))), f"{EXPRESSION}[0].name"),
        (placement(n=1, affinity=sorted_by("a", "Up")), "preference.propertySorter.sortOrder"),
        (placement(selectors=[apps()]), "spec.resourceSelectors[0].kind"),
        (placement(namespace="web"), "spec.resourceSelectors[0].kind"),
        (placement(selectors=[selector(name="a", labelSelector={})]), "[0].labelSelector"),
        (member("a", taints=[TAINT, TAINT]), "spec.taints[1]"),
        (member("a", taints=[TAINT | {"effect": "NoExecute"}]), "spec.taints[0].effect"),
        (table(eastus=-1), "spec.regions"),
    ],
)
def test_a_refusal_names_the_field(manifest, path):
    with pytest.raises(sim.InputError) as refusal:
        sim.Simulation().apply(manifest)
    assert path in str(refusal.value)


def test_a_dumped_member_whose_agent_was_alive_stays_alive():
    def dumped(name, heartbeat):
        conditions = [{"type": kind, "status": "True"} for kind in ("Joined", "Healthy")]
        agent = {
            "type": "MemberAgent",
            "conditions": conditions,
            "lastReceivedHeartbeat": heartbeat,
        }
        made = {"name": name, "creationTimestamp": "2025-01-01T00:00:00Z"}
        return member(name, status={"agentStatus": [agent]}) | {"metadata": made}

    fleet = dumped("silent", "2025-06-01T11:00:00Z"), dumped("alive", "2025-06-01T12:00:00Z")
    simulation = started(*fleet, seconds="300d")
    simulation.apply(placement())
    simulation.advance(1)
    assert clusters(simulation) == ["alive"]


def test_an_outage_lets_a_run_end_and_is_retried_when_it_is_over():
    objects = [located("a", "eastus"), table({"eastus": 503}), placement(n=1, affinity=needs_vms())]
    assert "HTTP status 503" in str(sim.run(objects).summary()["warnings"])
    simulation = started(*objects, seconds="1d")
    simulation.apply(table(eastus=10))
    simulation.advance(1000)
    assert clusters(simulation) == ["a"]


class OnePerRack(sim.FleetPlugin):
    reason = "its rack is taken"

    def post_batch(self, placement, state):
        return 1

    def filter(self, placement, members, state):
        racks = members.label("rack")
        return [rack not in racks[placement.bound] for rack in racks]

    def score(self, placement, members, state):
        return members.property("size")


def test_a_users_plugin_batches_filters_and_scores():
    racks = {"a": ("r1", 9), "b": ("r1", 8), "c": ("r2", 2), "d": ("r2", 1)}
    fleet = [member(name, {"rack": rack}, {"size": size}) for name, (rack, size) in racks.items()]
    simulation = started(*fleet, placement(n=3), plugins=[OnePerRack])
    scores = simulation.state()["placements"]["web"]["scores"]
    assert {name: each["affinity"] for name, each in scores.items()} == {"a": 9, "c": 2}
    assert "OnePerRack: its rack is taken" in str(simulation.explain("web"))


@pytest.mark.parametrize(
    ("point", "answer"),
    [("filter", None), ("score", float("nan")), ("score", 1e9), ("post_batch", 0)],
)
def test_a_plugins_bad_answer_names_it(point, answer):
    broken = type("Broken", (sim.FleetPlugin,), {point: lambda *_: answer})
    with pytest.raises(sim.PluginError, match=f"Broken, in {point} for web"):
        started(member("a"), placement(n=1), plugins=[broken])


def test_explain_says_why_each_cluster_was_refused_or_outscored():
    fleet = [member(name, {"zone": name[0]}, {"size": 1}) for name in ("a1", "a2", "b1", "b2")]
    fleet += [
        member("small", properties={"size": 0}),
        member("tainted", properties={"size": 1}, taints=[TAINT]),
    ]
    simulation = started(*fleet, placement(n=2, affinity=needs(("size", "Ge", 1)), **SPREAD))
    before, said = simulation.state(), str(simulation.explain("web"))
    for line in (
        "b2 (affinity score: 0, topology spread score: -1)",
        "required cluster affinity terms (size Ge 1)",
        "taint a is not tolerated",
        'spread constraint "zone" (max skew 1)',
        'Cluster "a1" does not score high enough (affinity score: 0, topology spread score: 1)',
    ):
        assert line in said
    assert simulation.state() == before


@needs_samples
def test_the_samples_load():
    simulation = started(SAMPLES / "fleet")
    assert clusters(simulation, "crp-4") == ["kind-cluster-1"]
    assert "not a member of the fleet" in str(simulation.explain("team-a-crp"))


def test_a_member_that_is_marked_for_deletion_is_replaced_at_once():
    simulation = started(member("a"), member("b"), placement(n=1))
    leaving = member("b")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:01Z"
    simulation.apply(leaving)
    simulation.advance(1)
    assert clusters(simulation) == ["a"]


def test_skew_is_over_all_members_again_once_the_policy_allows_them_all():
    terms = {"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"zone": "x"}}}]}
    only_x = placement(n=1, affinity={"clusterAffinity": {REQUIRED: terms}})
    simulation = started(member("a", {"zone": "x"}), member("b", {"zone": "y"}), only_x)
    assert simulation.result().metric("clusters.skew.by_key.zone.final") == 0
    simulation.apply(placement(n=1))
    simulation.advance(1)
    assert simulation.result().metric("clusters.skew.by_key.zone.final") == 1
