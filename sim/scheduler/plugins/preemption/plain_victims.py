"""Preemption's search in one kernel, for a pod that only lacks resources and meets no budget.

It gives what `victims.DryRun` gives, which serves every other case.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.pods_by_priority import PodsByPriority
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.framework.interface import Nomination
from sim.scheduler.plugins.resources.node_resources_fit import NodeResourcesFit
from sim.util.arrays import Ints, Mask
from sim.util.jit import lean_kernel

# Of each candidate: its row, a 1 if it costs least, and four costs.
_ROW, _LEAST, _COSTS = range(3)


def applies(diagnosis: Diagnosis) -> bool:
    filters = diagnosis.cycle.filters
    only_resources = len(filters) == 1 and type(filters[0].member.plugin) is NodeResourcesFit
    return only_resources and not diagnosis.cluster.backed_by_devices


def nominate(diagnosis: Diagnosis, rows: Ints, start: int, wanted: int) -> Nomination | None:
    cycle, cluster = diagnosis.cycle, diagnosis.cluster
    ranking = cluster.part(PodsByPriority)
    most, needs = min(wanted, len(rows)), cycle.states[cycle.filters[0].member.index].needs
    found = np.zeros((_COSTS + 4, most), np.int64)
    victims = np.zeros((most, ranking.priority.shape[1]), np.bool_)
    size = _search(
        found, victims, np.empty(len(needs), np.int64), rows, start, cycle.pod.priority, needs,
        cluster.allocatable, cycle.ahead.requested if cycle.ahead else cluster.requested,
        ranking.count, ranking.priority, ranking.started, ranking.requests,
    )  # fmt: skip
    if not size:
        return None
    row = diagnosis.ties.best(found[_ROW, :size], found[_LEAST, :size])
    places = victims[found[_ROW].tolist().index(row)].nonzero()[0].tolist()
    return Nomination(cluster.names[row], ranking.pods_at([row] * len(places), places))


@lean_kernel
def _search(
    found: Ints, victims: Mask, spare: Ints, rows: Ints, start: int, own_priority: int, needs: Ints,
    allocatable: Ints, used: Ints, count: Ints, priority: Ints, started: Ints, requests: Ints,
) -> int:  # fmt: skip
    """Write the candidates, and each one's victims by their place. Return how many there are."""
    costs, size, kinds = found[_COSTS:], 0, np.uint64(len(needs))
    for step in range(len(rows)):
        row = np.uint64(rows[start + step - len(rows)])  # a negative index wraps
        lower = count[row]
        while lower and priority[row, np.uint64(lower - 1)] < own_priority:
            lower -= 1
        first, end = np.uint64(lower), np.uint64(count[row])
        fits = first < end
        for k in range(kinds if fits else np.uint64(0)):
            column = np.uint64(needs[k, 0])
            room = allocatable[row, column] - used[row, column] - needs[k, 1]
            for place in range(first, end):
                room += requests[row, place, column]
            spare[k] = room
            fits &= room >= 0
        for place in range(first, end if fits else first):
            stays = True
            for k in range(kinds):
                stays &= requests[row, place, np.uint64(needs[k, 0])] <= spare[k]
            if stays:
                for k in range(kinds):
                    spare[k] -= requests[row, place, np.uint64(needs[k, 0])]
            else:
                victims[size, place] = True
                if not costs[2, size]:
                    costs[0, size], costs[3, size] = priority[row, place], -started[row, place]
                costs[1, size] += priority[row, place] + 2**31
                costs[2, size] += 1
        if costs[2, size]:
            found[_ROW, size], found[_LEAST, size] = row, 1
            size += 1
            if size == len(victims):
                break
    least = found[_LEAST]
    for part in range(4):
        lowest = 2**63 - 1
        for i in range(size):
            lowest = min(lowest, costs[part, i]) if least[i] else lowest
        for i in range(size):
            least[i] &= costs[part, i] == lowest
    return size
