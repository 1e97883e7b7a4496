"""The PodGroups that Volcano's controller, Kubeflow's operators and KubeRay make."""

import pytest

import sim
from tests.manifests import deployment, job, node, placed, pod, started
from tests.tiers.volcano.builders import manifest

MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
CAPPED = manifest("Queue", "q", capability={"cpu": 4})


def marked(given, where="annotations", **marks):
    given["metadata"].setdefault(where, {}).update(marks)
    return given


def running(simulation):
    return sum(map(bool, placed(simulation).values()))


@pytest.mark.parametrize(("minimum", "count"), [("5", 0), ("3", 4), ("many", 4)])
def test_an_owners_pods_are_one_gang(minimum, count):
    given = marked(deployment("d", 5, schedulerName="volcano"), **{MIN_MEMBER: minimum})
    assert running(started(node("n"), given, seconds=5)) == count


def test_a_rollout_hangs_if_its_surge_is_below_the_minimum():
    given = marked(deployment("d", 2, schedulerName="volcano"), **{MIN_MEMBER: "2"})
    simulation = started(node("n", 8), given, seconds=5)
    before = set(placed(simulation))
    simulation.apply(marked(deployment("d", 2, 2, schedulerName="volcano"), **{MIN_MEMBER: "2"}))
    simulation.advance(600)
    [new] = set(placed(simulation)) - before
    assert running(simulation) == 2
    assert "1 of the 2 pods" in str(simulation.explain(new))


def test_a_jobs_succeeded_pods_count_for_its_last_one():
    given = marked(job("j", 2, 10, completions=3, schedulerName="volcano"), **{MIN_MEMBER: "2"})
    assert sim.run(node("n"), given).summary()["pods"]["placed"] == 3


def test_a_namespace_names_the_queue_of_its_groups():
    namespace = marked({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}})
    given = deployment("d", 6, namespace="ml", schedulerName="volcano")
    objects = marked(namespace, **{QUEUE_NAME: "q"}), CAPPED, given
    assert running(started(node("n", 8), *objects, seconds=5)) == 4


def kubeflow(name, kind="PyTorchJob", policy=None, **pod_spec):
    field, first = ("mpi", "Launcher") if kind == "MPIJob" else ("pytorch", "Master")
    template = pod("", **pod_spec)
    roles = {first: {"replicas": 1, "template": template}}
    roles["Worker"] = {"replicas": 2, "template": template}
    spec = {f"{field}ReplicaSpecs": roles, "runPolicy": {"schedulingPolicy": policy or {}}}
    return marked(manifest(kind, name, "kubeflow.org/v1", **spec), **{"schedsim.io/run-time": "1m"})


@pytest.mark.parametrize("kind", ["PyTorchJob", "MPIJob"])
@pytest.mark.parametrize("how", [{"schedulerName": "volcano"}, {"policy": {"queue": "q"}}])
def test_kubeflow_jobs_run_in_turn(kind, how):
    jobs = [kubeflow(name, kind, **how) for name in "ab"]
    simulation = started(node("n"), CAPPED, *jobs, seconds=5)
    assert simulation.state()["groups"] == {"default/a": {"placed": 3}, "default/b": {"placed": 0}}
    simulation.advance(60)
    assert simulation.state()["groups"] == {"default/b": {"placed": 3}}


def test_min_available_lets_a_part_start():
    given = kubeflow("a", policy={"minAvailable": 2}, schedulerName="volcano")
    assert running(started(node("n", 2), given, seconds=5)) == 2


def ray(name, kind="RayCluster", workers=2, **fields):
    group = {"groupName": "w", "replicas": workers, "minReplicas": 1, "template": pod("")}
    spec = {"headGroupSpec": {"template": pod("")}, "workerGroupSpecs": [group], **fields}
    spec = spec if kind == "RayCluster" else {"rayClusterSpec": spec}
    return marked(
        manifest(kind, name, "ray.io/v1", **spec), "labels", **{"volcano.sh/queue-name": "q"}
    )


def test_ray_clusters_keep_to_their_queue():
    simulation = started(node("n", 16), CAPPED, ray("a"), ray("b"), seconds=5)
    groups = {key: group["placed"] for key, group in simulation.state()["groups"].items()}
    assert groups == {"default/ray-a-pg": 3, "default/ray-b-pg": 0}
    assert len(placed(simulation)) == 6


@pytest.mark.parametrize(("autoscales", "count"), [(False, 0), (True, 3)])
def test_an_autoscaling_ray_cluster_needs_only_its_least(autoscales, count):
    given = ray("a", workers=5, enableInTreeAutoscaling=autoscales)
    assert running(started(node("n", 16), CAPPED, given, seconds=5)) == count


def test_a_ray_jobs_submitter_does_not_stand_in_for_a_worker():
    nodes = [node(f"n{i}", 1.5) for i in (0, 1)]
    queue = manifest("Queue", "q")
    assert running(started(*nodes, node("small", 0.5), queue, ray("a", "RayJob"), seconds=5)) == 0


def test_a_bad_scheduling_policy_is_refused():
    with pytest.raises(sim.InputError, match=r"PyTorchJob.*schedulingPolicy\.minAvailable"):
        started(kubeflow("a", policy={"minAvailable": "all"}))
