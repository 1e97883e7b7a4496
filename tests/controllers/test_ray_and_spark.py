"""KubeRay's kinds and SparkApplications make the pods that their operators make."""

import pytest

import sim
from tests.controllers.support import dump_file, play, running, warnings_of
from tests.controllers.test_operators import seen
from tests.manifests import node, pod

NODE = node("n", cpu=64, memory="256Gi")
POD = {"spec": pod("x")["spec"]}
TIMED = {"name": "x", "annotations": {"schedsim.io/run-time": "10m"}}


def cluster(**group):
    workers = [{"groupName": "w", "template": POD, **group}]
    return {"headGroupSpec": {"template": POD}, "workerGroupSpecs": workers}


def ray(kind, **spec):
    meta = TIMED if kind == "RayJob" else {"name": "x"}
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": meta, "spec": spec}


def spark(**spec):
    header = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication"}
    return header | {"metadata": TIMED, "spec": {"type": "Scala", "driver": {}} | spec}


SERVICE = ray("RayService", rayClusterConfig=cluster(replicas=2))


@pytest.mark.parametrize(
    ("group", "workers"),
    [
        ({"minReplicas": 3}, 3),
        ({"replicas": 9, "maxReplicas": 2, "numOfHosts": 2}, 4),
        ({"replicas": 2, "suspend": True}, 0),
    ],
)
def test_workers_stay_within_their_limits(group, workers):
    assert len(play(NODE, ray("RayCluster", **cluster(**group))).pods) == 1 + workers


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ({}, 3),
        ({"shutdownAfterJobFinishes": True}, 0),
        ({"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 3600}, 3),
    ],
)
def test_a_ray_job_keeps_its_cluster_unless_told_otherwise(fields, left):
    result = play(NODE, ray("RayJob", rayClusterSpec=cluster(replicas=2), **fields), until="1h")
    assert (len(result.pods), len(running(result))) == (4, left)


def test_a_service_is_scaled():
    assert len(play(NODE, SERVICE, load=2).pods) == 5
    result = play(NODE, SERVICE, events=[{"at": "5m", "scale": {"rayservice/x": 1}}])
    assert len(running(result)) == 2
    assert result.availability["desired"].iloc[-1] == 2


@pytest.mark.parametrize(("cpu", "pods_running", "old_left"), [(6, 3, 0), (5, 5, 3)])
def test_an_upgrade_keeps_the_old_cluster_until_the_new_one_is_ready(cpu, pods_running, old_left):
    result = play(node("n", cpu=cpu), SERVICE, events=[{"at": "5m", "restart": "rayservice/x"}])
    left = running(result)
    assert (len(left), (left["submitted_seconds"] < 300).sum()) == (pods_running, old_left)
    assert result.summary()["available"]["rayservice/default/x"]["min"] == 1


def test_a_dumped_service_keeps_the_workers_that_its_autoscaler_added(tmp_path):
    spec = cluster(replicas=1) | {"enableInTreeAutoscaling": True}
    service = seen(ray("RayService", rayClusterConfig=spec))
    made = seen(ray("RayCluster", **cluster(replicas=3)), "x-abc", service)
    pods = [
        seen(pod(f"p{i}", labels={"ray.io/group": group}, nodeName="n"), owner=made)
        for i, group in enumerate(["headgroup", "w", "w", "w"])
    ]
    result = play(dump_file(tmp_path, NODE, service, made, *pods))
    assert result.pods["state"].tolist() == ["running"] * 4
    assert result.availability["ready"].iloc[-1] == 4


@pytest.mark.parametrize(
    ("fields", "driver", "executor"),
    [
        ({}, 1408, 1408),
        ({"driver": {"memory": "3g"}, "executor": {"memory": "6g"}}, 3456, 6758),
        ({"type": "Python", "sparkConf": {"spark.executor.pyspark.memory": "100"}}, 1433, 1533),
        ({"memoryOverheadFactor": "0.5", "executor": {"memoryOverhead": "1g"}}, 1536, 2048),
    ],
)
def test_spark_adds_its_overhead(fields, driver, executor):
    result = play(NODE, spark(**fields))
    assert (result.pods["memory.requested"] * 1024).tolist() == [driver, executor]
    assert result.pods["state"].tolist() == ["finished"] * 2
    assert not warnings_of(result)


def test_the_driver_stays_until_the_last_executor_is_done():
    executor = {"instances": 2, "cores": 4, "coreRequest": "2"}
    pods = play(node("n", cpu=3), spark(executor=executor)).pods
    assert pods["cpu.requested"].tolist() == [1, 2, 2]
    assert pods["ended_seconds"].iloc[0] == pods["ended_seconds"].max() > 1200


def test_a_dumped_application_is_not_doubled(tmp_path):
    application = seen(spark(executor={"instances": 2}))
    driver = seen(pod("d", labels={"spark-role": "driver"}, nodeName="n"), owner=application)
    executor = pod("e", labels={"spark-role": "executor"}, nodeName="n")
    executors = [seen(executor, f"e{i}", driver) for i in range(2)]
    assert len(play(dump_file(tmp_path, NODE, application, driver, *executors)).pods) == 3
    done = application | {"status": {"applicationState": {"state": "COMPLETED"}}}
    assert play(NODE, done).pods.empty


def test_fit_counts_the_executors():
    assert not sim.fit(spark(executor={"instances": 64}), into=NODE)


def test_a_size_in_kubernetes_units_is_refused():
    with pytest.raises(sim.InputError, match=r"spec\.driver\.memory: expected a size as Spark"):
        play(NODE, spark(driver={"memory": "2Gi"}))


def test_a_finished_ray_job_in_a_dump_keeps_its_cluster_up(tmp_path):
    job = seen(ray("RayJob", rayClusterSpec=cluster(replicas=1)))
    job["status"] = {"jobDeploymentStatus": "Complete"}
    made = seen(ray("RayCluster", **cluster(replicas=1)), "x-abc", job)
    head = seen(pod("h", labels={"ray.io/node-type": "head"}, nodeName="n"), owner=made)
    pods = play(dump_file(tmp_path, NODE, job, made, head), until="1h").pods
    assert pods["state"].tolist() == ["running"] * 2
