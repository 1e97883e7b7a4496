"""What the reference cases leave out."""

import numpy as np
import pytest

import sim
from tests.manifests import deployment, job, started
from tests.paths import SAMPLES, needs_samples
from tests.tiers.multicluster.karmada.builders import (
    AGGREGATED,
    DYNAMIC,
    STATIC,
    cluster,
    karmada,
    policy,
    preempting,
    shares,
    with_nodes,
)

TERM = {"affinityName": "a", "clusterNames": ["a"]}
BY_CLUSTER = {"spreadByField": "cluster", "maxGroups": 1}


def warnings_of(simulation):
    return "\n".join(simulation.result().summary()["warnings"])


def pods_of(simulation):
    return simulation.result().summary()["pods"]


@pytest.mark.parametrize(
    ("placement", "path"),
    [
        ({"clusterAffinity": {}, "clusterAffinities": [TERM]}, "clusterAffinities: cannot"),
        ({"clusterAffinities": [TERM, TERM]}, "clusterAffinities[1].affinityName"),
        ({"clusterAffinity": {"clusterName": ["a"]}}, "clusterAffinity.clusterName: unknown field"),
        (
            {"spreadConstraints": [{"minGroups": 3, "maxGroups": 2}]},
            "spreadConstraints[0].maxGroups",
        ),
        ({"spreadConstraints": [{"minGroups": -1}]}, "spreadConstraints[0].minGroups"),
        ({"spreadConstraints": [BY_CLUSTER, BY_CLUSTER]}, "spreadConstraints[1].spreadByField"),
        ({"spreadConstraints": [{"spreadByField": "zone"}]}, "spreadConstraints: one by zone"),
        (
            {"spreadConstraints": [BY_CLUSTER | {"spreadByLabel": "rack"}]},
            "spreadConstraints[0].spreadByLabel",
        ),
        (
            DYNAMIC | {"clusterAffinities": [TERM | {"overflowAffinities": [TERM]}]},
            "clusterAffinities[0].overflowAffinities[0].affinityName",
        ),
        (
            {"replicaScheduling": {"replicaSchedulingType": "Divide"}},
            "replicaScheduling.replicaSchedulingType",
        ),
    ],
)
def test_an_invalid_placement_is_refused_with_its_path(placement, path):
    simulation = started(cluster("a", 4), deployment("web", 1))
    with pytest.raises(sim.InputError) as refusal:
        simulation.apply([policy({}, "web"), policy(placement)])
    assert f"PropagationPolicy all: spec.placement.{path}" in str(refusal.value)
    simulation.advance(1)
    assert shares(simulation) == {}


@pytest.mark.parametrize("flag", ["enable-scheduler-estimator", "feature-gates"])
def test_a_bad_flag_is_refused(flag):
    with pytest.raises(sim.InputError, match=f"karmadaScheduler: extraArgs.{flag}: expected"):
        sim.Simulation().apply(karmada(**{flag: "maybe"}))


def test_a_toleration_needs_no_key_and_the_operators_object_no_name():
    config = {key: value for key, value in karmada().items() if key != "metadata"}
    tainted = cluster("a", 4, taints=[{"key": "x", "effect": "NoSchedule"}])
    given = policy({"clusterTolerations": [{"effect": "NoSchedule"}]})
    assert shares(started(config, tainted, given, deployment("web", 1))) == {"web": {"a": 1}}


def test_a_policy_selects_in_its_own_namespace_only():
    given = policy({})
    given["spec"]["resourceSelectors"][1]["namespace"] = "other"
    with pytest.raises(sim.InputError, match=r"spec.resourceSelectors\[1\].namespace"):
        sim.Simulation().apply(given)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (policy({}, failover={"cluster": {}}), "spec.failover is not simulated"),
        (karmada(["PriorityBasedSchedulin"]), "did you mean PriorityBasedScheduling?"),
        (karmada(plugins="*,-Locality"), "there is no plugin Locality"),
        (karmada(feature_gates="Failover=true"), "the feature gate Failover is not simulated"),
        (
            cluster("b") | {"status": {"resourceSummary": {"allocatable": {"cpu": 4}}}},
            "has no pods",
        ),
        (preempting()[1], "schedulePriority is ignored"),
    ],
)
def test_what_has_no_effect_gets_a_warning(given, text):
    assert text in warnings_of(started(cluster("a", 4), deployment("web", 1), given))


