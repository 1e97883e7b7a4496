"""Sums up the obstacles on all nodes, and finds the smallest changes that would place a pod."""

from __future__ import annotations

from collections import defaultdict
from typing import TypedDict

from sim.scheduler.dry_run import DryRun
from sim.scheduler.explain.obstacles import Obstacle, Refusal, beyond_every_node, obstacles_of
from sim.scheduler.framework.interface import REASON

_MOST_REMEDIES = 3


class Why(TypedDict):
    """An obstacle, and the number of nodes on which it is the first that the filters meet."""

    text: str
    nodes: int


class Remedy(TypedDict):
    """The changes that together would let the pod onto one node."""

    changes: list[str]
    node: str


def diagnose(run: DryRun) -> tuple[list[Why], list[Remedy]]:
    """Say why an exhaustive dry run finds no node, and what would help, the smallest first."""
    cluster, first = run.plugins.cluster, defaultdict[str, list[Obstacle]](list)
    by_row: defaultdict[int, dict[str, Obstacle]] = defaultdict(dict)
    for handle, state, rows, verdicts in run.all_refusals:
        for row, verdict in zip(rows.tolist(), verdicts.tolist(), strict=True):
            if verdict:
                found = obstacles_of(
                    Refusal(cluster, run.pod, row, handle, verdict // REASON, state)
                )
                kinds = {obstacle.kind: obstacle for obstacle in found}
                if row not in by_row:
                    for kind, obstacle in kinds.items():
                        first[kind].append(obstacle)
                by_row[row] |= kinds
    why = [
        Why(text=min(alike, key=lambda each: (each.size, each.fact)).fact, nodes=len(alike))
        for alike in sorted(first.values(), key=len, reverse=True)
    ]
    return why, _smallest({cluster.names[row]: found for row, found in by_row.items()})


def too_large(run: DryRun) -> list[str]:
    """Say which of the pod's requests not even an empty node could meet."""
    for handle, state, rows, verdicts in reversed(run.all_refusals):
        if handle.is_fit and len(rows) and verdicts.all():
            return list(beyond_every_node(run.plugins.cluster, run.pod, state.names))
    return []


def _smallest(by_node: dict[str, dict[str, Obstacle]]) -> list[Remedy]:
    """Pick the nodes that need the least, leaving out any that needs all that a better one does."""

    def size(node: str) -> tuple[float, str]:
        return sum(obstacle.size for obstacle in by_node[node].values()), node

    chosen: list[str] = []
    for node in sorted(by_node, key=size):
        if not any(by_node[better].keys() <= by_node[node].keys() for better in chosen):
            chosen.append(node)
        if len(chosen) == _MOST_REMEDIES:
            break
    return [Remedy(changes=[o.change for o in by_node[n].values()], node=n) for n in chosen]
