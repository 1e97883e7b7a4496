"""Each framework makes its pods, with Kueue and without."""

import pytest

import sim
from tests.manifests import node, placed, pod
from tests.tiers.kueue.builders import (
    QUEUE,
    admitted,
    configuration,
    kueue,
    manifest,
    operator,
    queue,
    queued_job,
    simulate,
    template,
    warned,
    workloads,
)

POD = template()
APP = {"metadata": {"labels": {"app": "x"}}} | POD
SET = {"replicas": 3, "selector": {"matchLabels": {"app": "x"}}, "template": APP}
RAY = {
    "headGroupSpec": {"template": POD},
    "workerGroupSpecs": [{"groupName": "w", "replicas": 2, "template": POD}],
}
THREE = {"parallelism": 3, "template": POD}


def roles(field, first="Master"):
    return {field: {first: {"template": POD}, "Worker": {"replicas": 2, "template": POD}}}


KINDS = {
    "Job": ("batch/v1", THREE),
    "JobSet": (
        "jobset.x-k8s.io/v1alpha2",
        {"replicatedJobs": [{"name": "w", "template": {"spec": THREE}}]},
    ),
    "MPIJob": ("kubeflow.org/v2beta1", roles("mpiReplicaSpecs", "Launcher")),
    "PyTorchJob": ("kubeflow.org/v1", roles("pytorchReplicaSpecs")),
    "PaddleJob": ("kubeflow.org/v1", roles("paddleReplicaSpecs")),
    "XGBoostJob": ("kubeflow.org/v1", roles("xgbReplicaSpecs")),
    "TFJob": ("kubeflow.org/v1", roles("tfReplicaSpecs", "PS")),
    "RayCluster": ("ray.io/v1", RAY),
    "RayJob": (
        "ray.io/v1",
        {"rayClusterSpec": RAY, "submissionMode": "HTTPMode", "shutdownAfterJobFinishes": True},
    ),
    "AppWrapper": (
        "workload.codeflare.dev/v1beta2",
        {"components": [{"template": {"kind": "Job", "spec": THREE}}]},
    ),
    "LeaderWorkerSet": (
        "leaderworkerset.x-k8s.io/v1",
        {"leaderWorkerTemplate": {"size": 3, "workerTemplate": POD}},
    ),
    "Deployment": ("apps/v1", SET),
    "StatefulSet": ("apps/v1", SET),
}
GATED = ("Deployment", "StatefulSet")


def one(kind, name="x", **meta):
    return manifest(KINDS[kind][0], kind, name, KINDS[kind][1], **meta)


def nodes_of(simulation):
    return sorted(each or "" for each in placed(simulation).values())


@pytest.mark.parametrize("kind", KINDS)
def test_it_makes_pods_without_kueue(kind):
    simulation = simulate(node("n"), one(kind, queue=None))
    assert nodes_of(simulation) == ["n"] * 3
    simulation.delete(one(kind))
    simulation.advance(60)
    assert not placed(simulation)


@pytest.mark.parametrize("kind", KINDS)
def test_it_waits_for_quota_and_then_runs_on_its_flavor(kind):
    taint = {"key": "spot", "effect": "NoSchedule"}
    flavor = kueue("ResourceFlavor", "spot", nodeLabels={"pool": "spot"}, tolerations=[taint])
    nodes = node("a", cpu=64), node("spot", labels={"pool": "spot"}, taints=[taint])
    setup = operator(), flavor, queue(cpu=3, flavors=["spot"]), queued_job("first", cpu=3, run=100)
    simulation = simulate(*nodes, *setup, one(kind))
    assert admitted(simulation) == ["first"]
    assert nodes_of(simulation).count("spot") == 1
    assert ("" in nodes_of(simulation)) == (kind in GATED)
    simulation.advance(200)
    assert nodes_of(simulation) == ["spot"] * 3
    assert simulation.result().summary()["latency"]["max"] == pytest.approx(100)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - GATED))
def test_its_quota_returns_when_it_finishes(kind):
    jobs = one(kind, run=50), one(kind, "y", run=50)
    result = simulate(node("n"), operator(), queue(cpu=3), *jobs, seconds=500).result()
    assert result.workloads["ended_seconds"].tolist() == [50, 100]
    assert result.summary()["pods"]["placed"] == 6


@pytest.mark.parametrize("kind", KINDS)
def test_it_comes_back_after_a_preemption(kind):
    setup = queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"})
    simulation = simulate(node("n", cpu=8), operator(), setup, one(kind))
    simulation.apply(queued_job("urgent", cpu=3, priority=9, run=100))
    simulation.advance(60)
    assert nodes_of(simulation).count("n") == 1
    simulation.advance(60)
    assert nodes_of(simulation) == ["n"] * 3
    assert simulation.result().summary()["pods"]["preempted"] == 3


