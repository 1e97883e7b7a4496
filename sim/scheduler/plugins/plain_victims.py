"""Preemption's search in one kernel, for a pod that only lacks resources and meets no budget.

It gives what `victims.DryRun` gives, which serves every other case.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.ranking import Ranking
from sim.engine.jit import kernel
from sim.objects.node_columns import Ints, Mask
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.interface import Nomination
from sim.scheduler.plugins.node_resources_fit import NodeResourcesFit


def applies(diagnosis: Diagnosis) -> bool:
    filters = diagnosis.cycle.filters
    only_resources = len(filters) == 1 and type(filters[0].member.plugin) is NodeResourcesFit
    return only_resources and not diagnosis.cluster.backed_by_devices


def nominate(diagnosis: Diagnosis, rows: Ints, start: int, wanted: int) -> Nomination | None:
    cycle, cluster = diagnosis.cycle, diagnosis.cluster
    ranking = cluster.part(Ranking)
    found, least, victims = _search(
        rows, start, wanted, cycle.pod.priority, cycle.states[cycle.filters[0].member.index].needs,
        cluster.allocatable, cycle.ahead.requested if cycle.ahead else cluster.requested,
        ranking.count, ranking.priority, ranking.started, ranking.requests,
    )  # fmt: skip
    if not len(found):
        return None
    row = diagnosis.ties.best(found, least)
    places = victims[found.tolist().index(row)].nonzero()[0].tolist()
    return Nomination(cluster.names[row], ranking.pods_at([row] * len(places), places))


@kernel
def _search(
    rows: Ints, start: int, wanted: int, own_priority: int, needs: Ints,
    allocatable: Ints, used: Ints,
    count: Ints, priority: Ints, started: Ints, requests: Ints,
) -> tuple[Ints, Ints, Mask]:  # fmt: skip
    """The candidates, a 1 for those that cost least, and each one's victims by their place."""
    most = min(wanted, len(rows))
    found, costs = np.empty(most, np.int64), np.zeros((most, 4), np.int64)
    victims = np.zeros((most, priority.shape[1]), np.bool_)
    spare, size = np.empty(len(needs), np.int64), 0
    for step in range(len(rows)):
        row = rows[start + step - len(rows)]  # a negative index wraps
        lower = count[row]
        while lower and priority[row, lower - 1] < own_priority:
            lower -= 1
        fits = lower < count[row]
        for k in range(len(needs) if fits else 0):
            spare[k] = allocatable[row, needs[k, 0]] - used[row, needs[k, 0]] - needs[k, 1]
            for place in range(lower, count[row]):
                spare[k] += requests[row, place, needs[k, 0]]
            fits &= spare[k] >= 0
        for place in range(lower, count[row] if fits else 0):
            stays = True
            for k in range(len(needs)):
                stays &= requests[row, place, needs[k, 0]] <= spare[k]
            for k in range(len(needs) if stays else 0):
                spare[k] -= requests[row, place, needs[k, 0]]
            if not stays:
                victims[size, place] = True
                if not costs[size, 2]:
                    costs[size, 0], costs[size, 3] = priority[row, place], -started[row, place]
                costs[size, 1] += priority[row, place] + 2**31
                costs[size, 2] += 1
        if costs[size, 2]:
            found[size] = row
            size += 1
            if size == most:
                break
    least = np.ones(size, np.int64)
    for part in range(4):
        lowest = 2**63 - 1
        for i in range(size):
            lowest = min(lowest, costs[i, part]) if least[i] else lowest
        for i in range(size):
            least[i] &= costs[i, part] == lowest
    return found[:size], least, victims
