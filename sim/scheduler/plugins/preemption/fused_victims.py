"""One kernel finds the victims for a pod that only lacks resources, where no budget exists.

It gives what `victims.VictimSearch` gives, which serves every other case.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.pods_by_priority import PodsByPriority
from sim.cluster.what_if import WhatIf
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.framework.interface import Nomination
from sim.scheduler.framework.shape_plugins import Refused
from sim.scheduler.plugins.resources.node_resources_fit import NodeResourcesFit
from sim.util.arrays import Ints, Mask
from sim.util.jit import inlined_kernel, lean_kernel

# Each candidate has a column with its node's row, a 1 if it costs least, and four costs.
_ROW, _LEAST, _COSTS = range(3)


def applies(diagnosis: Diagnosis) -> bool:
    """Return whether NodeResourcesFit is the only filter that evictions could change."""
    filters = diagnosis.cycle.filters
    only_resources = len(filters) == 1 and type(filters[0].handle.plugin) is NodeResourcesFit
    return only_resources and not diagnosis.cluster.needs_devices(diagnosis.cycle.pod.shape)


def nominate(diagnosis: Diagnosis, rows: Ints, start: int, wanted: int) -> Nomination | None:
    """Search the rows from index `start` for `wanted` candidates, and nominate the best."""
    cycle, cluster = diagnosis.cycle, diagnosis.cluster
    by_priority = cluster.part(PodsByPriority)
    most, needs = min(wanted, len(rows)), cycle.states[cycle.filters[0].handle.index].needs
    candidates = np.zeros((_COSTS + 4, most), np.int64)
    victims = np.zeros((most, by_priority.priority.shape[1]), np.bool_)
    size = _search(
        candidates, victims, np.empty(len(needs), np.int64), rows, start, cycle.pod.priority, needs,
        cluster.allocatable, _used(diagnosis),
        by_priority.count, by_priority.priority, by_priority.started, by_priority.requests,
    )  # fmt: skip
    if not size:
        return None
    row = diagnosis.ties.best(candidates[_ROW, :size], candidates[_LEAST, :size])
    places = victims[candidates[_ROW].tolist().index(row)].nonzero()[0].tolist()
    return Nomination(cluster.names[row], by_priority.pods_at([row] * len(places), places))


def add_refusals(diagnosis: Diagnosis, rows: Ints, refused: list[Refused]) -> None:
    """After `nominate` has failed, add to `refused` what the rows lack without their lower pods."""
    cycle, used = diagnosis.cycle, _used(diagnosis).copy()
    by_priority = diagnosis.cluster.part(PodsByPriority)
    _subtract_lower(
        used, rows, cycle.pod.priority,
        by_priority.count, by_priority.priority, by_priority.requests,
    )  # fmt: skip
    cycle.filter(rows, WhatIf.of_amounts(used), refused)


def _used(diagnosis: Diagnosis) -> Ints:
    nominated = diagnosis.cycle.nominated_pods
    return nominated.requested if nominated else diagnosis.cluster.requested


@inlined_kernel
def _first_lower(count: Ints, priority: Ints, row: int, own_priority: int) -> int:
    """Return the place from which a node's pods have a lower priority."""
    place = int(count[row])
    while place and priority[row, np.uint64(place - 1)] < own_priority:
        place -= 1
    return place


@lean_kernel
def _subtract_lower(
    used: Ints, rows: Ints, own_priority: int, count: Ints, priority: Ints, requests: Ints
) -> None:
    for row in rows:
        for place in range(_first_lower(count, priority, row, own_priority), count[row]):
            for column in range(used.shape[1]):
                used[row, column] -= requests[row, place, column]


@lean_kernel
def _search(
    candidates: Ints, victims: Mask, spare: Ints, rows: Ints, start: int,
    own_priority: int, needs: Ints,
    allocatable: Ints, used: Ints, count: Ints, priority: Ints, started: Ints, requests: Ints,
) -> int:  # fmt: skip
    """Write the candidates, and each one's victims by their place. Return how many there are."""
    costs, size, resources = candidates[_COSTS:], 0, np.uint64(len(needs))
    for step in range(len(rows)):
        row = np.uint64(rows[start + step - len(rows)])  # A negative index wraps.
        first = np.uint64(_first_lower(count, priority, int(row), own_priority))
        end = np.uint64(count[row])
        if first == end:
            continue
        fits = True
        for k in range(resources):
            column = np.uint64(needs[k, 0])
            room = allocatable[row, column] - used[row, column] - needs[k, 1]
            for place in range(first, end):
                room += requests[row, place, column]
            spare[k] = room
            fits &= room >= 0
        if not fits:
            continue
        for place in range(first, end):
            stays = True
            for k in range(resources):
                stays &= requests[row, place, np.uint64(needs[k, 0])] <= spare[k]
            if stays:
                for k in range(resources):
                    spare[k] -= requests[row, place, np.uint64(needs[k, 0])]
            else:
                victims[size, place] = True
                if not costs[2, size]:
                    costs[0, size], costs[3, size] = priority[row, place], -started[row, place]
                costs[1, size] += priority[row, place] + 2**31
                costs[2, size] += 1
        if costs[2, size]:
            candidates[_ROW, size], candidates[_LEAST, size] = row, 1
            size += 1
            if size == len(victims):
                break
    least = candidates[_LEAST]
    for part in range(4):
        lowest = 2**63 - 1
        for i in range(size):
            lowest = min(lowest, costs[part, i]) if least[i] else lowest
        for i in range(size):
            least[i] &= costs[part, i] == lowest
    return size