@pytest.mark.parametrize(
    ("flag", "member", "placed"), [("false", "small", 0), ("true", "large", 1)]
)
def test_only_the_node_estimator_sees_that_no_node_is_large_enough(flag, member, placed):
    members = [*with_nodes("small", *[8] * 10), *with_nodes("large", 16)]
    config = karmada(enable_scheduler_estimator=flag)
    simulation = started(config, *members, policy(AGGREGATED), deployment("big", 1, cpu=12))
    assert shares(simulation) == {"big": {member: 1}}
    assert pods_of(simulation)["placed"] == placed


def test_a_burst_sees_the_nodes_that_earlier_bindings_took():
    members = [*with_nodes("a", 12, *[8] * 10), *with_nodes("b", 12)]
    burst = [deployment(name, 1, cpu=12) for name in ("one", "two")]
    simulation = started(*members, policy(AGGREGATED), *burst)
    assert shares(simulation) == {"one": {"a": 1}, "two": {"b": 1}}


@pytest.mark.parametrize(
    "member", [[cluster("a", 4)], with_nodes("a", 4)], ids=["summary", "nodes"]
)
def test_a_finished_job_gives_its_room_back(member):
    simulation = started(*member, policy(DYNAMIC), job("first", 4, 100), job("second", 4, 100))
    assert shares(simulation) == {"first": {"a": 4}, "second": {}}
    simulation.advance(400)
    assert shares(simulation) == {"first": {"a": 4}, "second": {"a": 4}}
    # The retries are 5 ms, 10 ms, 20 ms ... apart, and the 15th is the first after 100 s.
    assert simulation.result().metric("latency.max") == pytest.approx(0.005 * (2**15 - 1), abs=0.1)


def test_with_priorities_a_binding_without_room_waits_for_the_flush():
    gate = karmada(["PriorityBasedScheduling"])
    jobs = [job("first", 4, 1000), job("second", 4, 1)]
    simulation = started(gate, cluster("a", 4), policy(DYNAMIC), *jobs, seconds=2000)
    assert simulation.result().metric("latency.max") == 4 * 330


def test_fruitless_retries_do_not_keep_a_run_alive():
    result = sim.run([cluster("a", 4), policy(DYNAMIC), deployment("web", 5)])
    assert (result.metric("simulated_seconds"), result.metric("pods.never_placed")) == (0, 5)


def test_a_finished_job_does_not_run_again_in_a_cluster_that_joins():
    simulation = started(cluster("a", 4), policy({}), job("once", 1, 10), seconds=20)
    simulation.apply(cluster("b", 4))
    simulation.advance(20)
    assert shares(simulation) == {"once": {"a": 1}}


def test_changing_the_strategy_makes_no_replicas_but_those_placed():
    simulation = started(cluster("a", 40), cluster("b", 40), policy(STATIC), deployment("web", 6))
    simulation.apply(policy({}))
    simulation.advance(1)
    assert shares(simulation) == {"web": {"a": 6, "b": 6}}
    assert pods_of(simulation)["submitted"] == pods_of(simulation)["placed"] == 12


def test_a_cluster_that_comes_back_runs_its_share_again():
    simulation = started(cluster("a", 4), cluster("b", 4), policy(DYNAMIC), deployment("web", 8))
    simulation.delete(cluster("b"))
    simulation.advance(1)
    assert pods_of(simulation)["never_placed"] == 4
    simulation.apply(cluster("b", 4))
    simulation.advance(1)
    assert (pods_of(simulation)["placed"], pods_of(simulation)["never_placed"]) == (12, 0)


