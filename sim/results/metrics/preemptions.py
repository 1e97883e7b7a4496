"""Counts preemptions, and the work that their victims lost."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import FINISHED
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

    The pods are the victims, and the others of their gangs, which start again with them.
    """
    victim, periods = facts.preemptions.victim, facts.activities
    victims, first_row = np.unique(victim, return_index=True)
    others = np.isin(periods.stopped_by, victims) & ~np.isin(periods.pod, victims)
    others &= periods.activity == Activity.LOST
    rows = first_row[np.searchsorted(victims, periods.stopped_by[others])]
    return (
        np.concatenate([np.arange(len(victim)), rows]),
        np.concatenate([victim, periods.pod[others]]),
        np.concatenate([_lost_by_victims(facts), (periods.end - periods.start)[others] / SECOND]),
    )


def _lost_by_victims(facts: Facts) -> Floats:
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
    rows, (row, pod, lost) = facts.preemptions, _losses(facts)
    group = np.zeros_like(facts.pods.shape) if of_pod is None else of_pod
    shapes, of_victim = facts.pods.shape[pod], group[rows.victim[row]]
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
