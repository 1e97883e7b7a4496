"""A job that goes through a hub runs and is counted as it would be without one."""

import pytest

import sim
from tests.manifests import scenario
from tests.tiers.kueue.builders import manifest, queue, template
from tests.tiers.multicluster.hub.support import pool
from tests.tiers.multicluster.karmada.builders import cluster, policy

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
