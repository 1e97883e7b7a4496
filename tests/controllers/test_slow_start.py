"""The order in which workloads that are made together get their pods."""

from itertools import groupby

import pytest

import sim
from tests.controllers.support import play, running, warnings_of
from tests.manifests import job, node, workload
from tests.tiers.kueue.builders import queue, queued_job


def batches(result):
    """The runs of pods of one workload, in the order of their creation."""
    names = [name.rpartition("/")[2] for name in result.pods["workload"]]
    return [(name, len(list(pods))) for name, pods in groupby(names)]


def of_kind(kind, name, pods):
    if kind == "Job":
        return job(name, pods, "1h")
    parallel = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    return workload(kind, name, replicas=pods, **parallel)


@pytest.mark.parametrize("kind", ["Job", "Deployment", "ReplicaSet", "StatefulSet"])
def test_two_workloads_take_turns_with_batches_that_double(kind):
    result = play(node("n", 64), of_kind(kind, "a", 10), of_kind(kind, "b", 8))
    sizes = [1, 1, 2, 2, 4, 4, 3, 1]
    assert batches(result) == list(zip("abababab", sizes, strict=True))


def test_a_sixth_job_waits_for_a_worker_but_another_kind_does_not():
    jobs = [job(name, 3, "1h") for name in "abcdef"]
    result = play(node("n", 64), *jobs, of_kind("ReplicaSet", "r", 3))
    assert "".join(name * size for name, size in batches(result)) == "abcderaabbccddeerrfff"


def test_a_large_job_gives_up_its_worker_after_500_pods():
    jobs = [job(name, 501, "1h") for name in "abcde"]
    made = batches(play(node("n"), *jobs, job("f", 1, "1h")))
    assert made[-7:] == [("e", 245), *((name, 1) for name in "fabcde")]


@pytest.mark.parametrize("seed", range(3))
def test_jobs_that_start_all_at_once_and_are_made_together_can_deadlock(seed):
    jobs = [job(name, 6, "1h") for name in "ab"]
    for each in jobs:
        each["metadata"]["annotations"]["schedsim.io/all-at-once"] = "true"
    result = sim.run(node("n"), node("m"), {"events": [{"at": 60, "apply": jobs}]}, seed=seed)
    assert running(result)["workload"].value_counts().tolist() == [5, 3]
    assert "deadlock" in warnings_of(result)


def test_jobs_that_kueue_admits_together_take_turns_too():
    jobs = [queued_job(name, pods=6, queue=name) for name in "ab"]
    result = play(node("n", 8), *queue("a", 6), *queue("b", 6)[1:], *jobs, until=60)
    assert running(result)["workload"].value_counts().tolist() == [5, 3]
