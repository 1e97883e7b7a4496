"""A job that goes through a hub runs and is counted as it would be without one."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.objects.meta import GPU_SHARE
from tests.manifests import job, scenario
from tests.properties import examples
from tests.tiers.kueue.builders import manifest, queue, template, warned
from tests.tiers.multicluster.hub.support import pool, weights
from tests.tiers.multicluster.karmada.builders import AGGREGATED, cluster, policy, with_nodes

GPU = "nvidia.com/gpu"


def test_kueue_counts_the_jobs_that_finish_in_a_member():
    rows = {"queue": "a", "arrivals": {"burst": 3}, "runTime": "1h", "requests": {"cpu": 2}}
    roles = {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": template()}}}
    training = manifest("kubeflow.org/v1", "PyTorchJob", "train", roles, run=60)
    everything = policy({})
    everything["spec"]["resourceSelectors"].append(
        {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    )
    setup = scenario(pools={"p": pool("east", 2)}, workloads={"rows": rows})
    result = sim.run(setup, cluster("east"), everything, *queue(), training)
    assert result.metric("quota.finished") == result.metric("quota.workloads") == 4


@pytest.mark.parametrize("limits", [{}, {GPU: 1, "cpu": 1}])
def test_rows_share_a_gpu_in_a_member(limits):
    spec = {"containers": [{"name": "c", "resources": {"limits": limits}}]}
    rows = {
        "arrivals": {"burst": 2},
        "runTime": "10m",
        "requests": {GPU: 0.5, "cpu": 2},
        "template": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec},
    }
    pools = {"p": pool("east", 1, allocatable={"cpu": 8, GPU: 1})}
    pods = sim.run(
        scenario(pools=pools, workloads={"rows": rows}), cluster("east"), policy({})
    ).pods
    assert pods["ended_seconds"].tolist() == pytest.approx([600, 600], abs=1)


def run_with_east_busy(placement, west, **job):
    """Submit a job of four pods while the member east is full for 1,000 seconds."""
    common = {"requests": {"cpu": 2}, "pods": 2}
    workloads = {
        "busy": common | {"cluster": "east", "arrivals": {"burst": 1}, "runTime": 1000},
        "train": common | {"arrivals": {"burst": 1, "start": 60}, "runTime": 100, "pods": 4} | job,
    }
    pools = {"e": pool("east", 1)} | ({"w": pool("west", west)} if west else {})
    members = cluster("east"), cluster("west", None if west else 4)
    result = sim.run(scenario(pools=pools, workloads=workloads), *members, policy(placement))
    pods = result.pods
    return result, pods[pods["name"].str.contains("train")]["ended_seconds"].tolist()


@pytest.mark.parametrize("job", [{"gang": True}, {"allAtOnce": True}], ids=str)
@pytest.mark.parametrize("west", [1, 0], ids=["nodes", "summary"])
def test_a_divided_gang_runs_once_all_its_parts_do(job, west):
    result, ends = run_with_east_busy(weights(east=1, west=1), west, **job)
    assert ends == pytest.approx([1100] * 4, abs=3)
    assert warned(result, "is split across clusters")


def test_the_parts_of_another_job_do_not_wait_for_each_other():
    result, ends = run_with_east_busy(weights(east=1, west=1), 1)
    assert sorted(ends) == pytest.approx([160, 160, 1100, 1100], abs=3)
    assert not warned(result, "is split across clusters")


def test_a_job_with_a_share_may_ask_for_no_whole_gpu():
    pod = template() | {"metadata": {"annotations": {GPU_SHARE: "0.5"}}}
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: 0}
    job = manifest("batch/v1", "Job", "j", {"parallelism": 3, "template": pod}, queue=None)
    pools = {"p": pool("east", 1, allocatable={"cpu": 8, GPU: 1})}
    result = sim.run(scenario(pools=pools), cluster("east"), policy({}), job)
    assert result.metric("pods.placed") == 2


@examples(25)
@given(
    st.lists(
        st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(5, 40)), min_size=1, max_size=8
    )
)
def test_rows_run_as_the_jobs_that_they_stand_for(sizes):
    rows = pd.DataFrame(sizes, columns=["pods", "cpu", "duration"])
    rows["name"], rows["arrival"] = [f"j{i}" for i in rows.index], 7 * rows.index
    events = [
        {"at": row.arrival, "apply": job(row.name, row.pods, row.duration, row.cpu)}
        for row in rows.itertuples()
    ]
    hub = [*with_nodes("east", 3), *with_nodes("west", 2), policy(AGGREGATED)]
    columns = ["workload", "node", "cpu.requested", "bound_seconds", "ended_seconds"]
    of_rows, of_jobs = (
        sim.run(hub, each).pods[columns] for each in (rows, scenario(events=events))
    )
    assert of_rows.values.tolist() == of_jobs.values.tolist()


def test_the_jobs_of_rows_go_with_their_namespace():
    rows = pd.DataFrame({"namespace": ["a", "a", "b"], "arrival": 0, "duration": 100, "cpu": 1})
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}
    everywhere = policy(AGGREGATED) | {"kind": "ClusterPropagationPolicy"}
    deletion = scenario(events=[{"at": 10, "delete": namespace}])
    pods = sim.run(cluster("east", 4), everywhere, namespace, rows, deletion).pods
    assert list(pods.ended_seconds) == [10, 10, 100]
