"""What jobs wait and waste, whichever tiers run them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.results.metrics import paths
from tests.controllers.support import cron_job
from tests.manifests import GPU, INSTANT, deployment, job, node, owned_by, pod, scenario
from tests.paths import TESTS
from tests.properties import examples

HOUR = 3600
USES = ("useful", "idle", "lost")
TIERS = ("kube-scheduler", "volcano", "kueue", "karmada")


def made(api, kind, name, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def kueue(gpus):
    api, quota = "kueue.x-k8s.io/v1beta2", [{"name": GPU, "nominalQuota": gpus}]
    groups = [{"coveredResources": [GPU], "flavors": [{"name": "any", "resources": quota}]}]
    rules = {"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}}
    return [
        made(api, "ResourceFlavor", "any"),
        made(api, "ClusterQueue", "team", resourceGroups=groups, **rules),
        made(api, "LocalQueue", "a", clusterQueue="team"),
    ]


def karmada(wait_for_room=False):
    placement = {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}
    policy = {
        "resourceSelectors": [{"apiVersion": "batch/v1", "kind": "Job"}],
        "placement": placement if wait_for_room else {},
    }
    return [
        made("cluster.karmada.io/v1alpha1", "Cluster", "east"),
        made("policy.karmada.io/v1alpha1", "PropagationPolicy", "jobs", **policy),
    ]


def once(at=0, pods=1, run="10h", count=1, **more):
    arrivals = {"burst": count, "start": at}
    return {"arrivals": arrivals, "pods": pods, "runTime": run, "requests": {GPU: 8}, **more}


def inputs(workloads, nodes, tier="kube-scheduler", quota=None, startup=0, **fields):
    pool = {"nodes": nodes, "allocatable": {"cpu": 8, GPU: 8}}
    more = {"volcano": {"gang": True}, "kueue": {"queue": "a"}}.get(tier, {})
    hubs = {"karmada": karmada(), "karmada-aggregated": karmada(wait_for_room=True)}
    objects = {"kueue": kueue(quota or nodes * 8), **hubs}.get(tier, [])
    whole = scenario(
        pools={"gpu": pool | ({"cluster": "east"} if tier in hubs else {})},
        workloads={name: each | more for name, each in workloads.items()},
        settings={"latency": INSTANT["latency"] | {"startup": startup}, "tieBreak": "name"},
        **fields,
    )
    return [whole, *objects]


def run(*arguments, **options):
    return sim.run(inputs(*arguments, **options))


def gpu_hours(result):
    return [result.metric(f"jobs.hours[{GPU}].{use}") for use in USES]


@pytest.mark.parametrize("tier", TIERS)
def test_jobs_that_run_in_turn_have_the_same_rows_under_every_tier(tier):
    workloads = {name: once(at, 2, "1h", allAtOnce=True) for name, at in (("a", 0), ("b", 600))}
    result = run(workloads, 2, tier)
    jobs = result.jobs
    assert jobs["name"].tolist() == ["a-0", "b-0"]
    assert jobs["state"].tolist() == ["finished"] * 2
    times = jobs[[f"{name}_seconds" for name in ("submitted", "started", "ended", "wait")]]
    assert times.to_numpy() == pytest.approx(
        np.array([[0, 0, HOUR, 0], [600, HOUR, 2 * HOUR, 3000]]), abs=15
    )
    assert jobs["slowdown"].tolist() == pytest.approx([1, 6600 / HOUR], abs=0.01)
    assert jobs["restarts"].tolist() == [0, 0]
    assert gpu_hours(result) == pytest.approx([32, 0, 0], abs=0.1)
    assert result.pods["job"].tolist() == ["a-0", "a-0", "b-0", "b-0"]


def test_a_preempted_pod_costs_its_whole_gang_the_work_so_far():
    urgent = once("2h", run="30m", priority=100)
    result = run({"big": once(pods=3, run="3h", allAtOnce=True), "urgent": urgent}, 3)
    big = result.jobs.iloc[0]
    assert (big["restarts"], big["pods"]) == (1, 3)
    assert big["wait_seconds"] == pytest.approx(1830, abs=2)
    assert big["slowdown"] == pytest.approx((5 * HOUR + 1830) / (3 * HOUR), abs=1e-3)
    idle = 8 * (2 * 1830 + 30) / HOUR
    assert gpu_hours(result) == pytest.approx([76, idle, 48], abs=0.01)
    assert result.metric(f"preemptions.work_lost_hours[{GPU}]") == pytest.approx(48)
    assert result.metric(f"jobs.by_priority[100].hours[{GPU}].lost") == 0
    assert "48 lost" in repr(result)


def test_a_victim_that_was_waiting_for_its_gang_loses_no_work():
    result = run({"big": once(pods=3, allAtOnce=True), "urgent": once("2h", priority=100)}, 2)
    assert result.metric("preemptions.victims") == 1
    assert result.metric("preemptions.work_lost_seconds") == gpu_hours(result)[2] == 0


def test_a_job_that_fails_has_lost_the_work_of_its_unfinished_pods():
    late = job("late", pods=2, run="2h")
    late["spec"]["activeDeadlineSeconds"] = HOUR
    late["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    result = sim.run([node("n"), late])
    assert result.jobs["state"].tolist() == ["failed"]
    hours = result.summary()["jobs"]["hours"]["cpu"]
    assert hours == pytest.approx({"useful": 0, "idle": 0, "lost": 2}, abs=1e-3)


def test_pods_that_work_apart_lose_only_their_own_work():
    result = run({"big": once(pods=3, run="3h"), "urgent": once("2h", run="30m", priority=100)}, 3)
    assert gpu_hours(result) == pytest.approx([76, 0, 16], abs=0.1)
    assert result.jobs["wait_seconds"][0] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("outage", ["1m", "1h"])
def test_a_node_failure_loses_the_work_whether_or_not_the_pod_is_evicted(tier, outage):
    events = [{"at": "2h", "fail": "gpu-0", "for": outage}]
    result = run({"t": once(pods=2, run="3h", allAtOnce=True)}, 3, tier, events=events)
    useful, _, lost = gpu_hours(result)
    assert (useful, lost) == pytest.approx((48, 32), abs=0.1)
    assert result.jobs["restarts"].tolist() == [1]


def test_a_job_ends_although_its_old_pod_stays_on_a_failed_node():
    result = run({"t": once(run="2h")}, 2, events=[{"at": "1h", "fail": "gpu-0"}])
    [row] = result.jobs.itertuples()
    assert (row.state, row.restarts) == ("finished", 1)
    assert row.ended_seconds == pytest.approx(3 * HOUR + row.wait_seconds)
    assert 300 <= row.wait_seconds < 400


def test_starting_up_is_idle_time_and_part_of_the_wait():
    result = run({"t": once(run="1h")}, 1, startup="15m")
    assert gpu_hours(result) == pytest.approx([8, 2, 0])
    assert result.metric("jobs.wait.max") == 900
    assert result.check("latency.max <= 1s")[0]


def test_only_jobs_count_and_a_name_that_is_used_again_is_another_job():
    simulation = sim.Simulation()
    dumped = owned_by("Job/gone", pod("gone-x", nodeName="n"))
    others = [deployment("web"), pod("service"), pod("task", run="1m"), dumped]
    simulation.apply([node("n", cpu=16), job("j", 2, "1m", completions=4), *others])
    simulation.advance(600)
    simulation.delete([job("j")])
    simulation.apply([job("j", run="1h")])
    simulation.advance(60)
    jobs = simulation.result().jobs
    assert sorted(zip(jobs["name"], jobs["pods"], jobs["state"], strict=True)) == [
        ("gone", 1, "running"),
        ("j", 1, "running"),
        ("j", 2, "finished"),
        ("task", 1, "finished"),
    ]


def test_the_bare_pods_of_a_pod_group_are_one_job_in_its_queue():
    pods = [pod(name, run="1m", schedulerName="volcano") for name in "ab"]
    for each in pods:
        each["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = "g"
    api = "scheduling.volcano.sh/v1beta1"
    group, queue = made(api, "PodGroup", "g", minMember=2, queue="q"), made(api, "Queue", "q")
    result = sim.run([node("n"), queue, group, *pods])
    assert result.jobs[["name", "queue", "pods"]].to_numpy().tolist() == [["g", "q", 2]]
    assert result.metric("latency.by_queue.q.pods") == 2


def test_a_pod_of_a_gang_waits_in_a_requirement_until_the_gang_starts():
    workloads = {"old": once(run="5h"), "big": once(60, 24, "1h", allAtOnce=True)}
    result = run(workloads, 24)
    assert result.metric("latency.p95") == 0
    [verdict] = result.check("latency.p95 <= 1h")
    assert (verdict.met, verdict.value) == (False, pytest.approx(5 * HOUR - 60, abs=2))
    assert gpu_hours(result)[1] == pytest.approx(23 * 8 * (5 - 1 / 60), abs=0.2)


def test_a_pod_that_is_replaced_before_its_gang_starts_still_waits_for_that_start():
    workloads = {"old": once(run="3h"), "big": once(60, 4, "1h", allAtOnce=True)}
    result = run(workloads, 4, "kueue", quota=64)
    assert result.metric("quota.timeouts") > 1
    started = result.jobs["started_seconds"][1]
    gang = result.pods[result.pods["job"] == "big-0"]
    waits = [0, *(started - gang["submitted_seconds"])]
    assert result.check("latency.mean <= 1h")[0].value == pytest.approx(np.mean(waits))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["latency.p50", "jobs.wait.max"])
def test_a_plan_buys_the_node_that_a_gang_waits_for(metric):
    workloads = {"old": once(run="5h"), "big": once(60, 6, "1h", allAtOnce=True)}
    plan = sim.plan(inputs(workloads, 6), require=[f"{metric} <= 1h"], workers=1, cache=False)
    assert plan.nodes == 7


@pytest.mark.parametrize(
    ("tier", "metric"),
    [
        *((tier, "jobs.wait.p90") for tier in TIERS),
        ("kube-scheduler", "jobs.by_namespace.default.wait.p90"),
        ("volcano", "gangs.p90"),
        ("kueue", "latency.by_queue.a.p90"),
        ("kueue", "quota.time_to_admission.p90"),
        ("kueue", "quota.queues.team.time_to_admission.p90"),
        ("kueue", "quota.queues.team.time_to_start.p90"),
        ("karmada-aggregated", "clusters.time_to_placement.p90"),
    ],
)
def test_a_requirement_counts_those_that_still_wait(tier, metric):
    workloads = {"first": once(pods=2), "late": once("1h", pods=2, count=4)}
    result = run(workloads, 2, tier, until="4h")
    assert result.metric("jobs.never_started") == 4
    if metric.startswith("jobs."):
        assert result.metric(metric) == pytest.approx(3 * HOUR, abs=15)
    else:
        assert result.metric(metric) < 60
    [verdict] = result.check(f"{metric} <= 1h")
    assert (verdict.met, verdict.value) == (False, pytest.approx(3 * HOUR, abs=15))
    assert "counted with the wait so far" in verdict.note


def test_a_job_that_can_never_start_misses_any_bound_on_the_longest_wait():
    result = run({"big": once(pods=3, allAtOnce=True)}, 2)
    for verdict in result.check("jobs.wait.max <= 1000d", "latency.p50 <= 1000d"):
        assert not verdict and "for ever" in verdict.note


def test_a_queue_that_admits_at_once_still_shows_how_long_its_jobs_wait():
    result = run({"t": once(run="10m", count=2)}, 1, "kueue", quota=64)
    assert result.metric("quota.queues.team.time_to_admission.max") == 0
    assert result.metric("quota.queues.team.time_to_start.max") == pytest.approx(600, abs=2)
    assert "9.5 min" in next(line for line in repr(result).splitlines() if line.startswith("team"))


def test_pods_and_nodes_have_their_labels_and_pods_their_devices(tmp_path):
    pools = {"a": {"nodes": 1, "allocatable": {"cpu": 4}, "devices": {"gpu.example.com": 2}}}
    claiming = {"arrivals": {"burst": 1}, "runTime": "1m", "devices": {"gpu.example.com": 2}}
    shared = pod("shared", labels={"team": "ads"}, share=0.5)
    plain = node("n", labels={"rack": "7"}, more={GPU: 1})
    result = sim.run([scenario(pools=pools, workloads={"t": claiming}), shared, plain])
    pods = result.pods.set_index("name")
    assert pods["labels"]["shared"] == {"team": "ads"}
    assert result.nodes.set_index("name")["labels"].str.get("rack")["n"] == "7"
    assert pods["devices"]["shared"] == "gpu-0"
    assert [name.split("/")[1] for name in pods["devices"]["t-0"].split(",")] == ["a-0"] * 2


@pytest.mark.slow
def test_jobs_are_saved_reported_and_compared(tmp_path):
    workloads = {"big": once(pods=2, allAtOnce=True), "urgent": once("1h", priority=100)}
    result = run(workloads, 2)
    result.save(tmp_path)
    pd.testing.assert_frame_equal(sim.load(tmp_path).jobs, result.jobs)
    saved = pd.read_parquet(tmp_path / "pods.parquet")
    assert list(map(json.loads, saved["labels"])) == result.pods["labels"].tolist()
    assert "Job wait" in (tmp_path / "report.html").read_text(encoding="utf-8")
    table = tmp_path / "jobs.csv"
    table.write_text("name,arrival,duration,cpu,namespace\na,0,60,1,Lab [EU]\nb,5,60,1,x]\n")
    grid = {"pools.gpu.nodes": [2, 3]}
    compared = sim.compare(inputs(workloads, 2), table, grid=grid, seeds=1, workers=1, cache=False)
    assert f"jobs.hours[{GPU}].lost" in compared.summary()["headline"]
    assert compared.runs["jobs.by_namespace[Lab [EU]].submitted"].tolist() == [1, 1]


def test_a_result_of_format_2_still_opens():
    """The files were written when the format was new, so never write them again."""
    loaded = sim.load(TESTS / "results/version2")
    assert loaded.jobs["restarts"].tolist() == [1, 0]
    assert gpu_hours(loaded) == pytest.approx([76, 8.2, 48], abs=0.01)
    assert loaded.pods["labels"][0] == {"app": "big"}


@examples(200)
@given(st.text("a []\"'\\.<=\n", max_size=6))
def test_any_name_can_stand_in_a_path(name):
    keys = ("latency", "by_namespace", name, "p99")
    assert paths.split(paths.join(keys)) == keys


WORKLOADS = st.builds(
    once,
    at=st.integers(0, 4000),
    pods=st.integers(1, 3),
    run=st.integers(1, 5000),
    count=st.integers(1, 2),
    priority=st.sampled_from([0, 100]),
    allAtOnce=st.booleans(),
)
FAILURES = st.fixed_dictionaries(
    {"at": st.integers(1, 5000), "fail": st.just("gpu-0"), "for": st.sampled_from([60, 2000])}
)


@pytest.mark.slow
@pytest.mark.parametrize("tier", [*TIERS, "karmada-aggregated"])
@examples(20)
@given(
    workloads=st.lists(WORKLOADS, min_size=1, max_size=4),
    events=st.lists(FAILURES, max_size=1),
    startup=st.sampled_from([0, 40]),
    until=st.sampled_from([6000, 10**6]),
)
def test_the_hours_of_jobs_add_up_to_what_their_pods_requested(
    tier, workloads, events, startup, until
):
    named = {f"w{i}": each for i, each in enumerate(workloads)}
    result = run(named, 3, tier, startup=startup, events=events, until=until)
    summary, pods, jobs = result.summary(), result.pods, result.jobs
    end = summary["simulated_seconds"]
    assert len(jobs) == sum(each["arrivals"]["burst"] for each in workloads)
    held = (pods["ended_seconds"].fillna(end) - pods["bound_seconds"]).fillna(0) * 8 / HOUR
    hours = jobs[[f"{GPU}.{use}_hours" for use in USES]]
    assert hours.sum(axis=1).tolist() == pytest.approx(
        held.groupby(pods["job_index"]).sum().tolist()
    )
    assert gpu_hours(result) == pytest.approx(hours.sum().tolist())
    assert sum(gpu_hours(result)) == pytest.approx(summary["utilization"][GPU]["hours"])
    assert summary["preemptions"]["work_lost_hours"][GPU] <= gpu_hours(result)[2] + 1e-9
    for by in ("by_queue", "by_namespace", "by_priority"):
        groups = summary["jobs"][by].values()
        totals = [sum(group["hours"][GPU][use] for group in groups) for use in USES]
        assert totals == pytest.approx(gpu_hours(result))
    for row, (useful, _, lost) in zip(jobs.itertuples(), hours.to_numpy(), strict=True):
        asked = named[row.name.split("-")[0]]
        stay = np.nan_to_num(row.ended_seconds, nan=end) - row.submitted_seconds
        assert 0 <= row.wait_seconds <= stay + 1e-6
        assert lost > 0 or not row.restarts
        if row.state == "finished":
            assert useful == pytest.approx(asked["pods"] * asked["runTime"] * 8 / HOUR)


def test_a_job_without_a_run_time_has_no_hours():
    drain = scenario(events=[{"at": "1h", "drain": {"names": ["a"]}}], until="3h")
    result = sim.run(node("a"), job("endless", cpu=2), job("timed", run="2h"), drain)
    jobs = result.summary()["jobs"]
    assert jobs["hours"]["cpu"] == pytest.approx({"useful": 0, "idle": 0, "lost": 1}, abs=0.02)
    assert (jobs["submitted"], jobs["without_run_time"]) == (2, 1)
    assert "not counting 1 job with no run time" in " ".join(repr(result).split())


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("events", [[], [{"at": "1h", "fail": "gpu-0", "for": "1h"}]])
def test_a_job_has_its_own_number_of_pods_whatever_becomes_of_them(tier, events):
    workloads = {"a": once(pods=3, run="3h", allAtOnce=True), "b": once("90m", priority=100)}
    assert run(workloads, 3, tier, events=events).jobs["pods"].tolist() == [3, 1]


def test_the_stand_in_for_a_cron_jobs_runs_neither_waits_nor_fails():
    endless = cron_job("* * * * *", run=None)
    own = job("own")
    for spec in (endless["spec"]["jobTemplate"]["spec"], own["spec"]):
        spec["backoffLimit"] = 0
    drain = scenario(events=[{"at": "1h", "drain": {"names": ["a"]}}], until="3h")
    result = sim.run(node("a"), endless, own, job("huge", cpu=99), drain)
    jobs, summary = result.jobs, result.summary()
    assert jobs["stand_in"].tolist() == [False, False, True, True]
    assert jobs["name"][jobs["state"] == "failed"].tolist() == ["own"]
    assert (summary["jobs"]["submitted"], summary["jobs"]["never_started"]) == (2, 1)
    [failure] = [text for text in summary["warnings"] if "a Job failed" in text]
    assert "own" in failure and "tick" not in failure


def test_a_stand_in_loses_no_work():
    urgent = {"workloads": {"urgent": once("1h") | {"priority": 100, "requests": {"cpu": 1}}}}
    result = sim.run(node("a", cpu=1), cron_job("* * * * *", run=None), urgent, until="3h")
    lost = result.summary()["preemptions"]
    assert (lost["victims"], lost["work_lost_seconds"]) == (1, 0)
    assert "1 of the 1 preempted pod only stand in" in str(result.summary()["warnings"])


def test_a_stand_in_that_starts_late_is_in_no_figure_of_waits():
    inputs = node("a", cpu=1), job("first", run="2h"), cron_job("* * * * *", run=None)
    result = sim.run(*inputs, until="3h")
    assert result.jobs["wait_seconds"].max() > HOUR
    assert result.metric("jobs.wait.max") < 60
    assert result.check("jobs.wait.max <= 1m")[0]


def test_each_count_of_stopped_work_says_whether_it_is_of_pods_or_of_jobs():
    workloads = {"big": once(pods=2, allAtOnce=True), "urgent": once("1h", priority=100)}
    events = [{"at": "2h", "drain": {"names": ["gpu-0", "gpu-1"]}}]
    text = " ".join(repr(run(workloads, 2, "kueue", events=events, until="3h")).split())
    assert "2 pods preempted by the scheduler or a queue" in text
    assert "3 job evictions by Kueue" in text and "not admitted job evictions" in text
    assert "Pod evictions 1 pod evicted, apart from those preempted: 1 by drain" in text
