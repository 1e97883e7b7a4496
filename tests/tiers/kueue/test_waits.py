"""The order in which jobs get quota, and the causes that their waits are given."""

import pytest

import sim
from tests.tiers.kueue.builders import (
    ShortestFirst,
    admitted,
    flat,
    kueue,
    queue,
    queued_job,
    simulate,
    workloads,
)

COHORT = {"cohortName": "all"}
RECLAIMS = COHORT | {"preemption": {"reclaimWithinCohort": "Any"}}
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
STRICT = {"queueingStrategy": "StrictFIFO"}


def causes(queues, *jobs):
    """Submit the jobs a second apart, and return the share of the waiting for each cause."""
    simulation = simulate(*queues)
    for each in jobs:
        simulation.apply(each)
        simulation.advance(1)
    simulation.advance(1000)
    by_cause = simulation.result().summary()["latency"]["by_cause"]
    return {
        cause.removeprefix("waiting for quota: "): each["share"]
        for cause, each in by_cause.items()
        if each["share"]
    }


def job(name, cpu, **more):
    return queued_job(name, cpu, run=100, **more)


@pytest.mark.parametrize(
    ("queues", "jobs", "cause"),
    [
        ([queue()], [job("x", 4), job("y", 1)], "its own (cpu)"),
        (
            [queue(limits={"borrowingLimit": 1}, **COHORT), queue("b", **COHORT)],
            [job("x", 4), job("y", 2)],
            "its own (cpu)",
        ),
        (
            [queue(**COHORT), queue("b", **COHORT)],
            [job("x", 8, queue="b"), job("y", 1)],
            "the cohort's (cpu)",
        ),
        (
            [queue(**COHORT), queue("b", **COHORT)],
            [job("x", 8), job("y", 1)],
            "its own and the cohort's (cpu)",
        ),
        (
            [queue(**RECLAIMS), queue("b", **COHORT)],
            [job("x", 8, queue="b"), job("y", 1)],
            "reclaimed by another queue",
        ),
        ([queue(**PREEMPTS)], [job("x", 4), job("y", 1, priority=1)], "preempted in its own queue"),
    ],
)
def test_a_wait_says_whose_quota_was_short(queues, jobs, cause):
    assert causes(queues, *jobs) == {cause: 1}


def test_a_job_waits_behind_another_until_it_is_first():
    found = causes([queue(**STRICT)], job("x", 3), job("y", 4), job("z", 1))
    own, behind = 99 + 100, 98
    expected = {"its own (cpu)": own, "behind another job": behind}
    assert found == pytest.approx(
        {key: n / (own + behind) for key, n in expected.items()}, abs=1e-3
    )


def test_a_wait_names_every_resource_that_was_short():
    names = {"cpu": 4, "memory": "4Gi", "example.com/fpga": 1}
    quotas = [{"name": name, "nominalQuota": n} for name, n in names.items()]
    group = {"coveredResources": [*names], "flavors": [{"name": "default", "resources": quotas}]}
    jobs = [job("x", 3), job("y", 3)]
    for each in jobs:
        resources = each["spec"]["template"]["spec"]["containers"][0]["resources"]
        resources["requests"] |= {"memory": "1Gi", "example.com/fpga": 1}
    found = causes([queue(resourceGroups=[group])], *jobs)
    assert found == {"its own (cpu and example.com/fpga)": 1}


@pytest.mark.parametrize("spec", [{}, STRICT])
def test_a_users_order_decides_which_job_gets_quota(spec):
    jobs = [queued_job(f"j{run}", 4, run=run, priority=run) for run in (30, 10, 20)]
    result = sim.run(*flat([queue(**spec), jobs]), sim.Profile(add=ShortestFirst))
    assert workloads(result)["admitted_seconds"].sort_values().index.tolist() == [
        "j10",
        "j20",
        "j30",
    ]


def test_a_users_order_sees_the_priority_of_the_workload():
    class LowestFirst(sim.Plugin):
        def sort_key(self, pod):
            return pod.priority

    high = kueue("WorkloadPriorityClass", "high") | {"value": 9}
    del high["spec"]
    jobs = [job("x", 4, labels={"kueue.x-k8s.io/priority-class": "high"}), job("y", 4, priority=1)]
    assert admitted(simulate(queue(), high, jobs, plugins=[LowestFirst])) == ["y"]


def test_in_a_users_order_a_victim_does_not_pass_its_preemptor():
    simulation = simulate(queue(**STRICT, **PREEMPTS), job("short", 4), plugins=[ShortestFirst])
    simulation.apply(queued_job("long", 4, priority=1, run=500))
    simulation.advance(1)
    assert admitted(simulation) == ["long"]
    assert simulation.result().metric("quota.evictions") == 1
