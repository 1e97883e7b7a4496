"""The binpack plugin, which prefers the nodes that the pod would leave fullest."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY
from sim.scheduler.framework.interface import MAX_SCORE, SKIP, BuiltIn, Plugin, Reads
from sim.tiers.volcano.config import PluginOption


@trusted
class Binpack(BuiltIn):
    """A score that is the weighted mean use of the resources that the pod asks for."""

    name = "binpack"
    reads = Reads.NODE_PODS
    reads_amounts = True

    def __init__(self, weights: dict[str, float]) -> None:
        self._weights = weights

    def prepare(self, pod: Pod) -> Any:
        requests, column = pod.shape.requests, self.context.cluster.column
        asked = [(column(r), requests[r], w) for r, w in self._weights.items() if requests.get(r)]
        return asked if any(weight for _, _, weight in asked) else SKIP

    def score(self, pod: Pod, nodes: Nodes, state: list[tuple[int, int, float]]) -> Any:
        total, fits = np.zeros(len(nodes)), np.ones(len(nodes), np.bool_)
        for column, amount, weight in state:
            used = nodes.used[nodes.rows, column] + amount
            size = nodes.cluster.allocatable[nodes.rows, column]
            total += used * weight / np.maximum(size, 1)
            fits &= (used <= size) | (not weight)
        return total / sum(weight for _, _, weight in state) * MAX_SCORE * fits


def scorers(option: PluginOption, filters: list[Plugin]) -> dict[Plugin, int]:
    """Return the configured score with its weight."""
    weights = {name: option.number(f"binpack.{name}", 1) for name in (CPU, MEMORY)}
    for name in map(str.strip, str(option.arguments.get("binpack.resources", "")).split(",")):
        if name:
            weights[name] = option.number(f"binpack.resources.{name}", 1)
    weight = int(option.number("binpack.weight", 1))
    return {Binpack(weights): weight} if weight else {}
