"""Whether workloads fit, through `sim.fit`."""

import pandas as pd
import pytest

import sim
from tests.controllers.support import rolling
from tests.manifests import GPU, HOST, ZONE, deployment, near, node, pod, spread, workload
from tests.studies.test_plan import batch_job, dumped

NODES = [node(f"n{i}", zone=zone) for i, zone in enumerate("abc")]
DRA = "resource.k8s.io/v1"


def web(replicas, kind="Deployment", cpu=1, **pod_spec):
    return workload(kind, cpu=cpu, pod_spec=pod_spec, replicas=replicas)


def test_it_tells_where_how_many_more_and_what_runs_out():
    found = sim.fit(web(3), pod("cache", more={"memory": "1Gi"}), into=NODES)
    assert found
    assert sorted(found.pods.query("workload == 'deployment/default/web'")["zone"]) == list("abc")
    assert (found.more_copies, found.runs_out) == (2, "Insufficient cpu")
    assert found.summary()["resources"]["cpu"] == {"requested": 4, "free": 8}


def test_room_in_pieces_is_no_room():
    found = sim.fit(web(4, cpu=3), into=NODES)
    assert not found and found.more_copies == 0
    assert found.pods["node"].isna().sum() == 1
    assert "3 Insufficient cpu" in found.pods["message"].dropna().iloc[0]


@pytest.mark.parametrize(
    ("options", "more", "cause"),
    [
        ({"cpu": "100m", "more": {"memory": "6Gi"}}, 5, "Insufficient memory"),
        ({"cpu": "1m"}, 329, "Too many pods"),
        ({"ports": [80]}, 2, "free ports"),
        (near("podAntiAffinity", HOST, "web"), 2, "anti-affinity"),
        ({"nodeName": "n1"}, 3, "Insufficient cpu"),
    ],
)
def test_copies_obey_every_rule(options, more, cause):
    found = sim.fit(web(1, **options), into=NODES)
    assert found.more_copies == more and cause in found.runs_out


def test_copies_count_towards_the_same_spread():
    nodes = [node("small", cpu=1, zone="a"), node("large", cpu=64, zone="b")]
    assert sim.fit(web(1, **spread(ZONE, "web")), into=nodes).more_copies == 2


def test_jobs_that_would_finish_hold_their_room():
    job = workload("Job", "train", cpu=4, parallelism=4)
    job["metadata"]["annotations"] = {"schedsim.io/run-time": "1"}
    assert not sim.fit(job, into=NODES)
    assert not sim.fit(pod("new", cpu=4), into=[node("n"), pod("brief", cpu=4, run=1)])


def release(replicas, image, kind="Deployment", **spec):
    return workload(kind, image=image, **({"replicas": replicas} if replicas else {}), **spec)


@pytest.mark.parametrize(
    ("running", "new", "fits"),
    [
        (release(12, "v1"), release(12, "v1"), True),
        (release(12, "v1"), release(13, "v1"), False),
        (release(12, "v1"), release(12, "v2"), True),
        (release(12, "v1"), release(12, "v2", strategy=rolling(1, 0)), False),
        (release(11, "v1"), release(11, "v2", strategy=rolling(1, 0), minReadySeconds=90), True),
        (release(8, "v1"), release(None, "v2", cpu=2), False),
        (release(12, "v1", "StatefulSet"), release(12, "v2", "StatefulSet"), True),
        (release(12, "v1", "StatefulSet"), release(12, "v2", "StatefulSet", cpu=2), False),
        (release(None, "v1", "DaemonSet", cpu=3), release(None, "v2", "DaemonSet", cpu=4), True),
        (release(None, "v1", "Job", parallelism=12), release(None, "v2", "Job"), True),
    ],
)
def test_a_workload_of_the_same_name_replaces_the_running_one(running, new, fits):
    assert bool(sim.fit(new, into=[*NODES, running])) == fits


def test_copies_of_a_replaced_workload_come_on_top_of_it():
    found = sim.fit(release(4, "v2"), into=[*NODES, release(8, "v1")])
    assert (len(found.pods), found.more_copies) == (4, 2)
    assert found.summary()["replaced"] == ["deployment/default/web"]


