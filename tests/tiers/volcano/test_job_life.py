"""A Volcano Job's policies, `minSuccess`, `dependsOn` and partitions."""

import pytest

import sim
from tests.manifests import INSTANT, node, placed, pod, started
from tests.tiers.volcano.builders import SAFE, configuration, hypernode, manifest


def task(name, replicas=1, run=None, pod_spec=None, **fields):
    template = pod("", 1, run, **(pod_spec or {}))
    return {"name": name, "replicas": replicas, "template": template, **fields}


def job(*tasks, name="j", **spec):
    return manifest("Job", name, "batch.volcano.sh/v1alpha1", tasks=list(tasks), **spec)


def running(simulation):
    return sorted(name for name, on in placed(simulation).items() if on)


def evict(simulation, name):
    simulation.delete(pod(name))
    simulation.advance(60)
    return simulation.result().summary()


def test_the_end_of_a_task_completes_the_job():
    policies = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    jobs = [job(task("l", run=100, policies=policies), task("w", 3), name=name) for name in "ab"]
    result = sim.run(node("n"), *jobs, until=1000)
    assert result.summary()["pods"]["placed"] == 8
    assert result.summary()["utilization"]["cpu"]["final"] == 0
    assert list(result.jobs["state"]) == ["finished"] * 2


def test_a_job_ends_at_min_success():
    simulation = started(node("n"), job(task("a", 2, 10), task("b", 2, 900), minSuccess=2))
    simulation.advance(5)
    assert len(running(simulation)) == 4
    simulation.advance(10)
    assert not placed(simulation)


@pytest.mark.parametrize(
    ("action", "new_pods", "left"),
    [
        ("RestartPod", 1, 6),
        ("RestartPartition", 2, 6),
        ("RestartTask", 4, 6),
        ("RestartJob", 6, 6),
        ("TerminateJob", 0, 0),
        ("AbortJob", 0, 0),
    ],
)
def test_an_eviction_sets_off_the_policy(action, new_pods, left):
    halves = {"totalPartitions": 2, "partitionSize": 2}
    tasks = task("a", 4, partitionPolicy=halves), task("b", 2)
    given = job(*tasks, policies=[{"event": "PodEvicted", "action": action}])
    simulation = started(node("n", 8), given, seconds=5)
    assert evict(simulation, "j-a-0")["pods"]["placed"] == 6 + new_pods
    assert len(running(simulation)) == left


def test_the_restart_that_reaches_max_retry_fails_the_job():
    given = job(task("a", 2), policies=[{"event": "*", "action": "RestartJob"}], maxRetry=2)
    simulation = started(node("n"), given, seconds=5)
    evict(simulation, "j-a-0")
    assert len(running(simulation)) == 2
    assert any("reached maxRetry" in text for text in evict(simulation, "j-a-0")["warnings"])
    assert not placed(simulation)


def test_a_tasks_policy_comes_before_the_jobs():
    own, general = ([{"event": "PodEvicted", "action": a}] for a in ("RestartPod", "AbortJob"))
    simulation = started(node("n"), job(task("a", 2, policies=own), policies=general), seconds=5)
    evict(simulation, "j-a-1")
    assert len(running(simulation)) == 2


@pytest.mark.parametrize(("replicas", "left"), [(4, 4), (5, 0)])
def test_a_timeout_acts_only_on_a_pod_that_does_not_run_by_then(replicas, left):
    policies = [{"event": "PodPending", "action": "AbortJob", "timeout": "1m"}]
    given = job(task("a", replicas), minAvailable=1, policies=policies)
    simulation = started(node("n"), given, seconds=50)
    assert len(running(simulation)) == 4
    simulation.advance(20)
    assert len(running(simulation)) == left


def test_a_pod_that_passes_its_deadline_fails_and_is_not_replaced():
    given = job(
        task("a", pod_spec={"activeDeadlineSeconds": 10}),
        task("b", run=100),
        minAvailable=1,
        minSuccess=2,
    )
    summary = sim.run(node("n"), given, until=1000).summary()
    assert summary["pods"]["submitted"] == 2
    assert "too few of its pods succeeded" in summary["warnings"][0]


@pytest.mark.parametrize(("iteration", "starts"), [("any", True), ("all", False)])
def test_a_task_waits_for_those_that_it_depends_on(iteration, starts):
    stuck = task("b", pod_spec={"nodeSelector": {"no": "where"}})
    last = task("c", dependsOn={"name": ["a", "b"], "iteration": iteration})
    settings = {"latency": {"startup": 60}}
    simulation = started(
        node("n"), job(task("a"), stuck, last, minAvailable=1), seconds=30, settings=settings
    )
    assert running(simulation) == ["j-a-0"]
    simulation.advance(60)
    assert ("j-c-0" in running(simulation)) is starts


def test_a_minimum_that_counts_a_dependent_task_is_never_reached():
    given = job(task("a", run=5), task("b", run=5, dependsOn={"name": ["a"]}))
    summary = sim.run(node("n"), given).summary()
    assert summary["pods"]["placed"] == 0
    assert "never starts" in summary["warnings"][0]


def test_each_partition_gets_a_rack():
    config = configuration(tiers=[SAFE[0], [*SAFE[1], "network-topology-aware"]])
    racks = [hypernode(rack, 1, [f"{rack}0", f"{rack}1"]) for rack in "xy"]
    nodes = [node(f"{rack}{i}", 1) for rack in "xy" for i in (0, 1)]
    parts = {"totalPartitions": 2, "partitionSize": 2, "networkTopology": {"highestTierAllowed": 1}}
    given = job(task("a", 4, partitionPolicy=parts))
    found = placed(started(config, *nodes, *racks, given, seconds=5, settings=INSTANT))
    assert "".join(found[f"j-a-{i}"][0] for i in range(4)) in ("xxyy", "yyxx")


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (job(task("a", dependsOn={"name": ["b"]})), "dependsOn names b"),
        (job(task("a", dependsOn={"name": ["a"]})), "form a cycle"),
        (job(task("a"), policies=[{"event": "PodEvicted", "action": "Restart"}]), "action"),
        (job(task("a"), policies=[{"action": "RestartJob"}]), "an event or an exitCode"),
    ],
)
def test_bad_input_is_refused(given, text):
    with pytest.raises(sim.InputError, match=text):
        started(given)
