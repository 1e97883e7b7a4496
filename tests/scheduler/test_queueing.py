"""The queue, the latency model and preemption over time."""

import math

import pandas as pd
import pytest

import sim
from tests.manifests import GPU, INSTANT, ZONE, configuration, node, placed, pod, spread, started


def table(*rows):
    columns = ["name", "arrival", "duration", "cpu", "priority"]
    return pd.DataFrame(rows, columns=columns).assign(memory="1Gi")


@pytest.mark.slow
def test_an_mmc_queue_has_erlang_cs_mean_wait():
    servers, offered = 4, 3.0
    queued = offered**servers / math.factorial(servers) / (1 - offered / servers)
    chance = queued / (queued + sum(offered**k / math.factorial(k) for k in range(servers)))
    scenario = {
        "pools": {"servers": {"nodes": servers, "allocatable": {"cpu": 1}}},
        "workloads": {
            "jobs": {"arrivals": "3/m", "runTime": {"mean": "1m"}, "requests": {"cpu": 1}}
        },
        "until": "30d",
    }
    summary = sim.run(scenario).summary()
    assert summary["latency"]["mean"] == pytest.approx(60 * chance / (servers - offered), rel=0.08)
    assert summary["utilization"]["cpu"]["mean"] == pytest.approx(0.75, abs=0.01)


def test_cycles_take_turns_and_bindings_overlap():
    latency = {"cycle": "1s", "topologyCycle": "4s", "binding": "10s", "startup": "100s"}
    pods = [pod("a", run=5), pod("b", labels={"app": "b"}, **spread(ZONE, "b")), pod("c")]
    result = sim.run(node("n", zone="z"), *pods, settings={"latency": latency})
    assert result.pods["bound_seconds"].tolist() == [11, 15, 16]
    assert result.pods["ended_seconds"][0] == 116


def test_equal_pods_are_served_in_order_of_arrival_whatever_their_size():
    rows = [("first", 0, 100, 2, 0), ("big", 1, 10, 2, 0), ("small", 2, 10, 1, 0)]
    rows += [("big2", 3, 10, 2, 0), ("small2", 4, 10, 1, 0)]
    pods = sim.run(node("n", cpu=2), table(*rows), settings=INSTANT).pods
    assert dict(zip(pods["name"], pods["bound_seconds"], strict=True)) == {
        "first": 0, "big": 100, "small": 110, "small2": 110, "big2": 120,
    }  # fmt: skip


@pytest.mark.parametrize(("arrival", "winner"), [(5, "high"), (9.9, "low")])
def test_a_pod_that_is_backing_off_lets_others_go_first(arrival, winner):
    patient = configuration(podInitialBackoffSeconds=2)
    simulation = started(
        patient, node("n", 1), pod("old", run=10, nodeName="n"), pod("low"), seconds=arrival
    )
    simulation.apply(pod("high", priority=5, preemptionPolicy="Never"))
    simulation.advance(10)
    assert placed(simulation)[winner] == "n"


@pytest.mark.parametrize(("victims", "ends"), [("requeue", [40, 60, 160]), ("lost", [40, 60])])
def test_a_victim_starts_again_or_is_lost(victims, ends):
    rows = table(("low", 0, 100, 1, 0), ("high", 10, 20, 1, 9))
    result = sim.run(node("n", cpu=1), rows, settings=INSTANT | {"victims": victims})
    assert result.pods["ended_seconds"].tolist() == ends
    assert result.summary()["pods"]["preempted"] == 1
    (row,) = result.preemptions.to_dict("records")
    assert (row["preemptor"], row["victim"], row["node"]) == ("default/high", "default/low", "n")
    assert row["work_lost_seconds"] == 40


def test_a_victim_that_finishes_in_its_grace_period_is_not_run_again():
    rows = table(("low", 0, 25, 1, 0), ("high", 10, 20, 1, 9))
    assert sim.run(node("n", cpu=1), rows, settings=INSTANT).pods["ended_seconds"].tolist() == [
        25,
        45,
    ]


