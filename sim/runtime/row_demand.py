"""What the rows would ask for over time if none of them ever waited."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.engine.rows import UNKNOWN, PodRows
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import PODS
from sim.util.arrays import Ints


class Peak(NamedTuple):
    time: int
    amount: float  # in counted units


class Spans(NamedTuple):
    """Periods in which something is asked for."""

    start: Ints
    end: Ints
    amounts: dict[str, NDArray[np.float64]]


def requests_of(rows: PodRows) -> dict[str, NDArray[np.float64]]:
    """For each resource, what one pod of each row asks for."""
    own = [Shape(template, template.spec).requests for template in rows.templates]
    found = {
        resource: np.array([each.get(resource, 0) for each in own], np.float64)[rows.template]
        for resource in dict.fromkeys([*rows.resources, *(name for each in own for name in each)])
    }
    for column, resource in enumerate(rows.resources):
        given = rows.requests[:, column]
        found[resource] = np.where(given == UNKNOWN, found[resource], given)
    return found | {PODS: np.ones(len(rows))}


def spans_of(rows: PodRows) -> Spans:
    amounts = {name: rows.pods * each for name, each in requests_of(rows).items()}
    return Spans(rows.arrival, np.minimum(rows.deadline, rows.arrival + rows.run_time), amounts)


def peaks(parts: Sequence[Spans], until: int | None, since: int = 0) -> dict[str, Peak]:
    """The first moment of each resource's highest demand."""
    if not parts:
        return {}
    edges = np.concatenate([*(each.start for each in parts), *(each.end for each in parts)])
    times, at = np.unique(np.maximum(edges, since), return_inverse=True)
    within = times <= (NEVER if until is None else until)
    found = {}
    for resource in dict.fromkeys(name for each in parts for name in each.amounts):
        amounts = np.concatenate([p.amounts.get(resource, np.zeros(len(p.start))) for p in parts])
        demand = np.bincount(at, np.concatenate([amounts, -amounts])).cumsum()[within]
        if len(demand) and demand.max() > 0:
            found[resource] = Peak(int(times[demand.argmax()]), float(demand.max()))
    return found
