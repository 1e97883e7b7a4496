"""Volcano's gangs and queues: their invariants, their results and their bad inputs."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import (
    HOST,
    INSTANT,
    ZONE,
    near,
    node,
    placed,
    pod,
    priority_class,
    spread,
    started,
)
from tests.paths import SCENARIOS
from tests.properties import examples
from tests.tiers.dra.builders import allocated, claiming, device_class, gpus, template
from tests.tiers.kueue import builders as kueue
from tests.tiers.volcano.builders import (
    configuration,
    gang,
    manifest,
    volcano_job,
)


@st.composite
def members(draw, name):
    options = {"cpu": draw(st.sampled_from([1, 2])), "labels": {"app": "a"}}
    options |= draw(
        st.sampled_from(
            [{}, {"ports": [80]}, spread(ZONE, "a"), near("podAntiAffinity", HOST, "a")]
        )
    )
    return claiming(name, "one", **options) if draw(st.booleans()) else pod(name, **options)


@examples(40)
@given(st.data(), st.integers(1, 5))
def test_a_discarded_gang_leaves_the_state_as_it_was(data, size):
    cluster = [each for n in "xyz" for each in (node(n, 4, zone=n), gpus(n, 1))]
    low = gang("low", [pod(f"low-{i}", 1) for i in range(4)], minimum=1)
    simulation = started(
        *(*cluster, device_class(), template("one"), configuration(), priority_class("high", 9)),
        *low,
        seconds=5,
    )
    probes = [data.draw(members(f"probe-{i}")) for i in range(3)]

    def looks():
        seen = [simulation.explain(each).to_dict() | {"time": 0} for each in probes]
        running = {name: where for name, where in placed(simulation).items() if where}
        return seen, running, allocated(simulation)

    before = looks()
    pods = [data.draw(members(f"g-w-{i}")) for i in range(size)]
    last = pod("g-w-9", nodeSelector={"no": "such"})
    simulation.apply(gang("g", [*pods, last], priorityClassName="high"))
    simulation.advance(60)
    assert looks() == before
    assert simulation.result().metric("pods.preempted") == 0


@examples(40)
@given(
    st.lists(
        st.tuples(st.integers(1, 4), st.integers(1, 3), st.sampled_from("ab"), st.booleans()),
        min_size=2,
        max_size=8,
    )
)
def test_no_node_is_overcommitted_and_every_job_ends(jobs):
    queues = [manifest("Queue", name) for name in "ab"]
    nodes = [node(name, 6) for name in "xyzw"]
    simulation = started(*nodes, *queues, configuration(), priority_class("high", 9))
    for number, (replicas, cpu, queue, urgent) in enumerate(jobs):
        more = {"priorityClassName": "high"} if urgent else {}
        simulation.apply(volcano_job(f"j{number}", replicas, cpu, run=100, queue=queue, **more))
        simulation.apply(pod(f"plain-{number}", run=50))
        simulation.advance(7)
        assert (simulation.result().nodes["cpu.free"] >= 0).all()
    simulation.advance("3h")
    pods = simulation.result().pods
    assert (pods["state"] == "finished").sum() == len(jobs) + sum(each[0] for each in jobs)
    assert placed(simulation) == {}


def test_a_jobs_wait_counts_from_its_submission():
    jobs = volcano_job("a", 4, run=100), volcano_job("b", 4, run=100)
    simulation = started(node("n", 4), *jobs, seconds=50, settings=INSTANT)
    assert "overcommitted" in simulation.explain("b").to_dict()["tiers"]["Volcano"][1]
    early = simulation.result().summary()
    assert (early["pods"]["waiting"], early["gangs"]["never_placed"]) == (4, 1)
    simulation.advance(500)
    result = simulation.result()
    assert result.gangs["wait_seconds"].tolist() == [1, 102]
    assert result.pods["latency_seconds"].tolist() == [1] * 4 + [102] * 4
    assert result.pods["ended_seconds"].max() == 202


def test_the_run_time_starts_with_the_minimum_and_an_elastic_pod_has_its_own():
    pods = [pod(f"g-w-{i}", run=100) for i in range(3)]
    simulation = started(node("n", 3), pod("other", run=40), settings=INSTANT)
    simulation.apply(gang("g", pods, minimum=2))
    simulation.advance(500)
    assert simulation.result().pods["ended_seconds"].tolist() == [40, 101, 101, 140]


def test_explain_says_how_far_a_gang_got():
    simulation = started(
        node("n", 2), node("m", 2), *gang("g", [pod(n, 1.5) for n in "ab"] + [pod("c", 1)])
    )
    text = str(simulation.explain("a"))
    assert "2 of its minimum of 3 pods could be placed" in text
    assert "2 Insufficient cpu" in text
    assert "Queue default, cpu: has 0, deserves 4" in text


def test_queues_get_their_weighted_shares():
    queues = manifest("Queue", "a", weight=3), manifest("Queue", "b")
    jobs = [volcano_job(name, 8, queue=name, minAvailable=1) for name in "ab"]
    result = started(node("n", 8), *queues, *jobs, seconds=1000, settings=INSTANT).result()
    final = result.queues.groupby("queue", observed=True).last()
    assert final[["allocated", "deserved", "pending"]].to_numpy().tolist() == [[6, 6, 2], [2, 2, 6]]
    assert result.metric("queues.a.cpu.share") == pytest.approx(1)


def test_rows_of_a_table_can_be_gangs():
    rows = pd.DataFrame({"name": ["a", "b"], "arrival": 0, "duration": 60, "pods": 3, "cpu": 1})
    result = sim.run(node("n", 4), sim.read(rows.assign(memory="1Gi"), gang=True), settings=INSTANT)
    assert result.gangs["wait_seconds"].tolist() == [0, 60]


def test_a_dumped_job_keeps_its_pods():
    dumped = volcano_job("j", 3, run=100)
    dumped["metadata"] |= {"uid": "u"}
    dumped["status"] = {"state": {"phase": "Running"}, "succeeded": 1}
    owner = {"apiVersion": dumped["apiVersion"], "kind": "Job", "name": "j", "controller": True}
    group, *pods = gang("j-u", [pod(f"j-w-{i}", nodeName="n") for i in (1, 2)], minimum=3)
    for each in (group, *pods):
        each["metadata"] |= {"uid": "x", "ownerReferences": [owner]}
    result = sim.run(node("n"), [dumped, group | {"status": {"phase": "Running"}}, *pods])
    assert result.pods["ended_seconds"].tolist() == [100, 100]
    assert result.summary()["warnings"] == []


def test_jobs_deadlock_pod_by_pod_and_run_in_turn_as_gangs():
    path = SCENARIOS / "gangs.yaml"
    assert "deadlock" in sim.run(path).summary()["warnings"][0]
    as_gangs = sim.run(path, {"workloads": {"first": {"gang": True}, "second": {"gang": True}}})
    assert set(as_gangs.pods["state"]) == {"finished"}


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (configuration("enqueue, alocate"), "did you mean allocate"),
        (volcano_job("j", 1, queue="none"), "spec.queue: there is no Queue none"),
        (volcano_job("j", 2_000_000_000), "more than the limit"),
        (manifest("Queue", "q", weight=0), "spec.weight"),
    ],
)
def test_bad_input_is_refused(given, text):
    with pytest.raises(sim.InputError, match=text):
        started(given)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ([configuration(tiers=[["numa-aware"]])], "the plugin numa-aware is not modelled"),
        (gang("g", [pod("p")])[1:], "a PodGroup that is not in the input"),
    ],
)
def test_what_is_left_out_gets_a_warning(given, text):
    [warning] = started(node("n"), *given).result().summary()["warnings"]
    assert text in warning


def annotated_deployment(key):
    made = manifest("Deployment", "d", "apps/v1", template=pod("", labels={"app": "d"}))
    made["spec"]["selector"] = {"matchLabels": {"app": "d"}}
    made["metadata"]["annotations"] = {f"scheduling.volcano.sh/{key}": "3"}
    return made


def configured(text):
    return configuration() | {"data": {"volcano-scheduler.conf": f"actions: allocate\n{text}"}}


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ([manifest("PodGroup", "g", minMembers=3)], "did you mean minMember?"),
        ([manifest("Queue", "q", capabilty={"cpu": 1})], "did you mean capability?"),
        ([configured("tier: []")], "did you mean tiers?"),
        (
            [configured("tiers: [{plugins: [{name: nodeorder, arguments: {a.weight: 1}}]}]")],
            "a.wei",
        ),
        ([manifest("Queue", "q", deserved={"cpu": 1})], "capacity is not configured"),
        ([annotated_deployment("queue-name")], "not on the owner"),
    ],
)
def test_a_mistake_gets_a_warning(given, text):
    [warning] = started(node("n"), pod("p"), *given).result().summary()["warnings"]
    assert text in warning


def test_a_gang_that_asks_only_for_devices_gets_a_warning():
    pool = {"nodes": 1, "allocatable": {"cpu": 8}, "devices": {"gpu.example.com": 2}}
    work = {"arrivals": {"burst": 1}, "pods": 2, "gang": True, "devices": {"gpu.example.com": 1}}
    result = sim.run({"pools": {"a": pool}, "workloads": {"w": work | {"runTime": "1m"}}})
    assert any("not as a gang" in each for each in result.summary()["warnings"])


def test_a_task_s_run_time_comes_before_its_job_s():
    given = volcano_job("j", 1, run=3600)
    given["metadata"]["annotations"] = {"schedsim.io/run-time": "10m"}
    assert sim.run(node("n"), given).pods["ended_seconds"].item() == pytest.approx(3600, abs=5)


def test_a_group_that_was_let_in_and_has_no_pods_is_never_placed():
    simulation = started(node("a"), manifest("PodGroup", "g", minMember=2), seconds=5)
    assert simulation.result().metric("gangs.never_placed") == 1


@pytest.mark.parametrize(("nodes_later", "waits"), [(True, [2000]), (False, [])])
@pytest.mark.parametrize("as_row", [True, False])
def test_a_gangs_wait_runs_on_while_kueue_has_its_pods_back(as_row, nodes_later, waits):
    given = kueue.queued_job("x", 2, 2, queue="default", run=60)
    given["metadata"]["annotations"]["schedsim.io/all-at-once"] = "true"
    given["spec"]["template"]["spec"]["schedulerName"] = "volcano"
    if as_row:
        row = {"arrival": [0], "duration": 60, "cpu": 2, "pods": 2, "queue": "default"}
        given = sim.read(pd.DataFrame(row), gang=True)
    events = [{"at": 2000, "apply": node("b", 2)}] * nodes_later
    result = sim.run(node("a", 2), kueue.queue("default"), given, {"events": events}, until=4000)
    assert result.metric("quota.timeouts") >= 1
    assert len(result.gangs) == 1
    assert result.gangs["wait_seconds"].dropna().round(-1).tolist() == waits
