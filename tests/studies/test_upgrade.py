"""Upgrades of a pool's nodes, and the figures that they share with drains."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import sim
from sim.cli.exit_status import MissedRequirementError
from sim.cli.main import app
from tests.controllers.support import SETTINGS, budget, play
from tests.manifests import HOST, deployment, near, node


def cluster(nodes=3, **more):
    pool = {"nodes": nodes, "zones": ["a", "b", "c"], "allocatable": {"cpu": 4, "memory": "8Gi"}}
    return {"pools": {"general": pool}, "settings": SETTINGS, **more}


def one_on_each_node(name, replicas):
    return deployment(name, replicas, **near("podAntiAffinity", HOST, name))


@pytest.mark.parametrize(
    ("surge", "max_unavailable", "rounds"), [(1, 0, 6), (3, 0, 2), (0, 2, 3), (2, 1, 2)]
)
def test_a_round_takes_a_start_up_and_a_grace_period(surge, max_unavailable, rounds):
    web = one_on_each_node("web", 6)
    answer = sim.upgrade(cluster(6), web, surge=surge, max_unavailable=max_unavailable)
    assert (answer.finished, answer.seconds, answer.blocked_by) == (True, rounds * 90, [])
    nodes = answer.result.nodes
    assert sorted(nodes["zone"]) == list("aabbcc")
    assert not set(nodes["name"]) & set(answer.result.drains["node"])
    assert answer.workloads["final"].tolist() == [1]


def test_every_budget_that_blocks_is_found():
    nodes = [node(name, labels={"pool": "general"}) for name in "abc"]
    pinned = [deployment(name, nodeSelector={HOST: name}) for name in "ac"]
    budgets = [budget(name, minAvailable=1) for name in "ac"]
    answer = sim.upgrade(*nodes, *pinned, *budgets)
    assert (bool(answer), answer.seconds) == (False, None)
    assert answer.blocked_by == ["default/a", "default/c"]
    assert answer.summary()["drains"]["unfinished"] == 2
    assert repr(answer).startswith("The upgrade is stuck on the PodDisruptionBudgets default/a")


def test_without_surge_a_budget_waits_for_room_that_never_comes():
    inputs = (cluster(), one_on_each_node("web", 3), budget(maxUnavailable=1))
    assert sim.upgrade(*inputs, surge=0, max_unavailable=1).finished
    full = (cluster(1), deployment("web", 2), budget(maxUnavailable=1))
    stuck = sim.upgrade(*full, surge=0, max_unavailable=1)
    assert stuck.blocked_by == ["default/web"]
    assert not stuck.result.nodes["cordoned"].any()
    assert sim.upgrade(*full, surge=1).finished


def test_a_single_replica_is_down_while_it_starts():
    answer = sim.upgrade(cluster(1), deployment("web", 1))
    assert answer.summary()["available"] == {
        "deployment/default/web": {"before": 1, "min": 0, "final": 1, "down_seconds": 10}
    }
    assert answer.result.metric("availability.workloads_down") == 1


def test_what_happens_later_is_not_the_upgrades_doing():
    later = [{"at": "2h", "fail": {"pool": "general"}, "for": "1m"}]
    answer = sim.upgrade(cluster(events=later), one_on_each_node("web", 3))
    assert answer.workloads["min"].tolist() == [pytest.approx(2 / 3)]


def test_a_node_that_is_down_is_replaced_without_a_drain():
    down = [{"at": "9m", "fail": {"zone": "a"}}]
    assert sim.upgrade(cluster(events=down), one_on_each_node("web", 3)).finished


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "generel"}, "did you mean general"),
        ({"surge": 0}, "cannot both be 0"),
        ({"surge": -1}, "surge"),
        ({"until": "5m"}, "the run ends before it begins"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.upgrade(cluster(), **options)


def test_the_command_fails_if_the_upgrade_sticks(tmp_path):
    items = [node("a"), deployment("web"), budget(minAvailable=1)]
    path = tmp_path / "in.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    done = CliRunner().invoke(app, ["upgrade", str(path), "--json", "-o", str(tmp_path / "out")])
    assert isinstance(done.exception, MissedRequirementError)
    assert json.loads(done.stdout)["blocked_by"] == ["default/web"]
    assert sim.load(tmp_path / "out").summary()["drains"]["blocked_by"] == ["default/web"]


@settings(max_examples=15)
@given(st.integers(1, 5), st.integers(0, 3), st.integers(0, 3), st.integers(2, 6))
def test_the_pool_and_a_budget_stay_within_their_bounds(nodes, surge, unavailable, replicas):
    surge = surge or int(not unavailable)
    inputs = (cluster(nodes), deployment("web", replicas, cpu="500m"), budget(maxUnavailable=1))
    answer = sim.upgrade(*inputs, surge=surge, max_unavailable=unavailable)
    cores = answer.result.utilization.query("resource == 'cpu'")["allocatable"]
    assert cores.min() >= 4 * (nodes - unavailable)
    assert answer.workloads["min"].min() >= (replicas - 1) / replicas - 1e-9
    if answer:
        assert cores.max() <= 4 * (nodes + surge)
        assert cores.iloc[-1] == 4 * nodes


def test_a_stuck_drain_is_the_headline_and_misses_its_requirement():
    inputs = (node("a"), deployment("web"), budget(minAvailable=1))
    result = play(*inputs, events=[{"at": "1m", "drain": "a"}])
    assert repr(result).startswith("The drain is stuck on the PodDisruptionBudget default/web")
    [verdict] = result.check("drains.seconds <= 1d")
    assert (verdict.met, verdict.note) == (False, "the drain did not finish")


def test_a_drain_takes_the_old_nodes_first():
    scenario = cluster(9)
    events = [
        {"at": "1m", "addNodes": {"general": 3}},
        {"at": "5m", "drain": {"pool": "general", "count": 3}},
    ]
    before = set(sim.run(scenario, deployment("web")).nodes["name"])
    result = sim.run(scenario | {"events": events}, one_on_each_node("web", 9))
    assert set(result.drains["node"]) <= before
    assert result.metric("drains.seconds") == 90


def test_probes_lengthen_an_upgrade_and_the_time_down():
    web, lone = one_on_each_node("web", 3), deployment("lone")
    for each in (web, lone):
        [container] = each["spec"]["template"]["spec"]["containers"]
        container["readinessProbe"] = {"tcpSocket": {"port": 80}, "initialDelaySeconds": 120}
    answer = sim.upgrade(cluster(), web, budget("web", maxUnavailable=1), surge=3)
    assert answer.seconds == pytest.approx(60 + 2 * 120 + 30, abs=10)
    # The one replica is still down when the last node has gone.
    assert sim.upgrade(cluster(1), lone).workloads["down_seconds"].tolist() == [120]


def test_the_heat_map_puts_a_new_node_in_the_place_of_an_old_one():
    result = sim.upgrade(cluster(30), deployment("web", 30), surge=0, max_unavailable=3).result
    axes = result.plot_nodes().axes[0]
    assert "on up to 30 nodes at a time" in axes.get_title("left")
    assert axes.get_yticklabels()[0].get_text() == "general, a (up to 10)"
