"""The queue accounts for retries without making them. Its twin makes them all."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import GPU, HOST, INSTANT, ZONE, near, node, pod, spread
from tests.properties import examples
from tests.scheduler.literal_queue import without_shortcuts
from tests.tiers.dra import builders as dra

TAINT = {"key": "special", "effect": "NoSchedule"}
OTHER_TAINT = {"key": "other", "effect": "NoSchedule"}
RULES = [
    {},
    {},
    {"nodeSelector": {"disk": "ssd"}},
    {"tolerations": [{"key": "special", "operator": "Exists"}]},
    {"preemptionPolicy": "Never"},
    {"ports": [80]},
    {"share": 0.6},
    {"more": {GPU: 1}},
    {"more": {"memory": "6Gi"}},
    spread(ZONE, "a"),
    spread(HOST, "b"),
    near("podAffinity", ZONE, "b"),
    near("podAntiAffinity", ZONE, "a"),
    near("podAntiAffinity", HOST, "b"),
    {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]},
]
SLOW = {"latency": {"cycle": "300ms", "topologyCycle": "700ms"}}


def history(seed, choices=RULES):
    """Return steps of objects to apply, objects to delete, and seconds to advance."""
    draw = np.random.default_rng(seed)

    def pick(choices):
        return choices[draw.integers(len(choices))]

    def some_node(name):
        labels = {"disk": pick(["ssd", "hdd"])}
        more = {GPU: pick([0, 2])}
        taints = pick([[], [], [], [TAINT]])
        return node(name, pick([2, 4, 8]), "16Gi", pick("xxyyz"), labels, more, taints=taints)

    priorities = pick([[0], [0, 0, 5, 10]])
    kinds = [(pick("ab"), pick(priorities), pick(choices)) for _ in range(draw.integers(1, 5))]
    names = [f"n{i}" for i in range(draw.integers(5))]
    devices = [dra.device_class(), dra.template("one"), *[dra.gpus(name) for name in names]]
    nodes = [*map(some_node, names)]
    steps, pods = [([*nodes, *devices], [], 0)], []
    for _ in range(draw.integers(2, 9)):
        objects = [some_node(f"n{draw.integers(6)}")] if draw.random() < 0.3 else []
        if nodes and draw.random() < 0.5:
            taints = pick([[], [TAINT], [TAINT, OTHER_TAINT], [OTHER_TAINT]])
            objects.append(pick(nodes) | {"spec": {"taints": taints}})
        deleted = [pick(pods)] if pods and draw.random() < 0.3 else []
        for _ in range(draw.integers(12)):
            app, priority, rules = pick(kinds)
            more = {"priority": priority, "terminationGracePeriodSeconds": pick([0, 3]), **rules}
            run = pick([None, 2.5, 7, 20, 45, 400])
            pods.append(pod(f"p{len(pods)}", pick([1, 1, 2, 3]), run, {"app": app}, **more))
            objects.append(pods[-1])
        steps.append((objects, deleted, pick([0.4, 3, 11, 30, 700])))
    return steps


def played(steps, settings):
    simulation = sim.Simulation(settings=settings)
    for objects, deleted, seconds in steps:
        simulation.apply(objects)
        simulation.delete([each for each in deleted if _exists(simulation, each)])
        # The twin's scheduler is busy at other instants, so neither is given time to finish.
        simulation._world.advance(until := simulation._world.clock.now + int(seconds * 10**9))
        simulation._world.clock.stop_at(until)
    return simulation.result().pods[["name", "node", "bound_seconds", "ended_seconds"]]


def _exists(simulation, manifest):
    return f"default/{manifest['metadata']['name']}" in simulation.state()["pods"]


@examples(60)
@given(st.integers(0, 2**32), st.sampled_from([{}, SLOW, INSTANT]))
def test_every_pod_is_bound_when_and_where_the_literal_queue_binds_it(seed, settings):
    steps = history(seed)
    fast = played(steps, settings)
    with without_shortcuts():
        slow = played(steps, settings)
    pd.testing.assert_frame_equal(fast, slow)


def test_a_second_nomination_to_one_node_is_no_event():
    steps = history(1779, [*RULES[9:14], {"ports": [80]}, {}])
    fast = played(steps, {})
    with without_shortcuts():
        pd.testing.assert_frame_equal(fast, played(steps, {}))


def test_a_nominated_pod_is_woken_although_its_port_kept_an_alike_one_off_its_node():
    def urgent(name):
        return pod(name, 2, ports=[80], priority=5)

    other, victim = urgent("other"), pod("victim", 3, nodeName="b", terminationGracePeriodSeconds=3)
    other["spec"]["nodeName"] = "a"
    steps = [
        ([node("a", 4), node("b", 4), other, victim], [], 11),
        ([urgent("first")], [], 0.8),
        ([node("a", 4, taints=[TAINT]), urgent("second")], [other], 700),
    ]
    assert played(steps, INSTANT).set_index("name")["bound_seconds"]["first"] == 14