def test_a_surge_needs_quota():
    hard = {"hard": {"requests.cpu": "4"}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": hard}
    into = [*NODES, quota, release(4, "v1")]
    assert sim.fit(release(4, "v2", strategy=rolling(0, 1)), into=into)
    found = sim.fit(release(4, "v2", strategy=rolling(1, 0)), into=into)
    assert (bool(found), found.runs_out) == (False, "exceeded quota: q")
    assert "The rollout does not finish for deployment/default/web" in repr(found)


def test_a_stuck_rollout_counts_the_pods_of_the_new_release_alone():
    hard = {"hard": {"requests.cpu": 6}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": hard}
    larger = release(4, "v2", strategy=rolling(1, 0))
    larger["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 2
    found = sim.fit(larger, into=[*NODES, quota, release(4, "v1")])
    assert found.summary()["resources"]["cpu"]["requested"] == 8
    assert [row["node"] is not None for row in found.summary()["pods"]] == [True, False]
    assert "1 of its 4 new replicas run" in " ".join(repr(found).split())


@pytest.mark.parametrize(("cores", "is_held"), [(5, True), (8, False)])
def test_a_surge_that_a_quota_holds_back_is_named(cores, is_held):
    hard = {"hard": {"requests.cpu": cores}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": hard}
    found = sim.fit(
        release(4, "v2", strategy=rolling(4, 0)), into=[*NODES, quota, release(4, "v1")]
    )
    assert found and bool(found.summary()["refused_surge"]) == is_held
    assert ("holds back the surge" in repr(found)) == is_held


def test_a_release_keeps_the_replicas_of_its_hpa():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 8, "maxReplicas": 9}
    header = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    hpa = header | {"metadata": {"name": "web"}, "spec": spec}
    assert not sim.fit(release(1, "v2", cpu=2), into=[*NODES, release(8, "v1"), hpa])


def test_a_stateful_set_makes_all_its_pods():
    assert sim.fit(web(13, "StatefulSet"), into=NODES).pods["node"].notna().sum() == 12


def test_a_daemon_set_must_fit_on_every_node_and_is_not_copied():
    daemons = workload("DaemonSet", "agent")
    assert sim.fit(daemons, web(3), into=NODES).more_copies == 2
    assert not sim.fit(daemons, into=[*NODES, pod("full", cpu=4, nodeName="n0")])


def test_preemption_is_a_fit_only_if_allowed():
    there = [node("n"), dumped(pod("low", cpu=4, nodeName="n"))]
    urgent = pod("urgent", cpu=2, priority=100)
    refused, allowed = sim.fit(urgent, into=there), sim.fit(urgent, into=there, preempt=True)
    assert not refused and refused.victims["pod"].tolist() == ["default/low"]
    assert allowed and allowed.more_copies == 1


def test_pods_that_were_pending_already_do_not_fail_it():
    found = sim.fit(web(1), into=[*NODES, dumped(pod("huge", cpu=64))])
    assert found and found.summary()["already_pending"] == ["default/huge"]


def test_shares_of_a_gpu_fit_on_one_device():
    found = sim.fit(pod("p", cpu="1m", share=0.6), into=node("g", more={GPU: 2}))
    assert found.more_copies == 1


def test_each_copy_gets_claims_of_its_own():
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    pool = {"name": "n0", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{i}"} for i in range(3)]
    objects = [
        {"apiVersion": DRA, "kind": kind, "metadata": {"name": "gpu"}, "spec": spec}
        for kind, spec in {
            "DeviceClass": {},
            "ResourceSlice": {"driver": "d.io", "nodeName": "n0", "pool": pool, "devices": devices},
            "ResourceClaimTemplate": {"spec": {"devices": {"requests": [request]}}},
        }.items()
    ]
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    found = sim.fit(objects[2], web(1, resourceClaims=claims), into=[*NODES, *objects[:2]])
    assert found.pods["node"].tolist() == ["n0"]
    assert found.more_copies == 2 and "claim" in found.runs_out


def volcano_job(replicas, cpu):
    task = {"name": "worker", "replicas": replicas, "template": {"spec": pod("", cpu)["spec"]}}
    spec = {"minAvailable": replicas, "schedulerName": "volcano", "tasks": [task]}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "train"},
        "spec": spec,
    }


def test_a_volcano_gang_fits_whole_or_not_at_all():
    found = sim.fit(volcano_job(2, 2), into=NODES)
    assert (bool(found), found.more_copies) == (True, 2)
    for replicas, cpu in (4, 3), (13, 1):
        refused = sim.fit(volcano_job(replicas, cpu), into=NODES)
        assert not refused and refused.pods["node"].isna().sum() == replicas
        assert refused.runs_out


def test_a_volcano_queue_limits_the_copies():
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    queue |= {"metadata": {"name": "default"}, "spec": {"capability": {"cpu": 5}}}
    found = sim.fit(web(1, schedulerName="volcano"), into=[*NODES, queue])
    assert found.more_copies == 4 and "queue" in found.runs_out


def test_so_does_a_quota_of_kueue():
    quota = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": 7}]}
    groups = [{"coveredResources": ["cpu"], "flavors": [quota]}]
    queues = [
        {
            "apiVersion": "kueue.x-k8s.io/v1beta1",
            "kind": kind,
            "metadata": {"name": "any"},
            "spec": spec,
        }
        for kind, spec in {
            "ResourceFlavor": {},
            "ClusterQueue": {"namespaceSelector": {}, "resourceGroups": groups},
            "LocalQueue": {"clusterQueue": "any"},
        }.items()
    ]
    job = workload("Job", "train", parallelism=2)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "any"}
    found = sim.fit(job, into=[*NODES, *queues])
    assert found.more_copies == 2 and "quota" in found.runs_out


def test_a_table_or_a_scenario_can_be_the_workload():
    rows = {"name": ["a", "b"], "arrival": [0, 900], "duration": 1, "cpu": 2, "memory": "1Gi"}
    assert sim.fit(pd.DataFrame(rows), into=NODES).more_copies == 2
    scenario = {"workloads": {"web": {"replicas": 4, "requests": {"cpu": 1}}}}
    assert sim.fit(scenario, into=NODES).more_copies == 2


def test_pods_that_cannot_be_simulated_are_not_said_to_fit():
    custom = web(1) | {"apiVersion": "example.com/v1", "kind": "Mystery"}
    with pytest.raises(sim.InputError, match="mystery/default/web: none of its pods"):
        sim.fit(pod("p"), custom, into=NODES)


def test_each_copy_of_a_job_is_a_job():
    job = workload("Job", "train", parallelism=5, completions=3)
    assert sim.fit(job | {"apiVersion": "batch/v1"}, into=NODES).more_copies == 3


def test_counting_stops_where_asked():
    found = sim.fit(web(1), into=NODES, max_copies=4)
    assert (found.more_copies, found.runs_out) == (4, None)
    assert "At least 4 more copies" in repr(found)


@pytest.mark.parametrize(
    ("given", "into", "message"),
    [
        (node("x"), NODES, "give it with --into"),
        (web(0), NODES, "no pods to fit"),
        (web(1), [pod("p")], "has no nodes"),
    ],
)
def test_a_bad_question_is_refused(given, into, message):
    with pytest.raises(sim.InputError, match=message):
        sim.fit(given, into=into)


def test_a_node_that_has_just_failed_gives_no_room_and_its_pods_take_some():
    others = workload("Deployment", "old", replicas=3)
    found = sim.fit(web(5), into=[*NODES, others, {"events": [{"at": "1m", "fail": "n0"}]}])
    assert "n0" not in set(found.pods["node"])
    assert found and found.summary()["resources"]["cpu"]["free"] == 0


LOST = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}


