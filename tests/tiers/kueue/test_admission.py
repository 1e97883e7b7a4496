"""What the reference cases leave out: time, nodes, tables, dumps and results."""

import pytest

import sim
from tests.manifests import INSTANT, node, placed, pod, scenario
from tests.tiers.kueue.builders import (
    QUEUE,
    admitted,
    configuration,
    flat,
    kueue,
    manifest,
    operator,
    queue,
    queued_job,
    simulate,
    template,
    warned,
    workloads,
)

PREEMPTS = {"withinClusterQueue": "LowerPriority"}


def run(*objects, **options):
    return sim.run(flat(objects), settings=INSTANT, **options)


def test_the_wait_for_quota_is_latency_and_a_job_never_admitted_is_never_placed():
    jobs = (
        queued_job("one", 2, 2, run=60),
        queued_job("two", 2, 2, run=60),
        queued_job("huge", 5, 3, run=60),
    )
    result = run(node("n", cpu=16), queue(), *jobs)
    summary = result.summary()
    assert (summary["pods"]["placed"], summary["pods"]["waiting"]) == (4, 3)
    assert summary["latency"]["max"] == 60
    assert summary["latency"]["by_cause"]["waiting for quota: its own (cpu)"]["share"] == 1
    assert summary["quota"]["time_to_admission"]["mean"] == 30
    assert summary["quota"]["never_admitted"] == 1
    assert "can never have more than 4" in workloads(result).loc["huge", "reason"]


@pytest.mark.parametrize(
    "fields", [[], [scenario(settings=INSTANT, nodes="unlimited"), node("tiny", cpu=1)]]
)
def test_a_quota_study_needs_no_nodes(fields):
    result = sim.run(
        flat([queue(), queued_job("one", 4, run=60), queued_job("two", 4, run=60), *fields])
    )
    assert result.workloads["ended_seconds"].tolist() == [60, 120]
    assert "placed on unlimited nodes" in repr(result)
    assert warned(result, "quota alone decides") == (not fields)


def test_a_pool_with_no_nodes_is_not_unlimited():
    empty = scenario(
        settings=INSTANT, pools={"p": {"nodes": 0, "allocatable": {"cpu": 4, "memory": "4Gi"}}}
    )
    assert sim.run(empty, queue(), queued_job("one", run=60)).summary()["pods"]["placed"] == 0


def test_succeeded_pods_give_their_quota_back_early():
    result = run(
        queue(), queued_job("rounds", 1, 4, completions=5, run=10), queued_job("next", 3, run=10)
    )
    assert workloads(result).loc["next", "admitted_seconds"] == 10


def test_a_job_that_is_admitted_in_part_takes_more_rounds():
    least = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    result = run(queue(), queued_job("wide", 1, 8, run=10, annotations=least))
    assert result.pods["latency_seconds"].tolist() == [0] * 4 + [10] * 4


def test_an_eviction_is_no_failure_and_its_lost_work_is_counted():
    low = queued_job("low", 2, 2, run=500)
    low["spec"]["backoffLimit"] = 0
    simulation = simulate(node("n", cpu=8), queue(preemption=PREEMPTS), low, seconds=100)
    simulation.apply(queued_job("high", 4, priority=5, run=50))
    simulation.advance(1000)
    result = simulation.result()
    row = workloads(result).loc["low"]
    assert (row["evictions"], row["ended_seconds"], row["state"]) == (1, 650, "finished")
    lost = result.summary()["preemptions"]["work_lost_seconds"]
    assert row["work_lost_seconds"] == lost == 2 * (100 + 30)


def table(tmp_path, *rows):
    path = tmp_path / "jobs.csv"
    path.write_text("\n".join(["name,arrival,duration,cpu,pods,priority,queue", *rows]))
    return path


@pytest.mark.parametrize("source", ["manifests", "table"])
def test_a_victim_holds_its_node_no_longer_than_its_run_time(tmp_path, source):
    if source == "table":
        jobs = [table(tmp_path, "low,0,10,4,1,0,a", "high,5,50,4,1,5,a")]
    else:
        high = {"at": 5, "apply": queued_job("high", 4, priority=5, run=50)}
        jobs = [queued_job("low", 4, run=10), {"events": [high]}]
    result = run(node("n", cpu=4), queue(preemption=PREEMPTS), *jobs)
    assert sorted(result.pods["bound_seconds"]) == [0, 10, 60]
    lost = result.summary()["preemptions"]["work_lost_seconds"]
    assert workloads(result).loc["low", "work_lost_seconds"] == lost == 10


