"""NodeResourcesFit refuses nodes that lack room, and scores how full the others would be."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from sim.cluster.state import NONZERO_CPU, NONZERO_MEMORY
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import CPU, MEMORY, PODS, STORAGE, is_extended
from sim.scheduler.framework.interface import (
    MAX_SCORE,
    REASON,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    BuiltIn,
    Reads,
)
from sim.scheduler.plugins.resources.scored_resources import (
    ResourceSpec,
    amounts_to_score,
    of_devices,
    scored,
    warn_of_unpacked_claims,
)
from sim.util.arrays import Ints
from sim.util.jit import kernel, lean_kernel

EXACT_SIZE = 2**46  # Below this, floats give the same percentages as whole numbers.
_NONZERO = {CPU: NONZERO_CPU, MEMORY: NONZERO_MEMORY}
_FIRST = {CPU: 0, MEMORY: 1, STORAGE: 2}  # A node's reasons come in this order.


class Point(StrictStruct, frozen=True):
    utilization: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    score: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0


class Ratio(StrictStruct, frozen=True):
    shape: tuple[Point, ...] = ()

    def __post_init__(self) -> None:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("shape: utilization must rise from point to point")


class _Strategy(StrictStruct, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceSpec, ...] = ()
    requested_to_capacity_ratio: Ratio = Ratio()

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio.shape:
            raise ValueError("requestedToCapacityRatio.shape: needs at least one point")


class _Args(StrictStruct, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: _Strategy = _Strategy()


class FitState(NamedTuple):
    """A pod's requests, laid out for the kernels."""

    names: list[str]  # These resources must fit. Bit i of a reason stands for the i-th.
    # Each row has a column, an amount, and whether devices stand in on a node that has none.
    needs: Ints
    scored_names: list[str]
    scored: Ints  # Each row has a column, an amount and a weight.
    of_devices: list[str]  # These resources are scored by the nodes' devices.


@trusted
class NodeResourcesFit(BuiltIn[FitState]):
    """This plugin scores by LeastAllocated, MostAllocated or RequestedToCapacityRatio.

    The number of a reason is a set of bits, with one for each resource that is short.
    """

    reads = Reads.NODE_PODS
    reads_amounts = True
    idle_points = ("preFilter", "preScore")

    def configure(self, args: Mapping[str, Any]) -> None:
        self._args = decode(args, _Args, "")
        strategy = self._args.scoring_strategy
        self.most = strategy.type == "MostAllocated"
        ratio = strategy.type == "RequestedToCapacityRatio"
        self.curve = curve_of(strategy.requested_to_capacity_ratio.shape) if ratio else None

    def prepare(self, pod: Pod) -> FitState:
        column, shape = self.context.cluster.column, pod.shape
        asked = [r for r, amount in shape.requests.items() if amount and not self._ignores(r)]
        names = [PODS, *sorted(asked, key=lambda name: (_FIRST.get(name, 3), name))]
        backed = self.context.cluster.backed_by_devices
        needs = [
            (column(r), shape.requests[r] if i else 1, r in backed) for i, r in enumerate(names)
        ]
        requests = shape.scored_requests
        if self.most or self.curve is not None:
            packed = (each.name for each in self._args.scoring_strategy.resources)
            warn_of_unpacked_claims(self.context, pod, packed)
        specs = scored(self._args.scoring_strategy.resources, requests)
        weighted = [
            (_NONZERO.get(r.name) or column(r.name), requests.get(r.name, 0), r.weight or 1)
            for r in specs
        ]
        table = np.array(weighted, np.int64).reshape(-1, 3)
        scored_names = [r.name for r in specs]
        devices = of_devices(self.context, scored_names)
        return FitState(names, np.array(needs, np.int64), scored_names, table, devices)

    def resized(self, pod: Pod, state: FitState) -> FitState:
        shape, needs, table = pod.shape, state.needs.copy(), state.scored.copy()
        for i in range(1, len(state.names)):
            needs[i, 1] = shape.requests[state.names[i]]
        for i, name in enumerate(state.scored_names):
            table[i, 1] = shape.scored_requests.get(name, 0)
        return FitState(state.names, needs, state.scored_names, table, state.of_devices)

    def filter(self, pod: Pod, nodes: Nodes, state: FitState) -> Ints:
        verdicts = np.zeros(len(nodes.rows), np.int64)
        _mark_shortages(verdicts, nodes.cluster.allocatable, nodes.used, nodes.rows, state.needs)
        return verdicts

    def describe(self, reason: int, state: FitState) -> list[str]:
        short = [name for bit, name in enumerate(state.names) if reason >> bit & 1]
        return ["Too many pods" if name == PODS else f"Insufficient {name}" for name in short]

    def needs(self, state: FitState) -> list[list[int]]:
        needs: list[list[int]] = state.needs.tolist()
        return needs

    def score(self, pod: Pod, nodes: Nodes, state: FitState) -> Ints:
        amounts = amounts_to_score(nodes, state.of_devices)
        if self.curve is None:
            return allocated(*amounts, state.scored, self.most)
        return _along_curve(*amounts, state.scored, self.curve)

    def sign(self, shape: Shape) -> Hashable | None:
        context = self.context
        if context.release.beta_extended_resources and context.cluster.needs_devices(shape):
            return None
        return frozenset(shape.requests.items())

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self._args.ignored_resources
            or resource.partition("/")[0] in self._args.ignored_resource_groups
        )


