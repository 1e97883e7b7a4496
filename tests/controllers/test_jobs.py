"""Jobs and CronJobs."""

import pytest

import sim
from tests.controllers.support import cron_job, dumped, dumped_pod, play, submitted, warnings_of
from tests.manifests import RUN_TIME, job, node, pod, workload

NODE = node("n", cpu=4)
IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def short_job(**spec):
    return workload("Job", **{"run": 50} | spec)


def preemptions(*times):
    return [{"at": t, "apply": pod(f"urgent-{t}", cpu=4, run=1, priority=9)} for t in times]


def own(result):
    return result.pods[result.pods["workload"] == "job/default/web"]


@pytest.mark.parametrize(
    ("spec", "times"),
    [
        ({}, [0]),
        ({"completions": 3}, [0, 60, 120]),
        ({"completions": 5, "parallelism": 2}, [0, 0, 60, 60, 120]),
        ({"completions": 1, "parallelism": 3}, [0]),
        ({"parallelism": 2}, [0, 0]),
        ({"suspend": True}, []),
        ({"completions": 0}, []),
    ],
)
def test_parallelism_and_completions(spec, times):
    result = play(NODE, short_job(**spec))
    assert submitted(result) == times
    assert (result.pods["state"] == "finished").all()


def test_an_indexed_job_runs_a_lost_index_again():
    indexed = short_job(completions=2, completionMode="Indexed", run=100)
    pods = own(play(NODE, indexed, events=preemptions(20)))
    assert [name.split("-")[1] for name in pods["name"]] == ["0", "0", "1"]


def test_suspending_takes_the_pods_away_and_is_no_failure():
    events = [
        {"at": time, "patch": {"job/web": {"spec": {"suspend": value}}}}
        for time, value in [(20, True), (500, False)]
    ]
    result = play(NODE, short_job(backoffLimit=0), events=events)
    assert submitted(result) == [0, 500]
    assert result.pods["state"].tolist() == ["deleted", "finished"]


@pytest.mark.parametrize(
    ("spec", "times", "fails"),
    [
        ({}, [0, 110, 320, 540], False),
        ({"backoffLimit": 1}, [0, 110], True),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORE}, [0, 140, 350, 570], False),
    ],
)
def test_a_preempted_pod_counts_against_the_backoff_limit(spec, times, fails):
    result = play(NODE, short_job(run=1000, **spec), events=preemptions(100, 300, 500))
    assert own(result)["submitted_seconds"].tolist() == times
    assert ("backoffLimit" in warnings_of(result)) == fails


def test_a_job_ends_at_its_deadline():
    result = play(NODE, short_job(run=None, activeDeadlineSeconds=100))
    assert result.pods["ended_seconds"].tolist() == [130]
    assert (
        warnings_of(result)
        == "job/default/web: a Job failed: it ran past its activeDeadlineSeconds"
    )


def test_a_job_with_no_run_time_gets_a_warning():
    assert RUN_TIME in warnings_of(play(NODE, short_job(run=None)))


@pytest.mark.parametrize(
    ("controller", "warns"),
    [("kueue.x-k8s.io/multikueue", True), ("kubernetes.io/job-controller", False), (None, False)],
)
def test_a_job_for_another_controller_gets_a_warning(controller, warns):
    nightly = cron_job("@hourly")
    nightly["spec"]["jobTemplate"]["spec"]["managedBy"] = controller
    for given in (short_job(managedBy=controller), nightly):
        result = play(NODE, given, until="61m")
        assert ("managedBy is not modelled" in warnings_of(result)) == warns
        assert result.metric("pods.placed") == 1


@pytest.mark.parametrize(("together", "ends"), [("true", [170, 170]), ("false", [60, 120])])
def test_all_at_once_starts_the_run_time_with_the_last_pod(together, ends):
    pair = short_job(parallelism=2, completions=2, cpu=2)
    pair["metadata"]["annotations"] = {"schedsim.io/all-at-once": together}
    events = [{"at": 110, "apply": node("late")}]
    result = play(node("n", cpu=2), pair, events=events)
    assert result.pods["ended_seconds"].tolist() == ends


def test_a_dumped_job_does_only_what_is_left():
    half = dumped(short_job(completions=5, parallelism=1), succeeded=3)
    done = dumped(short_job(name="done"), conditions=[{"type": "Complete", "status": "True"}])
    result = play(NODE, half, done, dumped_pod("web-x", "n", "Job/web"))
    assert result.pods["ended_seconds"].tolist() == [50, 110]


@pytest.mark.parametrize(
    ("schedule", "spec", "minutes"),
    [
        ("*/20 * * * *", {}, [20, 40, 60]),
        ("5/25 * * * *", {}, [5, 30, 55]),
        ("@hourly", {}, [60]),
        ("@every 25m", {}, [25, 50]),
        ("30 9 * * *", {"timeZone": "Asia/Tokyo"}, [30]),
        ("CRON_TZ=Asia/Tokyo 30 9 * * *", {}, [30]),
        ("0 0 31 2 *", {}, []),
        ("10 0 31 1,2 THU", {}, [10]),
        ("*/20 * * * *", {"suspend": True}, []),
        ("*/20 * * * *", {"run": 1490, "concurrencyPolicy": "Forbid"}, [20, 45]),
        ("*/20 * * * *", {"run": 1490, "concurrencyPolicy": "Replace"}, [20, 40, 60]),
        (
            "*/20 * * * *",
            {"run": 1490, "concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 60},
            [20, 60],
        ),
    ],
)
def test_when_a_cron_job_starts_its_jobs(schedule, spec, minutes):
    result = play(NODE, cron_job(schedule, **spec), until="61m")
    assert submitted(result) == [60 * each for each in minutes]
    replaced = 2 * (spec.get("concurrencyPolicy") == "Replace")
    assert (result.pods["state"] == "deleted").sum() == replaced


@pytest.mark.parametrize("schedule", ["* * * *", "61 * * * *", "0 0 32 * *", "@often"])
def test_a_bad_schedule_is_refused(schedule):
    with pytest.raises(sim.InputError, match=r"CronJob tick: spec.*is not a cron schedule"):
        play(NODE, cron_job(schedule))


def test_a_deleted_cron_job_takes_its_jobs():
    events = [{"at": "25m", "delete": "cronjob/tick"}]
    result = play(NODE, cron_job("*/10 * * * *", run="1h"), events=events, until="2h")
    assert result.pods["state"].tolist() == ["deleted"] * 2


def test_a_service_spreads_only_the_job_that_it_selects():
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "b"}}
    service["spec"] = {"selector": {"job-name": "b"}}
    nodes = [node("large", 64), node("small", 4)]
    pods = sim.run(nodes, service, job("a", 2, 10, "100m"), job("b", 2, 10, "100m")).pods
    assert pods.groupby("workload", observed=True).node.nunique().tolist() == [1, 2]


def test_jobs_with_one_spec_get_the_defaults_of_their_own_namespaces():
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"example.com/x": 1}}]}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "spec": defaults}
    limits["metadata"] = {"name": "limits", "namespace": "limited"}
    first, second = job("a", 1, 10), job("b", 1, 10)
    second["metadata"]["namespace"] = "limited"
    pods = sim.run(node("n", more={"example.com/x": 1}), limits, first, second).pods
    assert list(pods["example.com/x.requested"]) == [0, 1]
