"""Counts preemptions, and the work that their victims lost."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import FINISHED, NONE
from sim.engine.ledger_jobs import Activity
from sim.objects.values.duration import SECOND
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics.plain import records
from sim.results.units import Data
from sim.util.arrays import Floats, Ints


def work_lost(facts: Facts) -> Floats:
    """Return the seconds of pods' work that each row of `facts.preemptions` threw away."""
    row, _, seconds = _losses(facts)
    return np.bincount(row, seconds, len(facts.preemptions.victim)).astype(float)


def _losses(facts: Facts) -> tuple[Ints, Ints, Floats]:
    """Return a row of `facts.preemptions`, a pod and the seconds that it lost, as columns.

    The pods are the victims, and the others of their gangs, which start again with them. A pod
    that is chosen twice loses its work once, and one that still finished loses none.
    """
    rows, pods, periods = facts.preemptions, facts.pods, facts.activities
    victims, first_row = np.unique(rows.victim, return_index=True)
    if not len(victims):
        return victims, victims, np.zeros(0)

    def row_of(pod: Ints) -> Ints:
        at = np.minimum(np.searchsorted(victims, pod), len(victims) - 1)
        return np.where(victims[at] == pod, first_row[at], NONE)

    # A victim's earlier losses are not due to this preemption.
    row = row_of(periods.pod)
    own = (row != NONE) & (periods.end >= rows.time[row])
    # An initial victim also loses what it did before time 0.
    from_binding = own & (periods.start == pods.bound[periods.pod])
    start = np.where(from_binding, np.minimum(periods.start, rows.started[row]), periods.start)
    row = np.where(own, row, row_of(periods.stopped_by))
    lost = (periods.activity == Activity.LOST) & (row != NONE)

    # A victim without periods worked from its start to its end.
    plain = ~np.isin(victims, periods.pod)
    if FINISHED in facts.names.outcomes:
        plain &= pods.outcome[victims] != facts.names.outcomes.index(FINISHED)
    start = np.concatenate([rows.started[first_row[plain]], start[lost]])
    end = np.concatenate([pods.ended[victims[plain]], periods.end[lost]])
    pod = np.concatenate([victims[plain], periods.pod[lost]])
    is_work = ~facts.is_stand_in(pod)  # A stand-in is only taken to work all the time.
    return (
        np.concatenate([first_row[plain], row[lost]]),
        pod,
        is_work * np.maximum(np.minimum(end, facts.about.end) - start, 0) / SECOND,
    )


def preemptions(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> list[Data]:
    """Return each group's victims, preemptors and lost work, which counts for the victim's."""
    rows, (row, pod, lost) = facts.preemptions, _losses(facts)
    group = np.zeros_like(facts.pods.shape) if of_pod is None else of_pod
    shapes, of_victim = facts.pods.shape[pod], group[rows.victim[row]]
    hours = {
        name: np.bincount(of_victim, facts.requested(name)[shapes] * lost, count) / unit_size(name)
        for name in facts.names.resources
    }
    later = rows.victim[rows.time >= facts.about.window[0]]
    totals = records(
        victims=np.bincount(group[np.unique(rows.victim)], minlength=count),
        victims_after_warm_up=np.bincount(group[np.unique(later)], minlength=count),
        preemptors=np.bincount(group[np.unique(rows.preemptor)], minlength=count),
        work_lost_seconds=np.bincount(of_victim, lost, count).astype(float),
    )
    return [
        row | {"work_lost_hours": {name: float(hours[name][i]) / 3600 for name in hours}}
        for i, row in enumerate(totals)
    ]