@pytest.mark.parametrize("victims", ["requeue", "lost"])
def test_a_row_is_one_job_and_queues_again(tmp_path, victims):
    rows = table(tmp_path, "low,0,100,1,4,0,a", "high,10,20,1,1,5,a", "free,10,5,9,1,0,")
    settings = INSTANT | {"victims": victims}
    result = sim.run(rows, queue(preemption=PREEMPTS), node("n", cpu=16), settings=settings)
    found = workloads(result)
    assert found["ended_seconds"].to_dict() == {"low": 130, "high": 30}
    assert result.summary()["pods"]["submitted"] == 4 + 4 + 1 + 1


def test_a_row_finds_the_only_local_queue_of_its_name(tmp_path):
    *objects, local = queue()
    local["metadata"]["namespace"] = "team"
    assert run(table(tmp_path, "x,0,9,1,1,0,a"), objects, local).summary()["quota"]["finished"] == 1


def test_new_quotas_can_be_compared(tmp_path):
    rows = table(tmp_path, "x,0,100,4,1,0,a", "y,0,100,4,1,0,a", "z,150,1,4,1,0,b")
    patch = {"spec": {"cohortName": "ml", "preemption": {"reclaimWithinCohort": "Any"}}}
    variants = {"today": {}, "shared": {"patch": {"clusterqueue/*": patch}}}
    study = scenario(settings=INSTANT, nodes="unlimited", traces=[str(rows)], variants=variants)
    path = "quota.queues[a].time_to_admission.max"
    found = sim.compare(study, queue("a"), queue("b"), metrics=[path], seeds=1, workers=1)
    assert found.runs.set_index("variant")[path].to_dict() == {"today": 100, "shared": 0}


def test_borrowing_and_lending_are_measured():
    queues = [
        queue(name, cpu, cohortName="all") for name, cpu in zip("abc", (2, 2, 6), strict=True)
    ]
    result = run(*queues, queued_job("x", 6, run=50), until=100)
    found = {
        n: q["flavors"]["default"]["cpu"] for n, q in result.summary()["quota"]["queues"].items()
    }
    assert [found["a"][key] for key in ("nominal", "used", "peak", "borrowed")] == [2, 3, 6, 2]
    assert [found[name]["lent"] for name in "abc"] == [0, 0.5, 1.5]
    start = result.quota.query("time_seconds == 0")
    assert start["borrowed"].sum() == start["lent"].sum() == 4


def test_results_survive_saving_and_copied_labels_are_columns(tmp_path):
    setup = operator(labelKeysToCopy=[{"key": "team"}]), queue()
    result = run(
        *setup, queued_job("x", 4, run=9, labels={"team": "red"}), queued_job("y", 4, run=9)
    )
    result.save(tmp_path / "out")
    loaded = sim.load(tmp_path / "out")
    assert loaded.workloads.groupby("team")["pods"].sum().to_dict() == {"red": 1}
    assert loaded.summary() == result.summary()
    assert "Use against quota" in (tmp_path / "out/report.html").read_text()


def fragmented(**rules):
    """`wide` has quota but no node, and `small` waits behind it."""
    jobs = queued_job("wide", 4, run=10), queued_job("small", 1, run=10)
    return (
        node("n", cpu=3),
        queue(),
        configuration(waitForPodsReady={"timeout": "100s"} | rules),
        *jobs,
    )


def test_pods_that_are_not_ready_in_time_give_up_their_quota_and_back_off():
    simulation = simulate(*fragmented(), seconds=101)
    assert admitted(simulation) == ["small"]
    seen = []
    for seconds in (58, 2, 100, 118, 2):  # it is back at 160, and after 120 s more at 380
        simulation.advance(seconds)
        seen.append(admitted(simulation) == ["wide"])
    assert seen == [False, True, False, False, True]
    simulation.apply(node("large"))
    simulation.advance(1)
    result = simulation.result()
    assert result.summary()["pods"]["submitted"] == 2
    assert result.summary()["latency"]["max"] == 381
    assert workloads(result).loc["wide", "time_to_running_seconds"] == 1


