"""Auditing recorded decisions. tests/live has the real scheduler's."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.inputs.documents.patches import merged
from tests.live.support import schedsim
from tests.manifests import ZONE, configuration, node, placed, pod, spread, started
from tests.properties import examples
from tests.recordings import (
    allocated,
    at_start,
    bound,
    claim,
    device_class,
    devices,
    owned,
    owner,
    packing,
    placing,
    write,
)


def counts(*given):
    audit = sim.audit(*given)
    return audit.decisions, audit.feasible, audit.best


@pytest.fixture
def mixed(tmp_path):
    return write(
        tmp_path,
        at_start(node("a"), node("b"), bound(pod("old", 2), "a")),
        placing(pod("right"), "b", 10, 12, end=15),
        placing(pod("worse"), "a", 20),
        placing(pod("wrong", 2), "a", 30),
        placing(pod("theirs", schedulerName="other"), "a", 40),
    )


def test_each_disagreement_is_explained(mixed):
    audit = sim.audit(mixed)
    assert (audit.decisions, audit.feasible, audit.best) == (3, 2, 1)
    worse, wrong = audit.disagreements.itertuples()
    assert (worse.pod, worse.feasible) == ("default/worse", True)
    assert "and b " in worse.reason
    assert "NodeResourcesFit -" in worse.reason
    assert (wrong.node, wrong.reason) == ("a", "NodeResourcesFit: Insufficient cpu")
    assert "1 binding by other left out" in audit.summary()["warnings"][0]
    assert audit.summary()["waits"]["recorded"]["max"] == 2


@pytest.mark.slow
def test_the_command(mixed):
    done = schedsim("audit", mixed, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (
        0,
        {"decisions": 3, "feasible": 2, "best": 1},
    )
    said = schedsim("audit", mixed).stdout
    assert "66.7% are feasible here, and 33.3% are tied for best" in said
    assert "refused: NodeResourcesFit" in said


def test_what_is_not_a_recording_or_a_configuration_is_refused(mixed, tmp_path):
    (tmp_path / "node.json").write_text(json.dumps(node("a")))
    with pytest.raises(sim.InputError, match="is not a recording"):
        sim.audit(tmp_path / "node.json")
    with pytest.raises(sim.InputError, match="holds no KubeSchedulerConfiguration"):
        sim.audit(mixed, tmp_path / "node.json")


def burst(folder, seed, config=(), nodes=5, reach=3):
    """The simulator's own decisions on pods that come at once, with their bindings crossed."""
    rng = random.Random(seed)
    cluster = [node(f"n{n}", rng.choice([8, 12, 16]), zone=f"z{n % 2}") for n in range(nodes)]
    pods = [
        pod(f"p{n}", f"{rng.randrange(2, 9)}00m", labels={"app": "x"}, **spread(ZONE, "x", 2))
        for n in range(30)
    ]
    chosen = placed(started(*config, *cluster, *pods, seed=seed))
    landings = (2 + (n + rng.uniform(0, reach)) / 1000 for n in range(30))
    events = map(placing, pods, chosen.values(), [1] * 30, landings)
    return write(folder, at_start(*cluster), *events)


@examples(10)
@given(st.integers(0, 1000))
def test_bindings_that_crossed_agree(tmp_path_factory, seed):
    assert counts(burst(tmp_path_factory.mktemp("burst"), seed)) == (30, 30, 30)


def test_reordering_does_not_hide_a_wrong_configuration(tmp_path):
    path = burst(tmp_path, 0, [packing()], nodes=12)
    assert counts(path, packing()) == (30, 30, 30)
    assert sim.audit(path).best < 12


def test_pods_are_reordered_only_if_they_waited_together(tmp_path):
    state = at_start(node("a", 8), node("b", 7))
    crossed = placing(pod("p", 3), "b", 1, 2), placing(pod("q", 4), "a", 1.5, 2.001)
    assert sim.audit(write(tmp_path, state, *crossed)).summary()["reordered"] == 1
    in_turn = placing(pod("p", 3), "b", 1, 2), placing(pod("q", 4), "a", 2.0005, 2.001)
    assert counts(write(tmp_path, state, *in_turn)) == (2, 2, 1)


