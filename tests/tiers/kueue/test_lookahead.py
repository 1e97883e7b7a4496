"""Counting the cycles that fail gives what running each of them gives."""

import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.properties import examples
from tests.tiers.kueue.builders import (
    ShortestFirst,
    admitted,
    configuration,
    kueue,
    manifest,
    queue,
    queued_job,
    simulate,
)
from tests.tiers.kueue.literal_loop import literal_loop

RESOURCES = ["cpu", "memory"]
STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]


def random_queue(draw, name, cohorts, flavors, preempts):
    def group(resources, names):
        limits = {"lendingLimit": [None, None, 2], "borrowingLimit": [None, None, 3]}
        if draw.random() < 0.4:
            limits = {}
        quotas = [
            {"name": each, "nominalQuota": draw.randint(2, 9)}
            | {key: draw.choice(values) for key, values in limits.items()}
            for each in resources
        ]
        listed = [{"name": each, "resources": quotas} for each in names]
        return {"coveredResources": resources, "flavors": listed}

    groups = [group(RESOURCES, flavors)]
    if draw.random() < 0.2:
        groups = [group(["cpu", "pods"], flavors), group(["memory"], ["third"])]
    reclaim = draw.choice(["Never", "Any", "Any", "LowerPriority"])
    within = draw.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"])
    borrow = "Never" if reclaim == "Never" else draw.choice(["Never", "LowerPriority"])
    preemption = {
        "withinClusterQueue": within,
        "reclaimWithinCohort": reclaim,
        "borrowWithinCohort": {"policy": borrow},
    }
    return queue(
        name,
        cohortName=draw.choice(cohorts),
        resourceGroups=groups,
        queueingStrategy="StrictFIFO" if draw.random() < 0.15 else "BestEffortFIFO",
        flavorFungibility={"whenCanPreempt": draw.choice(["TryNextFlavor", "MayStopSearch"])},
        fairSharing={"weight": draw.choice([0, 1, 1, 2])},
        preemption=preemption if preempts else {},
    )


def random_job(draw, name, sizes):
    def pods(requests):
        spec = {"containers": [{"name": "c", "resources": {"requests": requests}}]}
        return {"spec": spec | {"nodeSelector": draw.choice([{}, {}, {}, {"kind": "other"}])}}

    own = {"queue": draw.choice("abcd"), "run": draw.randint(1, 9)}
    if draw.random() < 0.1:
        roles = {role: {"template": pods(draw.choice(sizes))} for role in ("Master", "Worker")}
        return manifest(
            "kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": roles}, **own
        )
    if draw.random() < 0.1:
        own |= {"pods": 3, "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}}
    made = queued_job(name, priority=draw.choice([0, 0, 1, 2]), **own)
    made["spec"]["template"]["spec"] |= pods(draw.choice(sizes))["spec"]
    return made


def history(seed):
    """Overload four random queues, and return what became of each job."""
    draw = random.Random(seed)
    settings = {"integrations": {"frameworks": ["batch/job", "kubeflow.org/pytorchjob"]}}
    if draw.random() < 0.5:
        strategies = draw.choice([STRATEGIES, STRATEGIES[:1], STRATEGIES[1:]])
        settings["fairSharing"] = {"preemptionStrategies": strategies}
    settings["waitForPodsReady"] = {"timeout": "1m", "blockAdmission": draw.random() < 0.1}
    objects = [
        configuration(**settings),
        kueue("ResourceFlavor", "second", nodeLabels={"kind": "second"}),
        kueue("ResourceFlavor", "third"),
        kueue("Cohort", "left", parentName="root"),
    ]
    cohorts = draw.choice([["root"], ["root"], ["root", "left"], ["root", "apart"]])
    flavors, preempts = draw.choice([["default"], ["second", "default"]]), draw.random() < 0.75
    for name in "abcd":
        objects += random_queue(draw, name, cohorts, flavors, preempts)
    sizes = [{each: draw.randint(1, 6) for each in RESOURCES} for _ in range(draw.choice([3, 20]))]
    simulation = simulate(*objects, plugins=[ShortestFirst] * (draw.random() < 0.2))
    for wave in range(8):
        simulation.apply([random_job(draw, f"j{wave}-{n}", sizes) for n in range(10)])
        simulation.advance(1)
    simulation.advance(40)
    return simulation.result().workloads.to_csv()


@pytest.mark.slow
@examples(15)
@given(st.integers(0, 10**6))
def test_the_outcome_is_that_of_the_literal_loop(seed):
    with literal_loop():
        expected = history(seed)
    assert history(seed) == expected


def history_in_racks(seed):
    draw = random.Random(seed)
    gpu = "nvidia.com/gpu"
    pool = {"nodes": 8, "allocatable": {gpu: 8}, "topology": {"block": 4, "rack": 2}}
    jobs = {"arrivals": "4/h", "runTime": {"mean": "30m"}, "pods": [1, 2, 3], "allAtOnce": True}
    jobs |= {"requests": {gpu: [2, 4, 8]}, "within": {"rack": 2, "block": 4}}
    if unlike := draw.random() < 0.7:
        pool["allocatable"]["cpu"] = 32
        jobs |= {"arrivals": "12/h", "pods": 2}
        jobs["requests"] = {gpu: [1, 2, 4], "cpu": {"min": 1, "max": 36}}
    workloads = {
        f"{name}{priority}": jobs | {"queue": name, "priority": priority}
        for name in "abc"
        for priority in (0, 100)
    }
    queues = {"a": {gpu: 32}, "b": {gpu: 16}, "c": {gpu: 16}}
    sharing = draw.choice(["reclaim", "reclaim", "borrow", "fair"])
    inputs = {"pools": {"p": pool}, "workloads": workloads, "queues": queues, "sharing": sharing}
    return sim.run(inputs, seed=seed, until="3h" if unlike else "4h").workloads.to_csv()


@pytest.mark.slow
@examples(8)
@given(st.integers(0, 10**6))
def test_the_outcome_in_racks_is_that_of_the_literal_loop(seed):
    with literal_loop():
        expected = history_in_racks(seed)
    with mock.patch("sim.tiers.kueue.scheduler.lookahead._FEW_CLASSES", 0):
        assert history_in_racks(seed) == expected


@pytest.mark.parametrize(("in_a", "in_b", "winner"), [(30, 31, "a"), (31, 30, "b"), (2, 1, "b")])
def test_freed_quota_goes_to_the_queue_with_fewer_failures_ahead(in_a, in_b, winner):
    queues = [queue(name, 1, cohortName="all") for name in "ab"]
    simulation = simulate(*queues, queued_job("first", 2, run=10))
    for name, count in (("a", in_a), ("b", in_b)):
        simulation.apply([queued_job(f"{name}{n}", 3, queue=name) for n in range(count)])
        simulation.apply(queued_job(name, 2, queue=name))
    simulation.advance(20)
    assert admitted(simulation) == [winner]


def test_with_block_admission_the_highest_priority_of_all_queues_goes_first():
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}
    simulation = simulate(
        node | {"status": {"allocatable": {"cpu": "1m", "pods": 9}}},
        configuration(waitForPodsReady={"timeout": "1h", "blockAdmission": True}),
        queue("a"),
        queue("b"),
        queued_job("low"),
        queued_job("high", priority=5, queue="b"),
    )
    assert admitted(simulation) == ["high"]
