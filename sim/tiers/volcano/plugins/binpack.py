"""The binpack plugin, which prefers the nodes that the pod would leave fullest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY
from sim.scheduler.framework.interface import MAX_SCORE, SKIP, BuiltIn, Plugin, Reads
from sim.scheduler.plugins.resources.scored_resources import warn_of_unpacked_claims
from sim.tiers.volcano.amounts import AmountMap
from sim.tiers.volcano.config import PluginOption
from sim.util.arrays import Ints
from sim.util.jit import kernel

Floats = NDArray[np.float64]


@trusted
class Binpack(BuiltIn):
    """A score that is the weighted mean use of the resources that the pod asks for."""

    name = "binpack"
    reads = Reads.NODE_PODS
    reads_amounts = True

    def __init__(self, weights: dict[str, float]) -> None:
        self._weights = weights

    def prepare(self, pod: Pod) -> Any:
        warn_of_unpacked_claims(self.context, pod, filter(self._weights.get, self._weights))
        asked = weighted_requests(self.context.cluster, pod.shape.requests, self._weights)
        return asked if len(asked) else SKIP

    def score(self, pod: Pod, nodes: Nodes, state: Floats) -> Any:
        return fullness(nodes.used, nodes.cluster.allocatable, nodes.rows, state) * MAX_SCORE


def resource_weights(option: PluginOption, prefix: str) -> dict[str, float]:
    """Read the weight of each resource from the arguments that start with a prefix."""
    weights = {name: option.number(f"{prefix}.{name}", 1) for name in (CPU, MEMORY)}
    for name in map(str.strip, str(option.arguments.get(f"{prefix}.resources", "")).split(",")):
        if name:
            weights[name] = option.number(f"{prefix}.resources.{name}", 1)
    return weights


def weighted_requests(cluster: Cluster, request: AmountMap, weights: dict[str, float]) -> Floats:
    """Return a line of column, amount and weight for each requested resource that has a weight."""
    asked = [(cluster.column(r), request[r], w) for r, w in weights.items() if w and request.get(r)]
    return np.array(asked, np.float64).reshape(-1, 3)


@kernel
def fullness(used: Ints, sizes: Ints, rows: Ints, asked: Floats) -> Floats:
    """Return the weighted mean use of each row with a request added, or 0 if it does not fit."""
    means, weights = np.zeros(len(rows)), 0.0
    for line in range(len(asked)):
        weights += asked[line, 2]
    for at in range(len(rows)):
        total = 0.0
        for line in range(len(asked)):
            column = int(asked[line, 0])
            after, size = used[rows[at], column] + asked[line, 1], sizes[rows[at], column]
            if after > size:
                total = 0.0
                break
            total += after * asked[line, 2] / size
        if total:
            means[at] = total / weights
    return means


def scorers(option: PluginOption, filters: list[Plugin]) -> dict[Plugin, int]:
    """Return the configured score with its weight."""
    weight = int(option.number("binpack.weight", 1))
    return {Binpack(resource_weights(option, "binpack")): weight} if weight else {}
