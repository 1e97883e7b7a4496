"""Sessions that pass over lines and hopeless groups decide as those that try every group."""

from contextlib import ExitStack, contextmanager
from random import Random
from unittest.mock import patch

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.tiers.volcano.actions import preempt, reclaim
from sim.tiers.volcano.amounts import request_of
from sim.tiers.volcano.backlog import Backlog
from sim.tiers.volcano.plugins.proportion import Proportion
from sim.tiers.volcano.session import Session
from tests.manifests import node, pod
from tests.properties import examples
from tests.tiers.volcano.builders import configuration, gang, manifest

NO_VICTIMS = {"enablePreemptable": False}
TIERS = [
    [["priority", "gang", "conformance"], ["overcommit", "drf", "proportion"]],
    [["priority", {"name": "gang", **NO_VICTIMS}], [{"name": "drf", **NO_VICTIMS}, "proportion"]],
    [["priority", {"name": "gang", "enableReclaimable": False, **NO_VICTIMS}], ["capacity"]],
    [["priority"], ["overcommit", "proportion"]],
]
ACTIONS = ["enqueue, allocate, preempt, reclaim", "allocate, reclaim, preempt", "enqueue, allocate"]


@contextmanager
def trying_every_group():
    def anything(session, *_):
        return np.full_like(session.cluster.allocatable, 2**50)

    def afresh(plugin, queue, pod, copies=1):
        return plugin._refusal(queue, request_of(pod.shape), copies)

    with ExitStack() as stack:
        for hook in ("refuses_pod", "refuses_claim"):
            stack.enter_context(patch.object(Proportion, hook, afresh))
        stack.enter_context(patch.object(Backlog, "line_up"))
        stack.enter_context(patch.object(Session, "need", return_value=None))
        for action in (preempt, reclaim):
            stack.enter_context(patch.object(action, "most_freed", anything))
        yield


def cluster(seed):
    """Make an overloaded cluster, with many jobs of a few kinds in three queues."""
    draw = Random(seed)
    tiers = [*draw.choice(TIERS), ["predicates", "binpack"]]
    given = [configuration(draw.choice(ACTIONS), tiers), *(node(f"n{i}", 4) for i in range(4))]
    for name in "abc":
        spec = {"weight": draw.randint(1, 3), "deserved": {"cpu": 5}, "reclaimable": True}
        given.append(manifest("Queue", name, **spec))
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9}
    given.append(high | {"metadata": {"name": "high"}})
    elastic = [pod(f"e-w-{i}", 1, 400) for i in range(5)]
    given += gang("e", elastic, 2, queue="a")
    kinds = [
        (draw.choice([1, 1, 2, 3]), draw.choice([1, 2, 4]), draw.choice("abc"), draw.choice([0, 9]))
        for _ in range(5)
    ]
    rows = [(draw.randint(0, 300), draw.randint(10, 90), *draw.choice(kinds)) for _ in range(40)]
    table = pd.DataFrame(rows, columns=["arrival", "duration", "pods", "cpu", "queue", "priority"])
    return [*given, sim.read(table.assign(memory="1Mi"), gang=True)]


def placements(seed):
    # Random orders would differ with the number of attempts.
    with patch.object(Random, "shuffle"):
        result = sim.run(cluster(seed), until=900, settings={"tieBreak": "name"})
    return result.pods[["name", "node", "bound_seconds", "ended_seconds"]]


@examples(40)
@given(st.integers(0, 10**6))
def test_the_shortcuts_change_no_placement(seed):
    quick = placements(seed)
    with trying_every_group():
        pd.testing.assert_frame_equal(quick, placements(seed))
