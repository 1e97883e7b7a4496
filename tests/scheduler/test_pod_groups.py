"""Kubernetes' own gang scheduling, and its preemption for and of whole groups."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import HOST, near, node, placed, pod, priority_class, started
from tests.properties import examples

SETTINGS = {"kubernetes": "1.37", "gangs": "kubernetes"}
HIGH = priority_class("high", 100)


def nodes(count):
    return [node(f"n{number}") for number in range(count)]


def pod_group(name, least, **spec):
    policy = {"gang": {"minCount": least}} if least else {"basic": {}}
    header = {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup"}
    return header | {"metadata": {"name": name}, "spec": {"schedulingPolicy": policy, **spec}}


def members(name, count, cpu=4, **spec):
    group = {"podGroupName": name}
    return [pod(f"{name}{i}", cpu, schedulingGroup=group, **spec) for i in range(count)]


def urgent(count, cpu=4):
    high = {"priorityClassName": "high"}
    return [HIGH, pod_group("u", count, **high), *members("u", count, cpu, **high)]


def running(simulation):
    return sorted(name for name, on in placed(simulation).items() if on)


def begin(*objects):
    return started(*objects, settings=SETTINGS)


def then(simulation, *objects, seconds=60):
    simulation.apply(list(objects))
    simulation.advance(seconds)
    return running(simulation)


def test_a_gang_that_does_not_fit_holds_nothing_and_starts_when_it_does():
    simulation = begin(*nodes(2), pod_group("a", 3), *members("a", 3), pod("lone", 4, run=30))
    assert running(simulation) == ["lone"]
    assert "of the 3 pods that its group needs fit" in repr(simulation.explain("a0"))
    assert then(simulation, node("more")) == ["a0", "a1", "a2"]


@pytest.mark.parametrize("least", [0, 2])
def test_pods_beyond_the_minimum_wait_and_follow_singly(least):
    simulation = begin(*nodes(2), pod_group("a", least), *members("a", 4))
    assert running(simulation) == ["a0", "a1"]
    assert then(simulation, node("more")) == ["a0", "a1", "a2"]


def test_pods_wait_for_their_group_and_for_each_other():
    *first, last = members("a", 3)
    simulation = begin(*nodes(3), *first)
    assert "there is no PodGroup default/a" in repr(simulation.explain("a0"))
    assert then(simulation, pod_group("a", 3)) == []
    assert "fewer than its minimum of 3" in repr(simulation.explain("a1"))
    assert len(then(simulation, last)) == 3


def test_a_lower_minimum_lets_the_gang_start():
    simulation = begin(*nodes(2), pod_group("a", 3), *members("a", 3))
    assert then(simulation, pod_group("a", 2)) == ["a0", "a1"]


def test_each_pod_sees_those_before_it():
    apart = members("a", 3, 1, labels={"app": "a"}, **near("podAntiAffinity", HOST, "a"))
    assert running(begin(*nodes(2), pod_group("a", 3), *apart)) == []
    assert len(set(placed(begin(*nodes(3), pod_group("a", 3), *apart)).values())) == 3


def test_a_pod_of_another_priority_keeps_its_group_out():
    simulation = begin(*nodes(1), HIGH, pod_group("a", 1), *members("a", 1, priority=100))
    assert "must all have the priority of the PodGroup" in repr(simulation.explain("a0"))


def test_a_gang_preempts_only_if_all_of_it_then_fits():
    simulation = begin(*nodes(2), pod("low0", 4), pod("low1", 4))
    assert then(simulation, *urgent(3)) == ["low0", "low1"]
    assert then(simulation, node("more")) == ["u0", "u1", "u2"]


def test_victims_that_leave_room_enough_are_spared_by_importance():
    simulation = begin(node("n", 6), pod("old", 2), pod_group("a", 1, disruptionMode={"all": {}}))
    then(simulation, pod("young", 2))
    then(simulation, *members("a", 1, 2))
    assert then(simulation, *urgent(2, cpu=1)) == ["a0", "old", "u0", "u1"]


def test_a_pod_that_a_budget_protects_is_spared_first():
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}}
    budget["spec"] = {"selector": {"matchLabels": {"app": "kept"}}, "minAvailable": 1}
    simulation = begin(node("n"), pod("old", 2), budget)
    then(simulation, pod("young", 2, labels={"app": "kept"}))
    assert then(simulation, *urgent(2, cpu=1)) == ["u0", "u1", "young"]


@pytest.mark.parametrize("preemptor", [urgent(1), [HIGH, pod("u0", 4, priorityClassName="high")]])
@pytest.mark.parametrize(("mode", "left"), [({"single": {}}, 1), ({"all": {}}, 0), ("PodGroup", 0)])
def test_a_group_is_preempted_as_its_mode_says(preemptor, mode, left):
    simulation = begin(*nodes(2), pod_group("a", 2, disruptionMode=mode), *members("a", 2))
    *others, last = then(simulation, *preemptor)
    assert (len(others), last) == (left, "u0")


def test_the_room_of_a_nominated_gang_is_kept_from_lower_pods():
    simulation = begin(*nodes(2), pod("low", 4))
    then(simulation, *urgent(2), seconds=1)
    assert then(simulation, pod("late", 4)) == ["u0", "u1"]


def test_an_older_release_gets_a_warning_and_a_bad_policy_an_error():
    [warning] = sim.run(*nodes(1), pod_group("a", 1), *members("a", 1)).summary()["warnings"]
    assert "as in Kubernetes 1.37" in warning
    with pytest.raises(sim.InputError, match=r"PodGroup a: spec.schedulingPolicy.gang.minCount"):
        begin(pod_group("a", -1))


def overload(seed, **fields):
    jobs = {"arrivals": "12/h", "runTime": {"mean": "30m"}, "pods": [1, 2, 4], "gang": True}
    jobs |= {"requests": {"cpu": [2, 4]}, **fields}
    workloads = {"low": jobs, "high": jobs | {"arrivals": "3/h", "priority": 100}}
    for each in workloads.values():
        each["arrivals"] = {"rate": each["arrivals"], "end": "3h"}
    return sim.run(*nodes(5), {"workloads": workloads}, seed=seed, settings=SETTINGS)


@examples(10)
@given(st.integers(0, 10**6))
def test_generated_gangs_all_finish_and_never_hold_room_in_part(seed):
    result = overload(seed)
    assert result.jobs["ended_seconds"].notna().all()
    together = result.pods.groupby(["job", "bound_seconds"]).size().groupby("job")
    assert (together.min() == together.max()).all() and together.max().max() == 4


@examples(10)
@given(st.integers(0, 10**6))
def test_the_shortcuts_change_nothing(seed):
    with (
        mock.patch("sim.scheduler.groups.scheduling.GroupScheduling._key", lambda *_: None),
        mock.patch("sim.scheduler.groups.preemption._affected_by", lambda unit, rows: rows),
    ):
        expected = overload(seed).pods.to_csv()
    assert overload(seed).pods.to_csv() == expected


def test_kueue_admits_the_gangs_that_name_a_queue():
    jobs = {"arrivals": {"burst": 2}, "runTime": "1h", "pods": 2, "gang": True, "queue": "a"}
    inputs = {"workloads": {"a": jobs | {"requests": {"cpu": 4}}}, "queues": {"a": {"cpu": 8}}}
    result = sim.run(*nodes(4), inputs, settings=SETTINGS)
    assert (result.jobs["started_seconds"] / 3600).round().tolist() == [0, 1]