@pytest.mark.parametrize("uid", ["a", "b", "0f1e-77", "0f1e-78"])
def test_a_full_tie_goes_by_the_hash_of_the_uid(uid):
    hashed = 2166136261
    for byte in uid.encode():
        hashed = (hashed ^ byte) * 16777619 % 2**32
    web = deployment("web", 1) | {"metadata": {"name": "web", "uid": uid}}
    simulation = started(cluster("a"), cluster("b"), policy(STATIC), web)
    assert shares(simulation) == {"web": {"ab"[hashed % 2]: 1}}


def test_the_node_estimator_follows_nodes_that_come_and_are_cordoned():
    member, small, large = with_nodes("a", 8, 16)
    members = [member, small, *with_nodes("b", 8, 8)]
    simulation = started(*members, policy(DYNAMIC), deployment("big", 1, cpu=12))
    for cordoned, expected in ((True, {}), (False, {"a": 1})):
        simulation.apply(large | {"spec": {"unschedulable": cordoned}})
        simulation.advance(1200)
        assert shares(simulation) == {"big": expected}


def test_reported_resource_models_shrink_by_what_is_placed():
    models = [{"grade": n, "ranges": [{"name": "cpu", "min": 4 * n}]} for n in (0, 1)]
    member = cluster("a", 100, resourceModels=models)
    member["status"]["resourceSummary"]["allocatableModelings"] = [{"grade": 1, "count": 3}]
    sizes = {"one": 4, "two": 3, "three": 2}
    simulation = started(member, policy(DYNAMIC), *(deployment(k, n, 2) for k, n in sizes.items()))
    assert shares(simulation) == {"one": {"a": 4}, "two": {}, "three": {"a": 2}}


def test_a_daemon_set_goes_to_every_chosen_cluster():
    agent = deployment("agent", 1) | {"kind": "DaemonSet"}
    given = policy(DYNAMIC)
    given["spec"]["resourceSelectors"][0]["kind"] = "DaemonSet"
    simulation = started(*with_nodes("a", 4, 4), *with_nodes("b", 4), given, agent)
    assert pods_of(simulation)["placed"] == 3


@pytest.mark.parametrize(("priority", "evicted"), [(999_999_999, True), (10**9, False)])
def test_a_priority_of_a_billion_is_never_preempted(priority, evicted):
    simulation = started(*preempting(), cluster("a", 4), deployment("old", 4, priority=priority))
    simulation.apply(deployment("new", 4, priorityClassName="system-cluster-critical"))
    simulation.advance(1)
    assert shares(simulation)["new" if evicted else "old"] == {"a": 4}
    assert pods_of(simulation)["preempted"] == 4 * evicted


def test_of_equal_victims_the_younger_goes():
    victims = [deployment(name, 2, priority=1) for name in ("older", "younger")]
    simulation = started(*preempting(), cluster("a", 4), *victims)
    simulation.apply(deployment("urgent", 2, priority=2))
    simulation.advance(1)
    assert shares(simulation) == {"older": {"a": 2}, "younger": {}, "urgent": {"a": 2}}


def test_a_victim_keeps_its_other_clusters():
    members = [cluster("a", 4), cluster("b", 4)]
    simulation = started(*preempting(DYNAMIC), *members, deployment("wide", 8, priority=1))
    simulation.apply(deployment("urgent", 1, priority=2))
    simulation.advance(1)
    assert shares(simulation) == {"wide": {"a": 4}, "urgent": {"b": 1}}


def test_victims_in_their_grace_period_are_not_counted_twice():
    victims = [deployment(f"low-{number}", 1, cpu=4, priority=1) for number in range(4)]
    simulation = started(*preempting(), *with_nodes("a", 4, 4, 4, 4), *victims)
    for name in ("first", "second"):
        simulation.apply(deployment(name, 1, cpu=4, priority=2))
        simulation.advance(5)
    simulation.advance(60)
    assert (pods_of(simulation)["preempted"], pods_of(simulation)["placed"]) == (2, 6)


class Cheapest(sim.KarmadaPlugin):
    reason = "cluster(s) had no price"

    def filter(self, binding, clusters):
        return clusters.label("price").astype(bool)

    def score(self, binding, clusters):
        return -clusters.label("price").astype(int)


