"""Input that has no effect, or not the one that it would have in a real cluster."""

import pytest

import sim
from tests.controllers.support import cron_job, dumped, warnings_of
from tests.manifests import configuration, node, pod, workload

NODE = node("only")


def annotated(manifest, key, value="1"):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {key: value}}}


@pytest.mark.parametrize(
    ("key", "value", "warns"),
    [
        ("openshift.io/node-selector", "tier=small", True),
        ("openshift.io/node-selector", "", False),
        ("scheduler.alpha.kubernetes.io/node-selector", "tier=small", True),
        ("scheduler.alpha.kubernetes.io/defaultTolerations", '[{"operator": "Exists"}]', True),
        ("scheduler.alpha.kubernetes.io/defaultTolerations", "[]", False),
        ("scheduler.alpha.kubernetes.io/tolerationsWhitelist", '[{"key": "a"}]', True),
    ],
)
def test_a_namespaces_rules_for_its_pods(key, value, warns):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    assert (key in warnings_of(sim.run(NODE, pod("a"), annotated(namespace, key, value)))) == warns


def with_template(made, **fields):
    return made | {"spec": made["spec"] | {"template": made["spec"]["template"] | fields}}


def groups(pod_spec=None, **spec):
    template = workload("Deployment", pod_spec=pod_spec)["spec"]["template"]
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": "serve"},
        "spec": {"leaderWorkerTemplate": {"workerTemplate": template}, **spec},
    }


WEB, SLIPPED = workload("Deployment"), workload("Job", run=1, paralelism=2)


@pytest.mark.parametrize(
    ("given", "field", "meant"),
    [
        (workload("Deployment", replica=2), "spec.replica", "replicas"),
        (dumped(workload("Deployment", replica=2)), "spec.replica", "replicas"),
        (workload("Deployment", nodeSelector={}), "spec.nodeSelector", "pod template's spec"),
        (with_template(WEB, affinity={}), "spec.template.affinity", "pod template's spec"),
        (workload("Deployment", maxSurge=1), "spec.maxSurge", "rollingUpdate.maxSurge"),
        (workload("StatefulSet", strategy={}), "spec.strategy", ""),
        (SLIPPED, "spec.paralelism", "parallelism"),
        (cron_job("@daily", jobTemplate={"spec": SLIPPED["spec"]}), "paralelism", "parallelism"),
        ({"workloads": {"j": {"arrivals": {"burst": 1}, "template": SLIPPED}}}, "paralelism", ""),
        (groups(replica=2), "spec.replica", "replicas"),
    ],
)
def test_a_mistake_in_a_workloads_own_spec(given, field, meant):
    _, found, hint = warnings_of(sim.run(NODE, given)).partition(f"{field} is not a field")
    assert found
    assert meant in hint


def test_real_fields_that_are_not_read_get_no_warning():
    made = workload("StatefulSet", serviceName="web", revisionHistoryLimit=1)
    job = workload("Job", run=1, ttlSecondsAfterFinished=1, manualSelector=False)
    assert not warnings_of(sim.run(NODE, made | {"status": {"replicas": 1}}, job))


def in_template(key):
    return with_template(WEB, metadata=annotated(WEB["spec"]["template"], key)["metadata"])


SHARING = annotated(WEB, "schedsim.io/gpu-share")


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (in_template("schedsim.io/gpushare"), "did you mean gpu-share"),
        ([pod("a"), annotated(pod("b"), "schedsim.io/runtime")], "did you mean run-time"),
        (annotated(node("other"), "schedsim.io/cost"), "unknown annotation schedsim.io/cost"),
        (SHARING, "belongs on a pod or a pod template"),
        ({"workloads": {"w": {"replicas": 1, "template": SHARING}}}, "belongs on a pod or"),
        (annotated(WEB, "schedsim.io/run-time"), "belongs on a job"),
        (in_template("schedsim.io/all-at-once"), "belongs on a job"),
        (in_template("schedsim.io/cluster"), "belongs on the object itself"),
    ],
)
def test_an_annotation_that_nothing_reads(given, warning):
    assert warning in warnings_of(sim.run(NODE, given))


PINNED = {"nodeName": "only"}


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (workload("Deployment", replicas=10, pod_spec=PINNED), "kubelet would reject them"),
        (workload("Job", run=1, cpu=10, pod_spec=PINNED), "kubelet would reject them"),
        ([pod("a", 3, **PINNED), pod("b", 2, **PINNED)], "kubelet would reject them"),
        (groups(PINNED), "nodeName is ignored in a template"),
    ],
)
def test_a_node_name_that_may_overfill_its_node(given, warning):
    [found] = sim.run(NODE, given).summary()["warnings"]
    assert warning in found


def test_pods_that_fit_their_node_or_were_dumped_there_get_no_warning():
    assert not warnings_of(sim.run(NODE, pod("a", 4, **PINNED)))
    assert not warnings_of(sim.run(NODE, dumped(pod("a", 5, **PINNED))))


@pytest.mark.parametrize(("until", "late"), [(10, ["all"]), (20, ["1"]), (21, [])])
def test_rows_that_arrive_after_the_end(tmp_path, until, late):
    table = tmp_path / "jobs.csv"
    table.write_text("name,arrival,duration,cpu,memory\na,10,1,1,1Gi\nb,20,1,1,1Gi")
    warnings = sim.run(NODE, table, until=until).summary()["warnings"]
    assert [text.split()[1] for text in warnings if "arrive after the end" in text] == late


def test_late_rows_of_several_parts_of_a_table_are_added_up(tmp_path):
    table = tmp_path / "jobs.csv"
    table.write_text("arrival,duration,cpu\n1,1,1\n20,1,1\n20,1,2\n")
    parts = {"traces": [{"file": str(table), "where": f"cpu == {n}"} for n in (1, 2)]}
    warnings = sim.run(NODE, parts, until=10).summary()["warnings"]
    assert [text.split()[1] for text in warnings if "arrive after the end" in text] == ["2"]


@pytest.mark.parametrize(
    "tuning", [configuration(percentageOfNodesToScore=100), sim.Profile(remove=["ImageLocality"])]
)
def test_a_scheduler_configuration_that_no_pod_meets(tuning):
    gangs = {"workloads": {"j": {"arrivals": {"burst": 1}, "gang": True, "runTime": 1}}}
    assert "all pods are Volcano's" in warnings_of(sim.run(NODE, gangs, tuning))
    assert not warnings_of(sim.run(NODE, gangs, tuning, pod("plain")))
    assert not warnings_of(sim.run(NODE, gangs))


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"])
def test_what_fit_changes_in_a_workload_gets_no_warning(kind):
    assert "not a field" not in warnings_of(sim.fit(workload(kind), into=NODE))
