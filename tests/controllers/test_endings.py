"""Runs always end, and say why."""

import pytest

import sim
from tests.controllers.support import cron_job, play, warnings_of
from tests.manifests import node, pod, workload


def test_a_deadlock_is_named():
    jobs = {"train": {"arrivals": {"burst": 1}, "pods": 3, "runTime": 60, "allAtOnce": True}}
    jobs["train"]["requests"] = {"cpu": 2}
    result = play(node("n"), workloads=jobs)
    assert "deadlock: default/train-0 (2 of 3 pods)" in warnings_of(result)


def test_a_cron_job_stops_with_the_last_other_input():
    result = play(node("n"), cron_job("*/10 * * * *"), events=[{"at": "35m", "apply": pod("p")}])
    assert len(result.pods) == 4
    assert "cronjob/default/tick: a CronJob never ends" in warnings_of(result)


def test_a_preemption_loop_is_named():
    """Each victim is replaced straight onto the node, past the scheduler."""
    pinned = workload("Deployment", cpu=4, pod_spec={"nodeName": "n"})
    result = play(node("n"), pinned, events=[{"at": 10, "apply": pod("high", cpu=4, priority=9)}])
    assert "preemption loop: pods of deployment/default/web" in warnings_of(result)


@pytest.mark.parametrize(
    ("seconds", "until", "stopped"), [(60, None, 1), (0, "1d", 1), (60, "2d", 0)]
)
def test_an_eviction_loop_is_named_unless_the_run_ends_anyway(seconds, until, stopped):
    spec = {"tolerations": [{"key": "bad", "operator": "Exists", "tolerationSeconds": seconds}]}
    tainted = node("n", taints=[{"key": "bad", "effect": "NoExecute"}])
    web = workload("Deployment", pod_spec=spec | {"terminationGracePeriodSeconds": 0})
    result = play(node("n"), web, events=[{"at": 1, "apply": tainted}], until=until)
    assert ("eviction loop: pods of deployment/default/web" in warnings_of(result)) == stopped


def test_a_job_that_always_times_out_is_named():
    job = workload("Job", pod_spec={"activeDeadlineSeconds": 5}, backoffLimit=2**31 - 1)
    assert "loop: pods of job/default/web" in warnings_of(play(node("n"), job))


def test_losing_many_pods_once_is_no_loop():
    nodes = [node(f"n{i}", cpu=110) for i in range(30)]
    pods = [pod(f"p{i}", nodeName=f"n{i % 30}") for i in range(3000)]
    assert "loop" not in warnings_of(play(nodes, pods, events=[{"at": 1, "drain": {}}]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (workload("Deployment", replicas=2_000_000_000), "replicas.*limit of 1,000,000"),
        (workload("Job", completions=2_000_000_000), "completions.*limit of 1,000,000"),
        ([workload("Deployment", f"w{i}", replicas=10**6) for i in range(21)], "replicas in all"),
        ({"events": [{"randomFailures": {"rate": "1/s"}, "for": 1}], "until": "365d"}, "failures"),
    ],
)
def test_too_much_is_refused(given, message):
    with pytest.raises(sim.InputError, match=message):
        sim.run(node("n"), given)
