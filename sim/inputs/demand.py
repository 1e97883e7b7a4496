"""What the rows would ask for over time if none of them ever waited."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.inputs.rows import UNKNOWN, PodRows
from sim.objects.duration import NEVER
from sim.objects.quantity import PODS
from sim.objects.shape import Shape


class Peak(NamedTuple):
    time: int
    amount: float  # in counted units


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


def peaks(tables: Sequence[PodRows], until: int | None) -> dict[str, Peak]:
    """The first moment of each resource's highest demand."""
    tables = [rows for rows in tables if len(rows)]
    if not tables:
        return {}
    starts = np.concatenate([rows.arrival for rows in tables])
    ends = np.concatenate([np.minimum(r.deadline, r.arrival + r.run_time) for r in tables])
    times, at = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    within = times <= (NEVER if until is None else until)
    asked = [requests_of(rows) for rows in tables]
    found = {}
    for resource in dict.fromkeys(name for each in asked for name in each):
        pairs = zip(tables, asked, strict=True)
        amounts = np.concatenate([rows.pods * each.get(resource, 0.0) for rows, each in pairs])
        demand = np.bincount(at, np.concatenate([amounts, -amounts])).cumsum()[within]
        if len(demand) and demand.max() > 0:
            found[resource] = Peak(int(times[demand.argmax()]), float(demand.max()))
    return found
