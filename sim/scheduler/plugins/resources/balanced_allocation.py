"""NodeResourcesBalancedAllocation prefers nodes whose resources would be evenly used."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.framework.interface import MAX_SCORE, SKIP, BuiltIn, Reads, Skip
from sim.scheduler.plugins.resources.scored_resources import (
    ResourceSpec,
    amounts_to_score,
    of_devices,
    scored,
)
from sim.util.arrays import Ints
from sim.util.jit import kernel


class _Args(StrictStruct, frozen=True):
    resources: tuple[ResourceSpec, ...] = ()

    def __post_init__(self) -> None:
        if any(each.weight > 1 for each in self.resources):
            raise ValueError("resources: each weight must be 1")
        if len({each.name for each in self.resources}) < len(self.resources):
            raise ValueError("resources: a name is there twice")


class BalanceState(NamedTuple):
    asked: Ints  # Each row has a resource's column and the pod's request.
    scores_change: bool
    of_devices: list[str]  # These resources are scored by the nodes' devices.


@trusted
class NodeResourcesBalancedAllocation(BuiltIn[BalanceState]):
    """This plugin scores by the standard deviation of the used fractions of a node's resources.

    In later releases it scores how the pod would change that.
    """

    reads = Reads.NODE_PODS
    reads_amounts = True
    idle_points = ("preScore",)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._resources = decode(args, _Args, "").resources

    def prepare(self, pod: Pod) -> BalanceState | Skip:
        requests, context = pod.shape.requests, self.context
        names = [resource.name for resource in scored(self._resources, requests)]
        asked = [(context.cluster.column(name), requests.get(name, 0)) for name in names]
        if not any(amount for _, amount in asked):
            return SKIP
        return BalanceState(
            np.array(asked, np.int64), context.release.balance_change, of_devices(context, names)
        )

    def resized(self, pod: Pod, state: BalanceState) -> BalanceState:
        requests, asked = pod.shape.requests, state.asked.copy()
        for i, resource in enumerate(scored(self._resources, requests)):
            asked[i, 1] = requests.get(resource.name, 0)
        return BalanceState(asked, state.scores_change, state.of_devices)

    def score(self, pod: Pod, nodes: Nodes, state: BalanceState) -> Ints:
        return balance(*amounts_to_score(nodes, state.of_devices), state.asked, state.scores_change)

    def sign(self, shape: Shape) -> Hashable:
        return frozenset(shape.requests.items())


@kernel
def improvement(with_pod: np.int32, without: np.int32) -> np.int32:
    """Return the score for a change in evenness, which is 75 for none."""
    return np.int32(MAX_SCORE // 2 + ((MAX_SCORE // 2 + with_pod - without) >> 1))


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
def _balance_with(allocatable: Ints, used: Ints, rows: Ints, asked: Ints) -> Ints:
    if len(asked) == 2:
        return _balance_of_two(allocatable, used, rows, asked)
    return _balance_of_any(allocatable, used, rows, asked)


@kernel
def balance(allocatable: Ints, used: Ints, rows: Ints, asked: Ints, change: bool) -> Ints:
    """Return each row's score with the amounts in `asked`, or for the change that they make."""
    scores = _balance_with(allocatable, used, rows, asked)
    if change:
        nothing = asked.copy()
        for k in range(len(nothing)):
            nothing[k, 1] = 0
        before = _balance_with(allocatable, used, rows, nothing)
        for i in range(len(rows)):
            scores[i] = improvement(np.int32(scores[i]), np.int32(before[i]))
    return scores