def member(name, team="red", total=2):
    labels = {QUEUE: "a", "kueue.x-k8s.io/pod-group-name": "g", "team": team}
    made = pod(name, labels=labels, run=10)
    made["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = str(total)
    return made


def test_a_pod_group_starts_once_it_is_whole():
    simulation = simulate(node("n"), operator(), queue(), member("p"))
    assert placed(simulation) == {"p": None}
    assert "has 1 of its 2 pods" in repr(simulation.explain("p"))
    simulation.apply(member("q"))
    simulation.advance(1)
    assert placed(simulation) == {"p": "n", "q": "n"}
    simulation.advance(20)
    assert workloads(simulation.result()).loc["g", "state"] == "finished"


def test_a_mismatch_in_a_group_is_reported():
    setup = operator(labelKeysToCopy=[{"key": "team"}]), queue()
    result = simulate(node("n"), *setup, member("p"), member("q", "blue")).result()
    assert warned(result, "differ in the label team")
    assert result.summary()["pods"]["never_placed"] == 2


def test_pods_with_no_run_time_end_with_their_job():
    timed = {"metadata": {"annotations": {"schedsim.io/run-time": "20"}}} | POD
    spec = {"tfReplicaSpecs": {"PS": {"template": POD}, "Worker": {"template": timed}}}
    result = sim.run(node("n"), manifest("kubeflow.org/v1", "TFJob", "x", spec, queue=None))
    assert result.pods["state"].tolist() == ["finished"] * 2


def test_a_disrupted_pod_is_replaced():
    simulation = simulate(node("n"), one("RayCluster", queue=None))
    simulation.delete(pod("x-w-1"))
    simulation.advance(1)
    assert placed(simulation)["x-w-1"] == "n"


SWEEP = manifest("tuning.example.com/v1", "Sweep", "s", {"trials": 3, "trial": POD}, run=10)
LESSON = {
    "apiVersion": "schedsim.io/v1",
    "kind": "Framework",
    "metadata": {"name": "sweep"},
    "spec": {
        "group": "tuning.example.com",
        "kind": "Sweep",
        "podSets": [{"name": "trial", "template": "spec.trial", "count": "spec.trials"}],
    },
}
LISTED = [
    operator(
        externalFrameworks=[{"group": "tuning.example.com", "resource": "sweeps", "version": "v1"}]
    ),
    configuration(integrations={"externalFrameworks": ["Sweep.v1.tuning.example.com"]}),
]


@pytest.mark.parametrize("listing", LISTED)
def test_a_taught_kind_is_queued_if_it_is_listed(listing):
    simulation = simulate(node("n"), SWEEP, LESSON, listing, queue(cpu=2))
    assert simulation.state()["workloads"]["Sweep/default/s"]["counts"] == {"trial": 3}
    assert not placed(simulation)
    simulation.apply(queue(cpu=3))
    simulation.advance(1)
    assert nodes_of(simulation) == ["n"] * 3
    simulation.delete(SWEEP)
    assert not simulation.state()["workloads"]


def test_a_taught_kind_that_is_not_listed_runs_unqueued():
    result = sim.run(node("n"), SWEEP, LESSON, queue(cpu=1))
    assert result.summary()["pods"]["placed"] == 3
    assert warned(result, "its framework (Sweep) is not in Kueue's integrations")


def test_a_kind_that_was_not_taught_gets_a_warning():
    assert warned(simulate(SWEEP, queue()).result(), "unless a Framework describes")


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({}, "spec.pytorchReplicaSpecs"),
        (
            {"pytorchReplicaSpecs": {"Worker": {"replicas": "x", "template": POD}}},
            "Worker.replicas",
        ),
        ({"pytorchReplicaSpecs": {"Worker": {"replicas": 10**7, "template": POD}}}, "limit"),
        ({"pytorchReplicaSpecs": {"Worker": {"template": {}}}}, "Worker.template.spec.containers"),
    ],
)
def test_a_bad_job_is_refused_by_its_field(spec, field):
    with pytest.raises(sim.InputError, match=f"PyTorchJob x.*{field}"):
        simulate(manifest("kubeflow.org/v1", "PyTorchJob", "x", spec))


@pytest.mark.parametrize(
    ("kind", "fields", "unread"),
    [
        ("JobSet", {"managedBy": "kueue.x-k8s.io/multikueue"}, "spec.managedBy"),
        ("JobSet", {"managedBy": "jobset.sigs.k8s.io/jobset-controller"}, None),
        ("JobSet", {"startupPolicy": {"startupPolicyOrder": "InOrder"}}, "startupPolicyOrder"),
        ("JobSet", {"startupPolicy": {"startupPolicyOrder": "AnyOrder"}}, None),
        ("MPIJob", {"runPolicy": {"managedBy": "example.com/mine"}}, "runPolicy.managedBy"),
        ("TFJob", {"runPolicy": {"activeDeadlineSeconds": 60}}, "activeDeadlineSeconds"),
        ("RayCluster", {"enableInTreeAutoscaling": True}, "enableInTreeAutoscaling"),
        ("RayCluster", {"enableInTreeAutoscaling": False}, None),
    ],
)
def test_what_only_the_real_operator_acts_on_gets_a_warning(kind, fields, unread):
    api_version, spec = KINDS[kind]
    given = manifest(api_version, kind, "x", spec | fields, queue=None, run=60)
    result = simulate(node("n"), given).result()
    assert result.metric("pods.placed") == 3
    assert warned(result, f"{unread} is not modelled") if unread else not warned(result, "")


def test_a_job_sets_dependencies_and_exclusive_topology_get_a_warning():
    first = {"name": "a", "template": {"spec": THREE}}
    second = first | {"name": "b", "dependsOn": [{"name": "a", "status": "Complete"}]}
    given = manifest(KINDS["JobSet"][0], "JobSet", "x", {"replicatedJobs": [first, second]})
    given["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    result = simulate(node("n"), given).result()
    assert warned(result, "dependsOn is not modelled")
    assert warned(result, "exclusive-topology is not modelled")