def test_a_job_is_deactivated_after_its_last_requeue():
    result = run(*fragmented(requeuingStrategy={"backoffLimitCount": 2}))
    assert workloads(result).loc["wide", "timeouts"] == 3
    assert warned(result, "deactivated")


def test_a_loop_of_timeouts_is_reported_and_lets_the_run_end():
    result = run(*fragmented())
    assert warned(result, "admit-and-evict loop")
    assert result.summary()["pods"]["never_placed"] == 1


def test_a_deployment_that_never_fits_lets_the_run_end():
    spec = {"replicas": 2, "template": template(2)}
    setup = configuration(integrations={"frameworks": ["deployment"]}), queue()
    result = run(node("n", cpu=1), *setup, manifest("apps/v1", "Deployment", "d", spec))
    assert warned(result, "admit-and-evict loop")
    assert result.summary()["quota"]["timeouts"] <= 22


def test_block_admission_admits_one_job_at_a_time():
    rules = configuration(waitForPodsReady={"timeout": "5m", "blockAdmission": True})
    slow = {"latency": INSTANT["latency"] | {"startup": 10}}
    objects = flat([node("n"), queue(), rules, queued_job("x", run=99), queued_job("y", run=99)])
    result = sim.run(objects, settings=slow)
    assert result.workloads["admitted_seconds"].tolist() == [0, 10]
    assert result.workloads["time_to_running_seconds"].tolist() == [10, 10]


def test_a_maximum_execution_time_frees_the_quota():
    limit = {"kueue.x-k8s.io/max-exec-time-seconds": "30"}
    result = run(
        queue(), queued_job("long", 4, run=900, labels=limit), queued_job("next", 4, run=1)
    )
    assert workloads(result).loc["next", "admitted_seconds"] == 30


def dumped(made, owner=None, **status):
    meta = made["metadata"] | {"uid": "u", "creationTimestamp": "2026-03-01T00:00:00Z"}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        meta["ownerReferences"] = [
            reference | {"name": owner["metadata"]["name"], "controller": True}
        ]
    return made | {"metadata": meta, "status": status}


def its_workload(owner, count):
    pod_set = {"name": "main", "count": count, "template": template()}
    made = kueue("Workload", "w-1a2b", queueName="a", priority=7, podSets=[pod_set])
    given = {"name": "main", "count": count, "flavors": {"cpu": "second"}}
    return dumped(made, owner, admission={"clusterQueue": "a", "podSetAssignments": [given]})


TWO_FLAVORS = [kueue("ResourceFlavor", "second"), *queue(cpu=1, flavors=["default", "second"])]


def test_a_dumps_running_job_keeps_its_admission_even_above_the_quota():
    running = dumped(queued_job("old", 1, 2, run=100))
    pods = [dumped(pod(f"old-{i}", nodeName="n"), running) for i in range(2)]
    simulation = simulate(node("n"), TWO_FLAVORS, running, its_workload(running, 2), pods)
    assert simulation.state()["workloads"].keys() == {"Job/default/old"}
    assert simulation.state()["workloads"]["Job/default/old"]["flavors"] == {
        "main": {"cpu": "second"}
    }
    assert placed(simulation) == {"old-0": "n", "old-1": "n"}
    simulation.advance(200)
    row = workloads(simulation.result()).loc["old"]
    assert (row["priority"], row["ended_seconds"]) == (7, 100)


def test_a_dumped_job_has_used_up_part_of_its_execution_time():
    running = dumped(
        queued_job("old", 1, 2, run=900, labels={"kueue.x-k8s.io/max-exec-time-seconds": "90"})
    )
    workload = its_workload(running, 2)
    reserved = {"type": "QuotaReserved", "lastTransitionTime": "2026-03-01T00:00:00Z"}
    workload["status"]["conditions"] = [reserved]
    pods = [
        dumped(pod(f"old-{i}", nodeName="n"), running, startTime="2026-03-01T00:01:00Z")
        for i in range(2)
    ]
    simulation = simulate(node("n"), TWO_FLAVORS, running, workload, pods, seconds=29)
    assert admitted(simulation) == ["old"]
    simulation.advance(2)
    assert admitted(simulation) == []


