"""Deployments and ReplicaSets."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.controllers.workloads import replica_set
from tests.controllers.support import (
    dumped,
    dumped_pod,
    play,
    ready_over_time,
    rolling,
    running,
    submitted,
    warnings_of,
)
from tests.manifests import HOST, deployment, node, owned_by, placed, pod, spread, started, workload
from tests.properties import examples

NODES = [node(f"n{i}", cpu=64) for i in range(3)]
RESTART = {"at": 100, "restart": "deployment/web"}
NO_GRACE = {"terminationGracePeriodSeconds": 0}


@pytest.mark.parametrize(
    ("spec", "made", "least_ready"),
    [
        ({}, [100, 100, 110, 110], 3),
        ({"strategy": rolling(1, 0)}, [100, 110, 120, 130], 4),
        ({"strategy": rolling(0, 2)}, [100, 100, 110, 110], 2),
        ({"strategy": rolling("100%", 0)}, [100] * 4, 4),
        ({"strategy": rolling(0, "10%")}, [100, 110, 120, 130], 3),
        ({"strategy": rolling(1, 0), "minReadySeconds": 20}, [100, 130, 160, 190], 4),
        ({"strategy": {"type": "Recreate"}}, [130] * 4, 0),
        ({"paused": False, "strategy": rolling("1%", "24%")}, [100, 110, 120, 130], 4),
    ],
)
def test_the_pace_of_a_rollout(spec, made, least_ready):
    result = play(NODES, workload("Deployment", replicas=4, **spec), events=[RESTART])
    assert submitted(result) == [0] * 4 + made
    assert result.metric("available[deployment/default/web].min") == least_ready / 4
    assert running(result).index.tolist() == [4, 5, 6, 7]


@examples(40)
@given(st.integers(1, 12), st.integers(0, 4), st.integers(0, 4), st.integers(1, 40))
def test_overlapping_rollouts_keep_within_surge_and_unavailable(replicas, surge, unavailable, gap):
    unavailable = unavailable if surge else unavailable + 1
    web = workload(
        "Deployment", replicas=replicas, strategy=rolling(surge, unavailable), pod_spec=NO_GRACE
    )
    result = play(NODES, web, events=[RESTART, RESTART | {"at": 100 + gap}])
    pods = result.pods
    for time in set(submitted(result)):
        alive = (pods["submitted_seconds"] <= time) & ~(pods["ended_seconds"] <= time)
        assert alive.sum() <= replicas + surge
    ready = [count for time, count in ready_over_time(result).items() if time >= 10]
    assert min(ready) >= replicas - unavailable
    assert ready[-1] == replicas
    assert (running(result)["submitted_seconds"] >= 100 + gap).all()


def test_a_rollout_with_no_room_to_surge_is_named():
    result = play(node("n", cpu=2), workload("Deployment", replicas=2), events=[RESTART])
    assert "deployment/default/web: the rollout is stuck, with 2 old" in warnings_of(result)
    assert result.metric("pods.never_placed") == 1


def test_scaling_in_a_stuck_rollout_is_shared_in_proportion():
    """The example of Kubernetes' documentation: 8 and 5 become 11 and 7."""
    spec = {"replicas": 10, "strategy": rolling(3, 2)}
    events = [
        {"at": 100, "apply": workload("Deployment", cpu=100, **spec)},
        {"at": 200, "scale": {"deployment/web": 15}},
    ]
    result = play(NODES, workload("Deployment", **spec), events=events)
    assert (len(running(result)), result.metric("pods.unplaceable")) == (11, 7)


def test_a_paused_deployment_scales_and_does_not_roll():
    events = [
        {"at": 50, "patch": {"deployment/web": {"spec": {"paused": True}}}},
        RESTART,
        {"at": 200, "scale": {"deployment/web": 3}},
    ]
    assert submitted(play(NODES, workload("Deployment", replicas=2), events=events)) == [0, 0, 200]


def test_a_manifest_without_replicas_keeps_the_present_number():
    events = [{"at": 100, "apply": workload("Deployment", image="v2")}]
    result = play(NODES, workload("Deployment", replicas=5), events=events)
    assert len(running(result)) == 5
    assert running(result)["submitted_seconds"].min() == 100


@pytest.mark.parametrize(
    ("pod_fields", "container_fields", "rolls"),
    [
        (
            {"dnsPolicy": "ClusterFirst", "securityContext": {}, "restartPolicy": "Always"},
            {},
            False,
        ),
        (
            {},
            {"imagePullPolicy": "IfNotPresent", "resources": {"requests": {"cpu": "1000m"}}},
            False,
        ),
        ({}, {"resources": {"requests": {"cpu": "1001m"}}}, True),
        ({}, {"env": [{"name": "MODE", "value": "new"}]}, True),
        (NO_GRACE, {}, True),
    ],
)
def test_what_the_api_server_fills_in_starts_no_rollout(pod_fields, container_fields, rolls):
    stored = workload("Deployment", pod_spec=pod_fields)
    stored["spec"]["template"]["spec"]["containers"][0] |= container_fields
    result = play(
        NODES,
        stored,
        events=[
            {
                "at": 100,
                "apply": workload(
                    "Deployment",
                ),
            }
        ],
    )
    assert len(result.pods) == 1 + rolls