def curve_of(shape: tuple[Point, ...]) -> Ints:
    """Return the score at each whole percentage of utilization."""
    curve = np.full(101, 10 * shape[-1].score, np.int64)
    curve[: shape[0].utilization + 1] = 10 * shape[0].score
    for a, b in pairwise(shape):
        steps = np.arange(b.utilization - a.utilization + 1)
        rise = np.trunc(10 * (b.score - a.score) * steps / steps[-1])
        curve[a.utilization : b.utilization + 1] = 10 * a.score + rise
    return curve


# Unsigned indexes spare the kernels a test for negative ones, which halves their time.


@lean_kernel
def _mark_shortages(verdicts: Ints, allocatable: Ints, used: Ints, rows: Ints, needs: Ints) -> None:
    for k in range(len(needs)):
        column, amount, backed, bit = np.uint64(needs[k, 0]), needs[k, 1], needs[k, 2], REASON << k
        for at in range(np.uint64(len(rows))):
            row = np.uint64(rows[at])
            size = allocatable[row, column]
            if amount > size - used[row, column] and (size or not backed):
                code = verdicts[at] & (REASON - 1)
                worst = max(code, UNRESOLVABLE if k and amount > size else UNSCHEDULABLE)
                verdicts[at] += bit - code + worst


@kernel
def percent_of(size: float, free: float, most: bool) -> float:
    """Return the whole percentage of `size` that is free or, with `most`, taken."""
    free = max(free, 0.0)
    return float(np.floor((size - free if most else free) * MAX_SCORE / max(size, 1.0)))


@kernel
def allocated(allocatable: Ints, used: Ints, rows: Ints, scored: Ints, most: bool) -> Ints:
    """Return each row's LeastAllocated score or, with `most`, its MostAllocated score."""
    scores, weights = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    for k in range(len(scored)):
        column, amount, weight = np.uint64(scored[k, 0]), scored[k, 1], scored[k, 2]
        for i in range(len(rows)):
            row = np.uint64(rows[i])
            size = allocatable[row, column]
            free = max(0, size - used[row, column] - amount)
            if size < EXACT_SIZE:
                scores[i] += weight * int(percent_of(float(size), float(free), most))
            else:
                part = np.uint64((size - free if most else free) * MAX_SCORE) // np.uint64(size)
                scores[i] += weight * np.int64(part)
            weights[i] += weight if size else 0
    for i in range(len(rows)):
        scores[i] = int(scores[i] / max(weights[i], 1))
    return scores


@kernel
def _along_curve(allocatable: Ints, used: Ints, rows: Ints, scored: Ints, curve: Ints) -> Ints:
    """Return each row's RequestedToCapacityRatio score."""
    scores = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        row, total, weights = rows[i], 0, 0
        for k in range(len(scored)):
            size = allocatable[row, scored[k, 0]]
            if size:
                taken = min(size, used[row, scored[k, 0]] + scored[k, 1])
                part = curve[max(0, min(100, taken * 100 // size))]
                if part:  # A resource that scores 0 drops out of the weights.
                    total += scored[k, 2] * part
                    weights += scored[k, 2]
        if weights:
            scores[i] = (2 * total + weights) // (2 * weights)
    return scores