@pytest.mark.parametrize(
    ("nodes", "cpu", "state"),
    [
        ([node("n", 8)], 9, "unplaceable"),
        ([node("n", 8)], 8, "waiting"),
        ([node("n", 8), pod("full", 8)], 8, "waiting"),
        ([node("n", 8, taints=[{"key": "spot", "effect": "NoSchedule"}])], 8, "waiting"),
        ([], 9, "waiting"),
    ],
    ids=["too large", "fits", "fits an empty node", "its flavor tolerates", "no nodes"],
)
@pytest.mark.parametrize("scheduler", ["default-scheduler", "volcano"])
def test_a_pod_that_waits_for_quota_may_fit_no_node(nodes, cpu, state, scheduler):
    flavor = kueue("ResourceFlavor", "default", tolerations=[{"key": "spot", "operator": "Exists"}])
    given = queued_job("x", cpu)
    given["spec"]["template"]["spec"]["schedulerName"] = scheduler
    pods = simulate(nodes, flavor, queue(cpu=4)[1:], given).result().pods
    assert pods[pods["workload"] == "job/default/x"]["state"].tolist() == [state]


def test_a_dumped_jobset_does_not_make_its_pods_twice():
    inner = queued_job("set-w-0", 1, 2, queue=None)
    spec = {"replicatedJobs": [{"name": "w", "template": {"spec": inner["spec"]}}]}
    top = dumped(manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "set", spec, run=100))
    pods = [dumped(pod(f"p{i}", nodeName="n"), inner) for i in range(2)]
    result = run(node("n"), TWO_FLAVORS, top, dumped(inner, top), its_workload(top, 2), pods)
    assert result.pods["ended_seconds"].tolist() == [100, 100]
    assert result.workloads["name"].tolist() == ["JobSet/default/set"]


@pytest.mark.parametrize("pods", [0, 2])
def test_a_dumped_workload_without_its_job_holds_its_quota(pods):
    absent = queued_job("absent")
    there = [dumped(pod(f"p{i}", nodeName="n"), absent) for i in range(pods)]
    simulation = simulate(node("n"), TWO_FLAVORS, its_workload(absent, 2), there, seconds=9999)
    assert admitted(simulation) == ["w-1a2b"]
    assert len(placed(simulation)) == 2


@pytest.mark.parametrize(
    ("objects", "text"),
    [
        (
            [queue("team"), queued_job("x", queue="teem")],
            "no LocalQueue default/teem (did you mean",
        ),
        (
            [kueue("LocalQueue", "a", clusterQueue="b"), queued_job("x")],
            "there is no ClusterQueue b",
        ),
        ([queue(flavors=["gone"]), queued_job("x")], "ResourceFlavor gone that does not exist"),
        ([queue(namespaceSelector=None), queued_job("x")], "namespaceSelector"),
        (
            [queue(), configuration(), pod("x", labels={QUEUE: "a"})],
            "its framework (Pod) is not in",
        ),
        ([queued_job("x")], "the input has none of Kueue's queues"),
        ([queue(admissionChecksStrategy={"admissionChecks": [{"name": "x"}]})], "admission checks"),
        ([configuration(multiKueue={"origin": "x"})], "multiKueue"),
    ],
)
def test_warnings(objects, text):
    assert warned(simulate(node("n"), *objects).result(), text)


def test_a_misspelt_field_is_refused():
    with pytest.raises(sim.InputError, match=r"ClusterQueue a: spec.*cohortname"):
        simulate(queue(cohortname="x"))


def test_explain_says_what_is_lacking_who_holds_it_and_whom_it_would_preempt():
    simulation = simulate(
        node("n"), queue(preemption=PREEMPTS), queued_job("holder", 3), queued_job("next", 2)
    )
    text = repr(simulation.explain("Job/default/next"))
    assert "Flavor default lacks 1 cpu" in text
    assert "held by Job/default/holder (3)" in text
    assert "preempt nobody" in text
    text = repr(simulation.explain(queued_job("urgent", 2, priority=1)))
    assert "It would preempt Job/default/holder" in text
    assert admitted(simulation) == ["holder"]


def test_explain_judges_nodes_with_the_flavor():
    flavor = kueue("ResourceFlavor", "spot", nodeLabels={"pool": "spot"})
    nodes = node("n"), node("spot", labels={"pool": "spot"})
    simulation = simulate(*nodes, flavor, queue(flavors=["spot"]))
    assert simulation.explain(queued_job("x")).to_dict()["feasible"] == ["spot"]