def test_a_rollback_takes_up_the_old_hash():
    simulation, hashes = started(*NODES), []
    for image in ("v1", "v2", "v1"):
        simulation.apply(workload("Deployment", image=image))
        simulation.advance(60)
        (name,) = placed(simulation)
        hashes.append(name.split("-")[1])
    assert hashes[0] == hashes[2] != hashes[1]


def test_a_deleted_deployment_takes_its_pods_and_can_come_back():
    web = workload("Deployment", replicas=2)
    events = [{"at": 100, "delete": "deployment/web"}, {"at": 101, "apply": web}]
    result = play(NODES, web, events=events)
    assert result.pods["state"].tolist() == ["deleted"] * 2 + ["running"] * 2


def test_many_rollouts_leave_the_right_pods():
    events = [RESTART | {"at": 100 * n} for n in range(1, 16)]
    result = play(NODES, workload("Deployment", replicas=2), events=events)
    assert (len(result.pods), len(running(result))) == (32, 2)


def test_a_preempted_replica_comes_back():
    urgent = {"at": 100, "apply": pod("urgent", cpu=2, run=60, priority=10)}
    result = play(node("n", cpu=2), workload("Deployment", replicas=2), events=[urgent])
    assert ready_over_time(result) == {0: 0, 10: 2, 100: 0, 210: 2}


def survivors(*pods, replicas, owned=True):
    made = workload("ReplicaSet", replicas=replicas)
    simulation = started(*NODES, owned_by("Deployment/web", made) if owned else made, *pods)
    return set(placed(simulation))


def member(name, on, cost=None, date=None):
    made = dumped_pod(name, on, "ReplicaSet/web")
    if cost:
        made["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"] = cost
    if date:
        made["metadata"]["creationTimestamp"] = made["status"]["startTime"] = date
    return made


def test_the_order_of_deletion():
    old, older = "2026-02-01T00:00:00Z", "2025-01-01T00:00:00Z"
    pending = member("pending", "")
    pending["spec"]["schedulingGates"] = [{"name": "wait"}]
    pods = [
        member("dear", "n0", cost="5"),
        member("oldest", "n1", date=older),
        member("old", "n2", date=old),
        member("crowded", "n0", date=older),
        member("cheap", "n3", cost="-5", date=older),
        pending,
    ]
    names = [each["metadata"]["name"] for each in pods]
    for replicas in range(7):
        assert survivors(*pods, replicas=replicas) == set(names[:replicas])
    # A ReplicaSet with no owner does not look at how many pods a node has.
    assert survivors(*pods, replicas=3, owned=False) == {"dear", "oldest", "crowded"}


@pytest.mark.slow
def test_a_rollout_can_leave_a_node_empty_if_old_pods_stop_at_once():
    def layouts(grace):
        spec = spread(HOST, "web") | {"terminationGracePeriodSeconds": grace}
        inputs = [[node(name, 16) for name in "abc"], deployment("web", 5, "500m", **spec)]
        inputs.append({"events": [{"at": 60, "restart": "deployment/web"}]})
        results = (sim.run(*inputs, seed=seed) for seed in range(40))
        return {tuple(sorted(Counter(running(result)["node"]).values())) for result in results}

    assert layouts(0) == {(1, 2, 2), (1, 1, 3), (2, 3)}
    assert layouts(30) == {(1, 2, 2), (1, 1, 3)}


@pytest.mark.parametrize("seed", range(4))
def test_the_lasting_heap_deletes_as_a_fresh_ranking_does(seed, monkeypatch):
    class Afresh(replica_set.DeletionOrder):
        def take(self, count, related):
            self._heap, self._touched = [], dict(self._controller.pods.active)
            return super().take(count, related)

    def pods():
        events = [{"at": 30 * n, "scale": {"deployment/web": 20 + 5 * n}} for n in (1, 2, 3)]
        events += [RESTART, {"at": 125, "fail": "n1", "for": 30}]
        web = workload("Deployment", replicas=20, strategy=rolling(2, 1))
        return play(NODES, web, events=events, seed=seed).pods

    fast = pods()
    monkeypatch.setattr(replica_set, "DeletionOrder", Afresh)
    assert fast.equals(pods())


@pytest.mark.parametrize("owners", [0, 1, 2])
def test_dumped_pods_are_adopted_whichever_owners_were_dumped(owners):
    hashed = {"pod-template-hash": "abc"}
    pods = [dumped_pod(f"web-abc-{i}", "n0", "ReplicaSet/web-abc", hashed) for i in range(2)]
    own = workload("ReplicaSet", replicas=2)
    own["metadata"]["name"] = "web-abc"
    own["spec"]["template"]["metadata"]["labels"] |= hashed
    above = [dumped(workload("Deployment", replicas=2)), dumped(own, "Deployment/web")][:owners]
    result = play(NODES, pods, above, events=[{"at": 100, "drain": "n0"}])
    assert submitted(result) == [0, 0, 100, 100]
    assert Counter(running(result)["workload"]) == {"deployment/default/web": 2}


def test_a_replica_set_adopts_a_bare_pod():
    simulation = started(*NODES, pod("stray", labels={"app": "web"}), workload("ReplicaSet"))
    assert list(placed(simulation)) == ["stray"]


def test_a_deadline_in_a_deployment_s_pods_is_refused():
    with pytest.raises(sim.InputError, match="activeDeadlineSeconds: only a Job's"):
        sim.run(NODES, workload("Deployment", pod_spec={"activeDeadlineSeconds": 5}))
