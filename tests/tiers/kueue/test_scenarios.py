"""The bundled scenarios show what they say, and Kueue's own examples give their known facts."""

from importlib.resources import files

import pytest

import sim
from tests.manifests import node
from tests.paths import SAMPLES, needs_samples
from tests.tiers.kueue.builders import operator, warned, workloads

HOUR, GPU = 3600, "nvidia.com/gpu"


def variants(name, *metrics):
    """Each metric's mean over two seeds, by variant."""
    found = sim.compare(
        files("sim.scenarios") / f"{name}.yaml", metrics=metrics, seeds=2, workers=1
    )
    return found.runs.groupby("variant").mean(numeric_only=True)


def test_best_effort_starves_the_large_job_and_strict_blocks_the_small_ones():
    def large(run):
        return workloads(run).loc["large-0", "time_to_admission_seconds"]

    def small(run):
        return workloads(run).drop("large-0")["time_to_admission_seconds"].max()

    found = variants("queue-order", large, small)
    assert found.loc["best-effort", "large"] > 7 * HOUR  # until small jobs stop coming
    assert found.loc["best-effort", "small"] < HOUR / 4
    assert found.loc["strict", "large"] <= HOUR / 2  # the longest run of a small one
    assert found.loc["strict", "small"] > HOUR


def test_a_cohort_helps_the_first_team_and_fair_sharing_the_second():
    def speech(run):
        rows = run.quota.query("cluster_queue == 'speech' and time_seconds <= @HOUR")
        return rows["used"].iloc[-1]

    def vision(run):
        return run.quota.query("cluster_queue == 'vision'")["used"].max()

    wait = "quota.queues[speech].time_to_admission.mean"
    found = variants("two-teams", speech, vision, wait).loc[["apart", "cohort", "fair"]]
    assert found["vision"].tolist() == [8, 32, 32]
    assert found["speech"].tolist() == [8, 8, 16]
    assert found.loc["fair", wait] < found.loc["cohort", wait] / 2


def test_wait_for_pods_ready_frees_the_quota_of_a_job_that_finds_no_node():
    metrics = "quota.finished", "quota.timeouts", f"quota.queues[team].flavors[any][{GPU}].used"
    found = variants("quota-without-room", *metrics)
    assert found.loc["holds", list(metrics)].tolist() == [0, 0, 16]
    assert found.loc["frees", "quota.finished"] == 18
    assert found.loc["frees", "quota.timeouts"] > 0


@needs_samples
@pytest.mark.parametrize(
    ("name", "quotas"),
    [
        ("single-clusterqueue-setup", {"default-flavor:cpu": 9, "default-flavor:memory": 36}),
        ("shared-quota-setup", {"on-demand:cpu": 9, "spot:cpu": 9, "credits:cpu_credits": 14}),
        (
            "tas-gpu-queues",
            {"tas-flavor:cpu": 100, "tas-flavor:memory": 100, f"tas-flavor:{GPU}": 16},
        ),
    ],
)
def test_the_quotas_of_kueues_examples(name, quotas):
    result = sim.run(SAMPLES / f"kueue/{name}.yaml")
    assert {f"{r.flavor}:{r.resource}": r.nominal for r in result.quota.itertuples()} == quotas
    assert not warned(result, "opology")


@needs_samples
@pytest.mark.parametrize(
    ("name", "pods", "cpu", "memory"),
    [("job", 3, 3, 629145600), ("jobset", 2, 3, 419430400), ("pytorchjob", 2, 2, 419430400)],
)
def test_the_jobs_of_kueues_examples(name, pods, cpu, memory):
    paths = SAMPLES / f"kueue/sample-{name}.yaml", SAMPLES / "kueue/single-clusterqueue-setup.yaml"
    result = sim.run(*paths, operator(), node("n", cpu=16))
    used = result.quota.groupby("resource")["used"].last()
    assert (result.metric("pods.placed"), used["cpu"], used["memory"] * 2**30) == (
        pods,
        cpu,
        memory,
    )