@pytest.mark.parametrize(("arrival", "binding", "best"), [(1, 2.1, 1), (2.05, 2.1, 0), (1, 30, 0)])
def test_a_decision_may_miss_a_deletion_while_it_is_under_way(tmp_path, arrival, binding, best):
    old = bound(pod("old", 6), "a")
    state = at_start(node("a", 8), node("b", 4), old)
    path = write(tmp_path, state, [(2, "DELETED", old)], placing(pod("p"), "b", arrival, binding))
    assert counts(path) == (1, 1, best)


def test_a_decision_holds_its_devices_before_they_are_written(tmp_path):
    events = at_start(node("a", 64), node("b"), device_class(), devices("a", 1), devices("b", 1))
    for name, chosen, written in (("p", "a", 2.02), ("q", "b", 2.01)):
        user = pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
        events += [(1, "ADDED", claim(name)), *placing(user, chosen, 1.5, written + 0.1)]
        events += [(written, "MODIFIED", allocated(claim(name), chosen, name))]
    assert counts(write(tmp_path, events)) == (2, 2, 2)


def test_a_large_cluster_is_sampled(tmp_path):
    state = at_start(*(node(f"n{n}", 8 if n < 140 else 2) for n in range(150)), node("best", 64))
    path = write(tmp_path, state, placing(pod("p"), "n0", 1), placing(pod("q"), "n149", 20))
    summary = sim.audit(path).summary()
    assert (summary["best"], summary["sampled"], summary["outscored"]) == (1, 1, 1 / 151)
    assert counts(path, configuration(percentageOfNodesToScore=100)) == (2, 2, 0)


@pytest.mark.parametrize(("chosen", "best"), [("a", 2), ("b", 0)])
def test_a_pod_is_judged_before_its_claim_is_allocated(tmp_path, chosen, best):
    events = at_start(node("a", 64), node("b"), device_class(), devices("a", 1), devices("b", 1))
    for name, time in (("p", 10), ("q", 20)):
        user = pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
        events += [(time, "ADDED", claim(name)), *placing(user, chosen, time, time + 2, time + 3)]
        events += [(time + 1, "MODIFIED", allocated(claim(name), chosen, name))]
        events += [(time + 4, "MODIFIED", claim(name))]
    assert counts(write(tmp_path, events)) == (2, 2, best)


def test_a_nominated_pod_has_its_room_kept(tmp_path):
    high = pod("high", 4, priority=10)
    path = write(
        tmp_path,
        at_start(node("a"), node("b", 2)),
        placing(high, "a", 1, 30),
        [(2, "MODIFIED", high | {"status": {"nominatedNodeName": "a"}})],
        placing(pod("low"), "b", 10),
    )
    assert counts(path) == (2, 2, 2)


def test_default_spreading_knows_the_owner_and_skips_pods_that_are_leaving(tmp_path):
    web = owner("ReplicaSet", "web", pod("web", labels={"app": "web"}), replicas=3)
    first, second, third = (owned(pod(name, "1m", labels={"app": "web"}), web) for name in "pqr")
    leaving = merged(bound(first, "a"), {"metadata": {"deletionTimestamp": "2026-01-01T00:01:00Z"}})
    path = write(
        tmp_path,
        at_start(node("a", 64), node("b", 2), node("c", 2), web, bound(first, "a")),
        placing(second, "b", 10),
        [(20, "MODIFIED", leaving)],
        placing(third, "a", 30),
    )
    assert counts(path) == (2, 2, 2)


def test_watches_that_lag_are_put_in_the_servers_order(tmp_path):
    def version(each, number):
        return merged(each, {"metadata": {"resourceVersion": str(number)}})

    header = pod("recording") | {"apiVersion": "schedsim.io/v1", "kind": "Recording", "format": 1}
    events = [
        (1, "ADDED", version(pod("p"), 9)),
        (2, "MODIFIED", version(bound(pod("p"), "a"), 11)),
    ]
    path = write(tmp_path, at_start(header), events, [(3, "ADDED", version(node("a"), 10))])
    assert counts(path) == (1, 1, 1)
