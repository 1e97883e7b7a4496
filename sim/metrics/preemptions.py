"""The work that preemption threw away."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import FINISHED
from sim.metrics.facts import Facts, unit_size
from sim.metrics.plain import Data
from sim.metrics.steps import Floats
from sim.objects.duration import SECOND


def work_lost(facts: Facts) -> Floats:
    """Seconds, for each preemption. A pod that is chosen twice loses its work once."""
    rows, pods, outcomes = facts.preemptions, facts.pods, facts.names.outcomes
    ran = np.minimum(pods.ended[rows.victim], facts.about.end) - rows.started
    counted = np.zeros(len(ran), np.bool_)
    counted[np.unique(rows.victim, return_index=True)[1]] = True
    if FINISHED in outcomes:
        counted &= pods.outcome[rows.victim] != outcomes.index(FINISHED)
    return np.maximum(ran, 0) * counted / SECOND


def preemptions(facts: Facts) -> Data:
    rows, lost = facts.preemptions, work_lost(facts)
    shapes = facts.pods.shape[rows.victim]
    return {
        "victims": len(np.unique(rows.victim)),
        "preemptors": len(np.unique(rows.preemptor)),
        "work_lost_seconds": float(lost.sum()),
        "work_lost_hours": {
            name: float((facts.asked(name)[shapes] * lost).sum()) / unit_size(name) / 3600
            for name in facts.names.resources
        },
    }
