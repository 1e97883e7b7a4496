"""Finds the waits behind a statistic of a summary, together with those that have not ended."""

from __future__ import annotations

from typing import get_args

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import SECOND
from sim.results.facts import Facts
from sim.results.metrics import latency, paths
from sim.results.metrics.gauges import delay_waits
from sim.results.metrics.jobs.groups import Grouping, pod_groups
from sim.results.metrics.jobs.summary import job_waits
from sim.results.section import SECTIONS
from sim.results.units import WAITS, WaitsSoFar

GROUPINGS: dict[str, Grouping] = {f"by_{by}": by for by in get_args(Grouping)}


def is_wait(path: str) -> bool:
    """Tell whether a metric is a statistic of simulated waits, such as `jobs.wait.p95`."""
    keys = paths.split(path)
    return keys[-1] in WAITS and paths.unit_of(path) == "seconds" and keys[1:-1] != ("recorded",)


def waits_behind(facts: Facts, path: str) -> WaitsSoFar | None:
    """Return the waits of which a run's metric is a statistic, or None if it is something else."""
    if not is_wait(path):
        return None
    keys = paths.split(path)[:-1]
    by = GROUPINGS.get(keys[1]) if keys[1:] else None
    if keys[0] == "jobs":
        return job_waits(facts, by, keys[2] if by else "")
    if keys[0] == "recorded_waits":
        return latency.pod_waits(facts).of(facts.pods.recorded_wait != NONE)
    if keys[0] == "latency":
        waits = latency.pod_waits(facts)
        if by:
            names, of_pod = pod_groups(facts, by)
            return waits.of(of_pod == names.index(keys[2]))
        return _part(facts, waits, keys[1] == "by_tier", keys[2]) if keys[1:] else waits
    for section in SECTIONS:
        if keys in section.delays:
            return delay_waits(facts, section.delays[keys])
        if keys[0] in section.metrics:
            return section.waits(facts, keys)
    return None


def _part(facts: Facts, waits: WaitsSoFar, by_tier: bool, name: str) -> WaitsSoFar:
    """Keep the part of each pod's wait that is due to one cause or one tier."""
    periods, unplaced = latency.wait_periods(facts), facts.unplaced
    due = np.array([(tier if by_tier else text) == name for tier, text in facts.names.causes])
    lengths = (periods.end - periods.start) * due[periods.cause] / SECOND
    held_up = np.zeros_like(waits.open)
    held_up[unplaced.pod] = due[unplaced.cause]
    seconds = np.bincount(periods.pod, lengths, len(held_up)).astype(float)
    return waits._replace(seconds=seconds, open=held_up, endless=waits.endless & held_up)
