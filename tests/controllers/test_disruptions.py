"""Cordons, drains, budgets and failures."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.support import budget, play, ready_over_time, running, submitted, warnings_of
from tests.manifests import ZONE, node, placed, pod, started, workload
from tests.properties import examples

UNREACHABLE = "node.kubernetes.io/unreachable"
FIRST, SPARE = node("first", zone="a"), {"at": 50, "apply": node("spare", zone="b")}
DRAIN, FAIL = {"at": 100, "drain": "first"}, {"at": 100, "fail": "first"}


def web(replicas=3, **spec):
    return workload("Deployment", replicas=replicas, **spec)


def tolerating(key, seconds):
    toleration = {"key": key, "operator": "Exists", "effect": "NoExecute"}
    return {"tolerations": [toleration | {"tolerationSeconds": seconds}]}


def test_a_cordon_keeps_new_pods_off_until_it_ends():
    events = [{"at": 100, "cordon": "first", "for": 100}, {"at": 150, "apply": pod("late")}]
    assert play(FIRST, pod("early"), events=events).pods["bound_seconds"].tolist() == [0, 200]


def hold(action, at, length=None):
    return {"at": at, action: "first"} | ({"for": length} if length else {})


CORDONED = node("first", unschedulable=True)


@pytest.mark.parametrize(
    ("first", "events", "free_at"),
    [
        (FIRST, [hold("drain", 10, 500), hold("drain", 20, 10)], 510),
        (FIRST, [hold("drain", 10, 50), hold("cordon", 20, 500)], 520),
        (FIRST, [hold("cordon", 10), hold("drain", 20, 10)], None),
        (FIRST, [hold("drain", 10, 20), hold("cordon", 20)], None),
        (FIRST, [hold("cordon", 10, 500), hold("uncordon", 200)], 200),
        (FIRST, [hold("cordon", 10, 50), hold("uncordon", 20), hold("drain", 30, 500)], 530),
        (FIRST, [hold("fail", 10, 80), hold("recover", 20), hold("fail", 30, 500)], 530),
        (FIRST, [hold("drain", 10, 200), {"at": 20, "apply": CORDONED}], None),
        (CORDONED, [hold("drain", 10, 10)], None),
        (CORDONED, [hold("drain", 10, 10), hold("uncordon", 200)], 200),
        (CORDONED, [hold("uncordon", 5), hold("drain", 10, 200)], 210),
        (CORDONED, [hold("drain", 10, 200), {"at": 20, "apply": FIRST}], 210),
    ],
)
def test_a_node_is_free_when_nothing_holds_it_any_more(first, events, free_at):
    result = play(first, events=[*events, {"at": 100, "apply": pod("late")}])
    assert result.pods["bound_seconds"].dropna().tolist() == ([free_at] if free_at else [])


@pytest.mark.parametrize(
    ("spec", "times"),
    [
        (None, [100, 100, 100]),
        ({"maxUnavailable": 1}, [100, 110, 120]),
        ({"maxUnavailable": "34%"}, [100, 100, 110]),
        ({"minAvailable": 1}, [100, 100, 110]),
        ({"minAvailable": "50%"}, [100, 110, 120]),
        ({"minAvailable": 3}, []),
        ({"maxUnavailable": 0}, []),
    ],
)
def test_a_drain_goes_at_the_pace_of_the_budget(spec, times):
    result = play(FIRST, web(), [budget(**spec)] if spec else [], events=[SPARE, DRAIN])
    assert submitted(result)[3:] == times
    assert ("PodDisruptionBudget default/web does not let" in warnings_of(result)) == (not times)


def test_a_drain_waits_for_room():
    events = [DRAIN, SPARE | {"at": 1000}]
    result = play(FIRST, web(), budget(maxUnavailable=1), events=events)
    assert submitted(result)[3:] == [100, 1010, 1020]


def test_a_job_has_no_scale_so_a_share_of_it_blocks_a_drain():
    job = workload("Job", parallelism=2, run=1000)
    result = play(FIRST, job, budget(maxUnavailable=1), events=[SPARE, DRAIN])
    assert result.pods["state"].tolist() == ["finished"] * 2


def test_a_drain_leaves_daemons_and_loses_bare_pods():
    result = play(FIRST, workload("DaemonSet"), pod("bare"), events=[DRAIN])
    assert running(result)["workload"].tolist() == ["daemonset/default/web"]
    assert "default/bare: a drain evicted a pod that has no owner" in warnings_of(result)


def test_a_drain_that_cannot_finish_says_why():
    assert "first did not finish: it is down" in warnings_of(
        play(FIRST, web(), events=[FAIL, DRAIN])
    )
    assert "first did not finish: time ran out" in warnings_of(
        play(FIRST, web(), events=[DRAIN | {"for": 5}])
    )


@pytest.mark.parametrize(
    "status", [None, {"disruptionsAllowed": 0, "expectedPods": 0, "currentHealthy": 0}]
)
@pytest.mark.parametrize(("allowed", "victim"), [(0, "dear"), (1, "web")])
def test_preemption_sees_a_budget_s_status_from_its_spec(status, allowed, victim):
    guard = budget(maxUnavailable=allowed) | {"status": status}
    dear = pod("dear", cpu=4, priority=5, nodeName="other")
    simulation = started(FIRST, node("other"), dear, web(1, cpu=4), guard)
    simulation.apply(pod("urgent", cpu=4, priority=9))
    simulation.advance(60)
    (name,) = simulation.result().preemptions["victim"]
    assert victim in name


@pytest.mark.parametrize(
    ("spec", "length", "ready"),
    [
        ({}, None, {100: 0, 460: 3}),
        (tolerating(UNREACHABLE, 20), None, {100: 0, 180: 3}),
        (tolerating(UNREACHABLE, None), 5000, {100: 0, 5110: 3}),
        ({}, 30, {100: 0, 140: 3}),
        ({}, 349, {100: 0, 459: 3}),
    ],
)
def test_pods_on_a_failed_node_wait_for_their_tolerations(spec, length, ready):
    result = play(FIRST, web(pod_spec=spec), events=[SPARE, FAIL | {"for": length}])
    assert ready_over_time(result) == {0: 0, 10: 3} | ready
    assert len(result.pods) == (3 if length else 6)


def test_a_second_failure_starts_the_toleration_afresh():
    events = [SPARE, FAIL | {"for": 200}, FAIL | {"at": 320}]
    assert submitted(play(FIRST, web(1), events=events)) == [0, 670]


def test_a_recover_event_ends_a_failure():
    result = play(FIRST, web(), events=[SPARE, FAIL, {"at": 200, "recover": "first"}])
    assert ready_over_time(result) == {0: 0, 10: 3, 100: 0, 210: 3}


@pytest.mark.parametrize(
    ("failed", "times", "warning"),
    [
        ({"zone": "a"}, [450, 460, 470, 480], ""),
        ({"zone": "a", "count": 2}, [450, 460], ""),
        ({"zone": "a", "count": 3}, [], "most but not all nodes of a zone"),
        ({}, [], "every node is down"),
    ],
)
def test_evictions_go_at_the_rate_that_the_zone_s_health_sets(failed, times, warning):
    nodes = [node(f"n{i}", zone="a") for i in range(4)]
    result = play(nodes, web(4, cpu=4), events=[SPARE, {"at": 100, "fail": failed}])
    assert submitted(result)[4:] == times
    assert warning in warnings_of(result)


@pytest.mark.parametrize("event", [FAIL, {"at": 100, "cordon": "first"}])
def test_a_patch_undoes_neither_a_failure_nor_a_cordon(event):
    label = {"at": 200, "patch": {"node/first": {"metadata": {"labels": {"a": "b"}}}}}
    late = {"at": 300, "apply": pod("late", nodeSelector={ZONE: "a"})}
    result = play(FIRST, web(1), events=[SPARE, event, label, late])
    assert result.metric("pods.never_placed") == 1
    assert submitted(result)[2:] == ([450] if event is FAIL else [])


TAINTED = node("first", taints=[{"key": "bad", "effect": "NoExecute"}])


@pytest.mark.parametrize(("spec", "time"), [({}, 100), (tolerating("bad", 40), 140)])
def test_a_no_execute_taint_from_an_event_evicts(spec, time):
    events = [SPARE, {"at": 100, "apply": TAINTED}]
    result = play(FIRST, web(1, pod_spec=spec), events=events, until=145)
    assert submitted(result) == [0, time]


def test_any_other_no_execute_taint_gets_a_warning():
    simulation = started(FIRST, pod("stays"))
    simulation.apply(TAINTED)
    simulation.advance(600)
    assert placed(simulation) == {"stays": "first"}
    assert "default/stays, stay on nodes whose NoExecute" in warnings_of(simulation.result())


@pytest.mark.parametrize("ending", [{"end": "20d"}, {}])
def test_random_failures_come_at_their_rate(ending):
    nodes = [node(f"n{i}") for i in range(20)]
    events = [{"randomFailures": {"rate": "1/d", **ending}, "for": "1h"}]
    result = play(
        nodes, workload("DaemonSet"), events=events, **({} if ending else {"until": "20d"})
    )
    down = 1 - result.metric("available[daemonset/default/web].mean")
    assert down == pytest.approx(1 / 25, rel=0.15)


def test_each_zone_fails_in_turn_at_the_peak():
    nodes = [node("small", cpu=2, zone="a"), node("large", cpu=8, zone="b")]
    rows = pd.DataFrame({"arrival": [0, 1000, 1100, 5000], "duration": 500, "cpu": 3})
    events = [{"at": "peak", "fail": {"each": "zone"}, "for": "1h"}]
    result = play(nodes, rows, events=events, require=["pods.submitted == 4"])
    assert "the peak is at 18.3 min" in warnings_of(result)
    assert result.summary()["case"] == f"{ZONE}=b"
    assert [all(case.check()) for case in result.cases.values()] == [True, False]
    assert not all(result.check())


@pytest.mark.parametrize(("sizes", "peak"), [([1, 2], "1 min"), ([2, 9, 9, 4], "2.02 h")])
def test_without_rows_the_peak_is_where_scaling_asks_for_most(sizes, peak):
    events = [{"at": f"{n + 1}h", "scale": {"deployment/web": k}} for n, k in enumerate(sizes)]
    result = play(FIRST, web(), events=[*events, FAIL | {"at": "peak"}])
    assert f"the peak is at {peak}" in warnings_of(result)


NAMES = ["n0", "n1", "n2", "n3"]
SCALED = ["deployment/web", "statefulset/db"]
EVENTS = st.one_of(
    st.builds(
        lambda action, name, length: {action: name, "for": length},
        st.sampled_from(["fail", "drain", "cordon"]),
        st.sampled_from(NAMES),
        st.integers(1, 900),
    ),
    st.builds(lambda name: {"restart": name}, st.sampled_from([*SCALED, "daemonset/*"])),
    st.builds(lambda name, n: {"scale": {name: n}}, st.sampled_from(SCALED), st.integers(1, 6)),
)


@examples(60)
@given(st.lists(st.tuples(st.integers(0, 600), EVENTS), max_size=8))
def test_every_workload_is_whole_again_once_the_trouble_ends(events):
    surging = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    result = play(
        [node(name, cpu=64, zone=f"z{i % 2}") for i, name in enumerate(NAMES)],
        web(),
        budget(maxUnavailable=1),
        workload("StatefulSet", "db", replicas=3),
        workload("DaemonSet", "agent"),
        workload("DaemonSet", "surging", updateStrategy=surging),
        workload("Job", "work", run=200, completions=6, parallelism=2, backoffLimit=100),
        events=[{"at": time, **event} for time, event in events],
    )
    last = result.availability.groupby("workload", observed=True).last()
    assert (last["ready"] == last["desired"]).all()
    assert running(result)["workload"].value_counts().loc[last.index].tolist() == list(
        last["ready"]
    )
    assert (result.pods["state"] == "finished").sum() >= 6
    assert "stuck" not in warnings_of(result)


def test_a_drain_goes_on_past_a_pod_that_two_budgets_select():
    twice = [budget("db", maxUnavailable=1) | {"metadata": {"name": name}} for name in "xy"]
    pods = [pod("db", labels={"app": "db"}, nodeName="a"), pod("beside", nodeName="a")]
    pods.append(pod("next", nodeName="b"))
    result = play(node("a"), node("b"), *pods, *twice, events=[{"at": 60, "drain": ["a", "b"]}])
    ended = result.pods.set_index("name")["ended_seconds"].dropna()
    assert ended.to_dict() == {"beside": 90, "next": 120}
    assert "the drain of a did not finish: pod default/db has more than one" in warnings_of(result)
