"""Kueue's part of a summary: what its workloads waited and lost, and what its queues used."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from sim.objects.values.duration import NEVER, SECOND
from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps
from sim.results.metrics.latency import statistics
from sim.results.metrics.plain import records
from sim.results.metrics.steps import ratio
from sim.results.units import Data, WaitsSoFar
from sim.tiers.kueue.results.records import FAIR_SHARE, LENT, QUOTA, JobRecords
from sim.util.arrays import Ints

WAIT_NAMES = ("time_to_admission", "time_to_running", "time_to_start")


def column(facts: Facts, name: str) -> Ints:
    """Return one field of all the job records as an array."""
    return np.fromiter(map(attrgetter(name), facts.table(JobRecords).rows), np.int64)


def quota(facts: Facts) -> Data:
    """Return the `quota` part of a summary."""
    gauges, window = GaugeSteps(facts), facts.about.window
    uses = records(
        nominal=gauges.mean(gauges.capacity, window),
        used=gauges.mean(gauges.used, window),
        peak=gauges.peak(gauges.used, window[0]),
        borrowed=gauges.mean(np.maximum(gauges.used - gauges.capacity, 0), window),
        share=gauges.share(gauges.used, window),
    )
    lent = {(key, resource): uses[i]["used"] for i, key, resource in gauges.of(LENT)}
    flavors: dict[str, Data] = {}
    for i, key, resource in gauges.of(QUOTA):
        queue, _, flavor = key.rpartition("/")
        row = uses[i] | {"lent": lent.get((key, resource), 0.0)}
        flavors.setdefault(queue, {}).setdefault(flavor, {})[resource] = row

    # A queue that has nothing waiting is content with its share, however small.
    shares, waits = ratio(gauges.used, gauges.capacity), (gauges.wanted > 0).astype(float)
    share_while_waiting = ratio(
        gauges.mean(np.nan_to_num(shares) * waits, window), gauges.mean(waits, window)
    )
    fair, cohorts = dict[str, float | None](), dict[str, list[float]]()
    for i, queue, cohort in gauges.of(FAIR_SHARE):
        fair[queue] = None if np.isnan(share_while_waiting[i]) else float(share_while_waiting[i])
        in_cohort = cohorts.setdefault(cohort, [])
        if fair[queue] is not None:
            in_cohort.append(float(share_while_waiting[i]))

    names = sorted({*flavors, *(row.cluster_queue for row in facts.table(JobRecords).rows)} - {""})
    codes = {name: code for code, name in enumerate([*names, ""])}
    of_job = np.fromiter(
        (codes[row.cluster_queue] for row in facts.table(JobRecords).rows), np.int64
    )
    by_queue = _workloads(facts, of_job, len(codes))
    return _workloads(facts, np.zeros_like(of_job), 1)[0] | {
        "fairness": {cohort: _evenness(of_queues) for cohort, of_queues in sorted(cohorts.items())},
        "queues": {
            name: row | {"fair_share": fair.get(name), "flavors": flavors.get(name, {})}
            for name, row in zip(names, by_queue, strict=False)
        },
    }


def _evenness(shares: list[float]) -> float | None:
    """Return Jain's fairness index of the shares, or None if there are fewer than two."""
    if len(shares) < 2:
        return None
    squares = sum(share * share for share in shares)
    return sum(shares) ** 2 / (len(shares) * squares) if squares else 1.0


def _workloads(facts: Facts, group: Ints, count: int) -> list[Data]:
    """Return the admission figures of `count` groups, given the group of each job."""
    admitted = column(facts, "admitted")

    def total(values: Ints) -> Ints:
        return np.bincount(group, values, count).astype(np.int64)

    rows = records(
        workloads=np.bincount(group, minlength=count),
        never_admitted=total(admitted == NEVER),
        finished=total(column(facts, "finished")),
        evictions=total(column(facts, "evictions")),
        timeouts=total(column(facts, "timeouts")),
        work_lost_seconds=np.bincount(group, column(facts, "work_lost"), count) / SECOND,
    )
    for name in WAIT_NAMES:
        waits = workload_waits(facts, name)
        ended = waits.included & ~waits.open
        for row, of_group in zip(
            rows, statistics(waits.seconds[ended], group[ended], count), strict=True
        ):
            row[name] = of_group
    return rows


def workload_waits(facts: Facts, name: str) -> WaitsSoFar:
    """Return one of WAIT_NAMES for each job: until it was over, the job was deleted, or so far."""
    submitted, admitted, running, ended = (
        column(facts, each) for each in ("submitted", "admitted", "running", "ended")
    )
    start, end, words = submitted, running, "never running"
    if name == "time_to_admission":
        end, words = admitted, "never admitted"
    elif name == "time_to_running":
        start = np.where(running == NEVER, admitted, running - column(facts, "starting"))
    about, unfinished = facts.about, (end == NEVER) & (start != NEVER)
    seconds = np.maximum(np.minimum(np.minimum(end, ended), about.end) - start, 0) / SECOND
    known = (start != NEVER) & (unfinished | (column(facts, "initial") == 0))
    endless = unfinished & (ended == NEVER) & about.settled
    included = known & (submitted >= about.window[0])
    return WaitsSoFar("job", words, seconds, unfinished, endless, included)
