"""NodeResourcesBalancedAllocation prefers nodes whose resources would be evenly used."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import MAX_SCORE, SKIP, BuiltIn, Reads, Skip
from sim.scheduler.plugins.resources.scored_resources import ResourceSpec, scored
from sim.util.arrays import Ints
from sim.util.jit import kernel


class _Args(StrictStruct, frozen=True):
    resources: tuple[ResourceSpec, ...] = ()

    def __post_init__(self) -> None:
        if any(each.weight > 1 for each in self.resources):
            raise ValueError("resources: each weight must be 1")
        if len({each.name for each in self.resources}) < len(self.resources):
            raise ValueError("resources: a name is there twice")


@trusted
class NodeResourcesBalancedAllocation(BuiltIn[Ints]):
    """This plugin scores by the standard deviation of the used fractions of a node's resources.

    The state has a row for each resource, with its column and the pod's request.
    """

    reads = Reads.NODE_PODS
    reads_amounts = True
    idle_points = ("preScore",)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._resources = decode(args, _Args, "").resources

    def prepare(self, pod: Pod) -> Ints | Skip:
        requests, column = pod.shape.requests, self.context.cluster.column
        asked = [
            (column(r.name), requests.get(r.name, 0)) for r in scored(self._resources, requests)
        ]
        return np.array(asked, np.int64) if any(amount for _, amount in asked) else SKIP

    def resized(self, pod: Pod, state: Ints) -> Ints:
        requests, asked = pod.shape.requests, state.copy()
        for i, resource in enumerate(scored(self._resources, requests)):
            asked[i, 1] = requests.get(resource.name, 0)
        return asked

    def score(self, pod: Pod, nodes: Nodes, state: Ints) -> Ints:
        return balance(nodes.cluster.allocatable, nodes.used, nodes.rows, state)


@kernel
def evenness(used: float, size: float, other_used: float, other_size: float) -> np.int32:
    """Return the score of one node for two resources."""
    deviation = abs((min(1.0, used / size) - min(1.0, other_used / other_size)) / 2)
    return np.int32((1 - (deviation if (size != 0) & (other_size != 0) else 0.0)) * MAX_SCORE)


@kernel
def _balance_of_two(allocatable: Ints, used: Ints, rows: Ints, asked: Ints) -> Ints:
    """Score the usual case of two resources, at half the cost of the general one."""
    scores = np.empty(len(rows), np.int64)
    one, other = np.uint64(asked[0, 0]), np.uint64(asked[1, 0])
    more_of_one, more_of_other = asked[0, 1], asked[1, 1]
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        scores[i] = evenness(
            float(used[row, one] + more_of_one), float(allocatable[row, one]),
            float(used[row, other] + more_of_other), float(allocatable[row, other]),
        )  # fmt: skip
    return scores


@kernel
def _balance_of_any(allocatable: Ints, used: Ints, rows: Ints, asked: Ints) -> Ints:
    scores = np.empty(len(rows), np.int64)
    fractions = np.empty(len(asked))
    for i in range(len(rows)):
        row, count, total = rows[i], 0, 0.0
        for k in range(len(asked)):
            size = allocatable[row, asked[k, 0]]
            if size:
                fractions[count] = min(1.0, (used[row, asked[k, 0]] + asked[k, 1]) / size)
                total += fractions[count]
                count += 1
        # The order of these operations decides the last bit, and so sometimes the score.
        deviation = 0.0
        if count == 2:
            deviation = abs((fractions[0] - fractions[1]) / 2)
        elif count > 2:
            for k in range(count):
                deviation += (fractions[k] - total / count) * (fractions[k] - total / count)
            deviation = math.sqrt(deviation / count)
        scores[i] = int((1 - deviation) * MAX_SCORE)
    return scores


@kernel
def balance(allocatable: Ints, used: Ints, rows: Ints, asked: Ints) -> Ints:
    """Return each row's score for the resources and amounts in `asked`."""
    if len(asked) == 2:
        return _balance_of_two(allocatable, used, rows, asked)
    return _balance_of_any(allocatable, used, rows, asked)