@pytest.mark.parametrize(
    ("held", "action"),
    [
        (batch_job(3, cpu=1), "drain"),
        (batch_job(3, cpu=1, activeDeadlineSeconds=120), "fail"),
        (web(3, tolerations=[LOST | {"tolerationSeconds": 7200}]), "fail"),
    ],
)
def test_displaced_pods_get_their_room_first(held, action):
    found = sim.fit(pod("new"), into=[*NODES, held, {"events": [{"at": "1m", action: "n0"}]}])
    assert found.summary()["resources"]["cpu"]["free"] == 8 - 3 - 1


def test_a_node_that_is_not_ready_and_has_no_taint_gets_a_warning():
    sick = node("sick")
    sick["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    assert "not Ready" in sim.fit(pod("new"), into=sick).summary()["warnings"][0]


def test_a_large_zone_that_is_mostly_down_is_emptied_first_though_slowly():
    pools = {"p": {"nodes": 60, "zones": ["a"], "allocatable": {"cpu": 4}}}
    cluster = {"pools": pools, "events": [{"at": "1m", "fail": {"count": 40}}]}
    found = sim.fit(pod("new"), into=[cluster, web(60)])
    assert found.summary()["resources"]["cpu"]["free"] == 20 * 4 - 60 - 1


def test_a_release_without_a_namespace_takes_the_given_one_or_gets_a_warning():
    cluster = [node("a"), deployment("web", 2, cpu=2, namespace="shop")]
    release = deployment("web", 2, cpu=1)
    assert sim.fit(release, into=cluster, namespace="shop").summary()["replaced"]
    assert "--namespace shop" in sim.fit(release, into=cluster).summary()["warnings"][0]


def test_a_copy_leaves_out_the_surge_of_a_stuck_rollout():
    release = deployment("web", 2, cpu=1)
    release["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    answer = sim.fit(release, into=[node("a"), deployment("web", 2, cpu=2)])
    assert not answer and answer.summary()["pods_in_a_copy"] == 2
