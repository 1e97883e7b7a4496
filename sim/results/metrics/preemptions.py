"""Counts preemptions, and the work that their victims lost."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import FINISHED
from sim.objects.values.duration import SECOND
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics.plain import records
from sim.results.units import Data
from sim.util.arrays import Floats, Ints


def work_lost(facts: Facts) -> Floats:
    """Return the seconds of work that each row of `facts.preemptions` cost its victim.

    A pod that is chosen twice loses its work once, and one that still finished loses none.
    """
    rows, pods, outcomes = facts.preemptions, facts.pods, facts.names.outcomes
    ran = np.minimum(pods.ended[rows.victim], facts.about.end) - rows.started
    counted = np.zeros(len(ran), np.bool_)
    counted[np.unique(rows.victim, return_index=True)[1]] = True
    if FINISHED in outcomes:
        counted &= pods.outcome[rows.victim] != outcomes.index(FINISHED)
    seconds: Floats = np.maximum(ran, 0) * counted / SECOND
    return seconds


def preemptions(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> list[Data]:
    """Return each group's victims, preemptors and lost work, which counts for the victim's."""
    rows, lost = facts.preemptions, work_lost(facts)
    group = np.zeros_like(facts.pods.shape) if of_pod is None else of_pod
    shapes, of_victim = facts.pods.shape[rows.victim], group[rows.victim]
    hours = {
        name: np.bincount(of_victim, facts.requested(name)[shapes] * lost, count) / unit_size(name)
        for name in facts.names.resources
    }
    totals = records(
        victims=np.bincount(group[np.unique(rows.victim)], minlength=count),
        preemptors=np.bincount(group[np.unique(rows.preemptor)], minlength=count),
        work_lost_seconds=np.bincount(of_victim, lost, count).astype(float),
    )
    return [
        row | {"work_lost_hours": {name: float(hours[name][i]) / 3600 for name in hours}}
        for i, row in enumerate(totals)
    ]