class HalfFull(sim.KarmadaPlugin):
    def max_replicas(self, requirements, clusters):
        spare = clusters.free["cpu"] - clusters.allocatable["cpu"] / 2
        return np.maximum(spare // requirements.requests["cpu"], 0)


PRICED = [cluster("a", 9, {"price": "5"}), cluster("b", 8, {"price": "2"}), cluster("c", 20)]


@pytest.mark.parametrize(("flag", "chosen"), [("*", "b"), ("*,-Cheapest", "c")])
def test_a_plugin_filters_and_scores_unless_it_is_switched_off(flag, chosen):
    objects = [karmada(plugins=flag), *PRICED, policy({"spreadConstraints": [BY_CLUSTER]})]
    simulation = started(*objects, deployment("web", 1), plugins=[Cheapest])
    assert shares(simulation) == {"web": {chosen: 1}}


def test_a_plugin_can_be_an_estimator():
    workloads = [deployment("one", 4), deployment("two", 1)]
    simulation = started(cluster("a", 8), policy(DYNAMIC), *workloads, plugins=[HalfFull])
    assert shares(simulation) == {"one": {"a": 4}, "two": {}}


def test_a_bad_answer_names_the_plugin_and_the_binding():
    class Short(sim.KarmadaPlugin):
        def score(self, binding, clusters):
            return [1]

    with pytest.raises(sim.PluginError, match="Short, in score for Deployment/default/web"):
        started(*PRICED, policy(AGGREGATED), deployment("web", 1), plugins=[Short])


def test_explain_says_why_each_cluster_gets_nothing():
    tainted = cluster("d", 50, taints=[{"key": "x", "effect": "NoSchedule"}])
    placement = DYNAMIC | {"spreadConstraints": [BY_CLUSTER]}
    members = [*PRICED, tainted, cluster("e", 0, {"price": "1"})]
    simulation = started(*members, policy(placement), deployment("web", 3), plugins=[Cheapest])
    text = " ".join(repr(simulation.explain("web")).split())
    # The cheapest has no room, so the roomiest takes its place.
    assert "It has: 3 in a" in text
    assert "TaintToleration: cluster(s) had untolerated taint d" in text
    assert "Cheapest: cluster(s) had no price c" in text
    assert "e -1 0 0 0 no room" in text
    assert "b -2 0 8 0 left out by the spread constraints: less room" in text


@pytest.mark.parametrize("made", [cluster, lambda name, cpu: with_nodes(name, cpu)])
def test_explain_gives_the_reason_of_a_settled_binding_and_not_its_locality(made):
    placement = DYNAMIC | {"spreadConstraints": [BY_CLUSTER]}
    simulation = started(policy(placement))
    for name, cpu in (("a", 8), ("b", 8), ("c", 6)):
        simulation.apply(made(name, cpu))
    simulation.apply(deployment("web", 4))
    simulation.advance(1)
    *_, a, b, c = (line.split() for line in simulation.explain("web").to_dict()["tiers"]["Karmada"])
    assert (a[:4], a[-1]) == (["a", "0", "4", "8"], "4")
    assert " ".join(b).endswith("a tie goes by name")
    assert " ".join(c).endswith("less room")


def test_explain_names_the_victims_and_evicts_none():
    config, given = preempting()
    workloads = [deployment("low", 4, priority=1)]
    simulation = started(karmada(["PriorityBasedScheduling"]), given, cluster("a", 4), *workloads)
    simulation.apply(deployment("urgent", 2, priority=2))
    simulation.advance(1)
    simulation.apply(config)
    before = simulation.state()
    assert "Deployment/default/low (priority 1): 4 in a" in repr(simulation.explain("urgent"))
    assert simulation.state() == before


@needs_samples
def test_the_samples():
    folder = SAMPLES / "karmada"
    members = [cluster(name, 4) for name in ("member1", "member2", "cluster1", "cluster2")]
    assert shares(started(folder / "nginx-deployment.yaml", *members)) == {}
    simulation = started(*sorted(folder.glob("nginx-*")), *members)
    assert shares(simulation) == {"nginx": {"member1": 1, "member2": 1}}
    simulation = started(folder, *members)
    assert "just support cluster and region spread constraint" in repr(simulation.explain("nginx"))
