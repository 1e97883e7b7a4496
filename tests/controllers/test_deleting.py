"""Deleting objects that are not there, or that have an owner."""

import pytest

from tests.controllers.support import dump_file, dumped, dumped_pod, play, warnings_of
from tests.manifests import job, node, pod, started, workload

NOTHING = "there is nothing of that name to delete"


@pytest.mark.parametrize("absent", [pod("typo"), node("typo"), workload("Deployment", "typo")])
def test_deleting_what_is_not_there_gets_a_warning(absent):
    simulation = started(node("n"), pod("p"))
    simulation.delete(pod("p"))
    assert NOTHING not in warnings_of(simulation.result())
    simulation.delete(absent)
    in_a_run = play(node("n"), pod("p"), events=[{"at": 5, "delete": absent}])
    for warnings in map(warnings_of, (simulation.result(), in_a_run)):
        assert NOTHING in warnings
        assert "typo" in warnings


def test_a_dumped_job_of_a_dumped_job_set_can_be_deleted(tmp_path):
    child = job("train-workers-0", run="1h")
    replicated = {"name": "workers", "replicas": 1, "template": {"spec": child["spec"]}}
    job_set = {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "train"},
        "spec": {"replicatedJobs": [replicated]},
    }
    child = dumped(child, "JobSet/train")
    child["metadata"]["ownerReferences"][0]["apiVersion"] = job_set["apiVersion"]
    running = dumped_pod("train-workers-0-0", "n", "Job/train-workers-0")
    dump = dump_file(tmp_path, node("n"), dumped(job_set), child, running)
    result = play(dump, events=[{"at": 60, "delete": "job/train-workers-0"}], until=600)
    assert NOTHING not in warnings_of(result)
    assert (result.pods["state"] == "running").sum() == 1  # The JobSet still has its one pod.