def test_preemption_samples_its_candidates_and_explain_sees_them_all():
    cluster = [node(f"n{i:03}", cpu=1) for i in range(300)]
    cluster += [pod(f"v{i}", nodeName=f"n{i:03}", priority=int(i != 150)) for i in range(300)]
    urgent, chosen = pod("urgent", priority=9), []
    for seed in range(12):
        simulation = started(*cluster, seed=seed)
        assert simulation.explain(urgent).to_dict()["preemption"]["node"] == "n150"
        simulation.apply(urgent)
        simulation.advance(60)
        chosen.append(placed(simulation)["urgent"])
    assert 0 < chosen.count("n150") < 12


def test_never_placed_pods_are_told_apart():
    pods = [
        pod("runs", 3),
        pod("waits", 3),
        pod("huge", 9),
        pod("gated", schedulingGates=[{"name": "g"}]),
    ]
    simulation = started(node("n"), *pods, pod("leaves", 3), pod("lost", schedulerName="other"))
    simulation.delete(pod("leaves"))
    summary = simulation.result().summary()
    assert summary["pods"] | {"waiting": 3, "unplaceable": 1, "withdrawn": 1} == summary["pods"]
    assert any("no profile is called other" in text for text in summary["warnings"])


def test_free_parts_of_different_gpus_do_not_add_up():
    pods = [pod("a", share=0.6), pod("b", share=0.6), pod("c", share=0.6), pod("d", share=0.4)]
    simulation = started(node("n", 8, more={GPU: 2}), *pods)
    assert placed(simulation) == {"a": "n", "b": "n", "c": None, "d": "n"}
    assert simulation.explain("c").to_dict()["rejected"]["n"]["plugin"] == "NodeResourcesFit"
    simulation.delete([pod("c"), pod("d")])
    assert (
        simulation.explain(pod("e", share=0.7)).to_dict()["rejected"]["n"]["plugin"] == "GpuShare"
    )


def test_preemption_frees_one_gpu_and_spares_the_other():
    low = [
        pod(name, share=0.5, priority=rank) for name, rank in zip("abcd", (1, 1, 0, 2), strict=True)
    ]
    simulation = started(node("n", 8, more={GPU: 2}), *low)
    found = simulation.explain(pod("whole", more={GPU: 1}, priority=9)).to_dict()["preemption"]
    assert found["victims"] == ["default/b", "default/c"]


@pytest.mark.parametrize(("rule", "different"), [("random", 8), ("fixed", 1), ("name", 1)])
def test_tie_breaks(rule, different):
    pods = table(*[(f"p{i}", 10 * i, 5, 1, 0) for i in range(100)])
    cluster = [node(f"n{i}") for i in range(8)]
    used = [
        set(sim.run(cluster, pods, seed=s, settings={"tieBreak": rule}).pods["node"])
        for s in range(4)
    ]
    assert [len(each) for each in used] == [different] * 4
    assert (len(set().union(*used)) == 1) == (rule == "name")


def test_a_pod_whose_node_goes_during_its_binding_is_placed_again():
    slow = {"latency": {"binding": "10s"}}
    simulation = started(node("big", 64), node("small", 2), pod("p"), settings=slow)
    simulation.delete(node("big"))
    simulation.advance(30)
    assert placed(simulation) == {"p": "small"}


@pytest.mark.parametrize("startup", [0, 60])
def test_the_pods_of_a_recovered_node_are_the_youngest_victims(startup):
    events = [
        {"at": 10, "apply": [pod("on-b", 4, nodeName="b")]},
        {"at": 15, "apply": [pod("on-c", 4, nodeName="c", priority=-1)]},
        {"at": 30, "fail": "a", "for": 10},
        {"at": 35, "apply": pod("early", 4, priority=9)},
        {"at": 50, "apply": pod("urgent", 4, priority=9)},
    ]
    scenario = {"events": events, "settings": {"latency": {"startup": startup}}}
    result = sim.run(scenario, *map(node, "abc"), pod("on-a", 4, nodeName="a"))
    assert result.pods.set_index("name")["node"]["urgent"] == "a"
