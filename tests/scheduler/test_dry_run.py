"""A dry run changes nothing, and judges nodes that do not exist as if they had been added."""

import pytest

import sim
from sim.objects.decoding import decode
from sim.objects.kinds.node import Node
from tests.manifests import GPU, HOST, ZONE, enabling, near, node, placed, pod, spread, started

APP = {"app": "a"}
# The gate keeps the pod that is judged off the nodes, however many there are.
GATED = {"schedulingGates": [{"name": "wait"}]}
CLUSTER = [
    node("x1", zone="x"),
    node("y1", zone="y", cpu=8),
    node("x2", zone="x"),
    pod("on-x", labels=APP, nodeName="x1", ports=[80]),
    pod("on-y", labels=APP, nodeName="y1", **near("podAntiAffinity", ZONE, "b")),
    pod("on-missing", labels=APP, nodeName="missing"),
]
WITH_IMAGE = node("image", zone="y")
WITH_IMAGE["status"]["images"] = [{"names": ["app:latest"], "sizeBytes": 900 * 2**20}]
NEW_NODES = {
    "known zone": [node("x3", zone="x", cpu=16)],
    "new zone": [node("z1", zone="z"), node("y2", zone="y", more={GPU: 2})],
    "tainted": [node("z1", zone="z", taints=[{"key": "k", "effect": "NoSchedule"}])],
    "named by a pod": [node("missing", zone="z")],
    "image": [WITH_IMAGE],
    "more than the spare rows": [node(f"n{i}", zone="zy"[i % 2]) for i in range(120)],
}
PODS = {
    "plain": {},
    "large": {"cpu": 12},
    "preemptor": {"cpu": 8, "priority": 10},
    "gpu": {"more": {GPU: 1}},
    "port": {"ports": [80]},
    "selector": {"nodeSelector": {ZONE: "z"}},
    "spread": {"labels": APP, **spread(ZONE, "a")},
    "soft spread": {"labels": APP, **spread(HOST, "a", action="ScheduleAnyway")},
    "affinity": near("podAffinity", ZONE, "a"),
    "anti-affinity": near("podAntiAffinity", ZONE, "a"),
    "repelled": {"labels": {"app": "b"}},
}


def dry_run(simulation, new_nodes=(), **options):
    world = simulation._world
    nodes = [decode(manifest, Node, "test") for manifest in new_nodes]
    return world.scheduler.dry_run(world.store.pods["default/judged"], nodes, **options)


def answers(run):
    scores = {plugin: scores.tolist() for plugin, scores in run.scores.items()}
    nomination = run.nomination and (run.nomination.node, [v.key for v in run.nomination.victims])
    return run.feasible, run.rejected, scores, run.cause, run.message, run.unplaceable, nomination


@pytest.mark.parametrize("exhaustive", [False, True])
@pytest.mark.parametrize("judged", PODS)
@pytest.mark.parametrize("new", NEW_NODES)
def test_new_nodes_are_judged_as_if_they_were_added(new, judged, exhaustive):
    simulation = started(*CLUSTER, pod("judged", **PODS[judged], **GATED))
    before = answers(dry_run(simulation, exhaustive=exhaustive))
    trial = dry_run(simulation, NEW_NODES[new], exhaustive=exhaustive)
    assert answers(dry_run(simulation, exhaustive=exhaustive)) == before
    for manifest in NEW_NODES[new]:
        simulation.apply(manifest)
    assert answers(trial) == answers(dry_run(simulation, exhaustive=exhaustive))


def test_an_empty_zone_draws_a_spread_pod_to_itself():
    simulation = started(*CLUSTER, pod("judged", **PODS["spread"], **GATED))
    assert dry_run(simulation).feasible == ["x1", "y1", "x2"]
    run = dry_run(simulation, [node("z1", zone="z")])
    assert run.feasible == ["z1"]
    assert run.rejected["x2"].plugin == "PodTopologySpread"
    assert run.gate == "waiting for scheduling gates: [wait]"


class Dice(sim.Plugin):
    def score(self, pod, nodes, state):
        return self.context.random.integers(0, 100, len(nodes))


@pytest.mark.parametrize("tie_break", ["random", "fixed"])
@pytest.mark.parametrize("config", [[], [enabling("Dice")]], ids=["built-in", "random plugin"])
def test_a_run_goes_on_as_if_nobody_had_asked(config, tie_break):
    def outcome(asking):
        nodes = [node(f"old{i}", cpu=1, zone="xy"[i % 2]) for i in range(130)]
        judged = pod("judged", priority=5, **GATED)
        options = {"plugins": [Dice], "settings": {"tieBreak": tie_break}}
        simulation = started(*nodes, *config, judged, **options)
        for step in range(8):
            if asking:
                dry_run(simulation).evaluate()
                dry_run(simulation, [node("trial", cpu="500m", zone="z", more={GPU: 1})])
            simulation.apply(node(f"late{step}", cpu=1, zone="x"))
            rules = spread(ZONE, "a") if step % 2 else {}
            simulation.apply([pod(f"p{step}-{i}", run=70, labels=APP, **rules) for i in range(25)])
            simulation.advance(10)
        return placed(simulation), simulation.result().summary()

    assert outcome(asking=True) == outcome(asking=False)


def test_a_taken_name_or_an_unknown_scheduler_is_refused():
    simulation = started(*CLUSTER, pod("judged", schedulerName="nobody"))
    with pytest.raises(sim.InputError, match="already a node called x1"):
        dry_run(simulation, [node("x1")])
    with pytest.raises(sim.InputError, match="no profile is called nobody"):
        dry_run(simulation, [node("z1")])
    assert "z1" not in simulation._world.cluster.names


def test_each_set_of_new_nodes_gets_its_own_devices():
    def resource(kind, spec):
        header = {"apiVersion": "resource.k8s.io/v1", "kind": kind}
        return header | {"metadata": {"name": "gpu"}, "spec": spec}

    pool = {"name": "p", "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "d.io", "nodeName": "with", "pool": pool, "devices": [{"name": "a"}]}
    request = {"name": "r", "exactly": {"deviceClassName": "gpu"}}
    simulation = started(
        node("old"),
        resource("DeviceClass", {}),
        resource("ResourceSlice", devices),
        resource("ResourceClaim", {"devices": {"requests": [request]}}),
        pod("judged", resourceClaims=[{"name": "c", "resourceClaimName": "gpu"}], **GATED),
    )
    assert dry_run(simulation, [node("with")]).feasible == ["with"]
    assert dry_run(simulation, [node("without")]).feasible == []
