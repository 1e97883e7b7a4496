"""What `load` scales, and what it says of the rest."""

import pytest

import sim
from tests.controllers.support import dumped_pod, warnings_of
from tests.manifests import node, workload

NODE = node("only", cpu=64)
POD = {"spec": {"containers": [{"name": "main"}]}}


@pytest.mark.parametrize(
    ("arrivals", "load", "sizes", "warning"),
    [
        ({"burst": 2, "every": 60, "end": 300}, 1.2, [2, 3, 2, 3, 2], ""),
        ({"burst": 2, "every": 60, "end": 300}, 1.3, [3, 2, 3, 2, 3], ""),
        ({"burst": 2, "every": 60, "count": 10}, 1.2, [2, 3, 2, 3, 2], ""),
        ({"burst": 1, "every": 60, "end": 600}, 0.2, [1, 1], ""),
        ({"rate": "9/h", "count": 0}, 1.2, [], ""),
        ({"burst": 2}, 1.2, [2], "2 jobs become 2"),
        ({"burst": 2}, 0.1, [1], "2 jobs become 1"),
        ({"every": 60, "count": 2}, 1.3, [1, 1, 1], "2 jobs become 3"),
    ],
)
def test_bursts_keep_their_mean_or_get_a_warning(arrivals, load, sizes, warning):
    result = sim.run(NODE, {"workloads": {"j": {"arrivals": arrivals, "runTime": 1}}}, load=load)
    assert result.pods.groupby("submitted_seconds").size().tolist() == sizes
    assert warnings_of(result).partition(f"at load {load} ")[2] == warning


def custom(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}


GROUPS = {"leaderWorkerTemplate": {"workerTemplate": POD}}
TORCH = custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs={"Worker": {"template": POD}})
SWEEP = {"group": "a.io", "kind": "Sweep", "podSets": [{"name": "all", "template": "spec.pod"}]}
TEACHING = custom("schedsim.io/v1", "Framework") | {"spec": SWEEP}


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ([custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", **GROUPS)], "LeaderWorkerSet"),
        ([TORCH], "PyTorchJob"),
        ([TORCH, dumped_pod("its", "only", "PyTorchJob/web")], "PyTorchJob"),
        ([TEACHING, custom("a.io/v1", "Sweep", pod=POD)], "Sweep"),
        ([custom("batch.volcano.sh/v1alpha1", "Job", tasks=[{"template": POD}])], "Job"),
        ([workload("DaemonSet")], "DaemonSet"),
        ([dumped_pod("its", "only", "Job/gone")], "Pod"),
    ],
)
def test_all_that_makes_pods_and_is_not_scaled_is_counted(given, kind):
    assert f"leaves 1 object unscaled: 1 {kind}" in warnings_of(sim.run(NODE, given, load=2))
