"""A whole cycle in one kernel, for pods about which only the two resource plugins have a say.

It calls those plugins' own kernels, and chooses the node that `Cycle` would.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.jit import kernel
from sim.objects.node_columns import Ints
from sim.scheduler.cycle import Cycle
from sim.scheduler.interface import SKIP
from sim.scheduler.plan import Plan
from sim.scheduler.plugins.balanced_allocation import NodeResourcesBalancedAllocation, balance
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_resources_fit import NodeResourcesFit, allocated
from sim.scheduler.profile import Member
from sim.scheduler.ties import random_best

_NOTHING: Ints = np.zeros((0, 2), np.int64)


class Fused:
    __slots__ = ("_affinity", "_arguments", "_cluster", "_sieve", "_size")

    def __init__(self, plan: Plan, affinity: Member | None, arguments: tuple[Any, ...]) -> None:
        self._cluster, self._sieve, self._size = plan.cluster, plan.sieve, len(plan.sieve.base)
        self._affinity: Any = affinity and (affinity.pre_score, plan.states[affinity.index])
        wanted = plan.profile.nodes_to_find(self._size)
        self._arguments: Any = (plan.sieve.ring, wanted, *arguments)

    @classmethod
    def of(cls, plan: Plan) -> Fused | None:
        scorers = {type(step.member.plugin): step.member for step in plan.scorers}
        fit = scorers.pop(NodeResourcesFit, None)
        even = scorers.pop(NodeResourcesBalancedAllocation, None)
        # Other pods' terms can give it a say about any pod, so it is asked each time.
        affinity = scorers.pop(InterPodAffinity, None)
        filters = [m for m, _ in plan.filters + plan.pre_filters if m is not affinity]
        if scorers or fit is None or filters != [fit] or plan.cluster.backed_by_devices:
            return None
        assert isinstance(fit.plugin, NodeResourcesFit)
        if fit.plugin.curve is not None or not len(plan.sieve.rows):
            return None
        state = plan.states[fit.index]
        asked, weight = (plan.states[even.index], even.weight) if even else (_NOTHING, 0)
        scoring = (state.scored, fit.plugin.most, fit.weight, asked, weight)
        return cls(plan, affinity, (state.needs, *scoring))

    def serves(self, cycle: Cycle) -> bool:
        if cycle.ahead or len(cycle.filters) > 1:
            return False
        return not self._affinity or self._affinity[0](cycle.pod, None, self._affinity[1]) is SKIP

    def choose(self, cursor: int, draw: float) -> tuple[int, int]:
        """The row, or -1; and how many nodes the search took."""
        cluster, sieve, size = self._cluster, self._sieve, self._size
        place = cursor % size
        first = sieve.first_from(place)
        row, beyond = _choose(cluster.allocatable, cluster.requested, first, draw, *self._arguments)
        return row, size if beyond < 0 else (sieve.place_of(beyond) - place) % size


@kernel
def _choose(
    allocatable: Ints, used: Ints, first: int, draw: float, ring: Ints, wanted: int,
    needs: Ints, scored: Ints, most: bool, fit_weight: int, asked: Ints, balance_weight: int,
) -> tuple[int, int]:  # fmt: skip
    """The row, and the feasible one that came after the sample, or -1 for either."""
    found, size = np.empty(wanted + 1, np.int64), 0
    for at in range(first, first + len(ring) // 2):
        row, fits = np.uint64(ring[at]), True
        for k in range(len(needs)):
            column = np.uint64(needs[k, 0])
            fits &= needs[k, 1] <= allocatable[row, column] - used[row, column]
        found[size] = row
        size += fits
        if size > wanted:
            break
    if not size:
        return -1, -1
    rows = found[: min(size, wanted)]
    totals = allocated(allocatable, used, rows, scored, most)
    more = balance(allocatable, used, rows, asked) if balance_weight else totals
    for i in range(len(rows)):
        totals[i] = totals[i] * fit_weight + more[i] * balance_weight
    return random_best(rows, totals, draw), found[wanted] if size > wanted else -1
