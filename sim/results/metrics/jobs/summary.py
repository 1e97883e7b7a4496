"""The `jobs` of a summary, and the waits of jobs that a requirement is judged on."""

from __future__ import annotations

from typing import get_args

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts
from sim.results.metrics.jobs.groups import Grouping, job_groups
from sim.results.metrics.jobs.histories import JobHistories
from sim.results.metrics.latency import endless_pods, statistics
from sim.results.metrics.plain import records
from sim.results.units import Data, WaitsSoFar
from sim.util.arrays import Ints, Mask


def jobs_summary(facts: Facts) -> Data:
    """Summarize all jobs, and those of each group. The worst queue or namespace is first."""
    jobs = JobHistories(facts)
    summary = jobs_by(facts, jobs, np.zeros(jobs.count, np.int8), 1)[0]
    whole = dict(summary)
    summary["without_run_time"] = int((~jobs.timed).sum())
    for by in get_args(Grouping):
        names, group = job_groups(facts, by, jobs)
        present = np.flatnonzero(np.bincount(group, minlength=len(names))).tolist()[::-1]
        rows = jobs_by(facts, jobs, group, len(names)) if present[1:] else [whole] * len(names)
        pairs = [(names[i], rows[i]) for i in present]
        if by == "size":
            pairs.reverse()
        elif by != "priority":
            pairs.sort(key=lambda p: (-p[1]["never_started"], -(p[1]["wait"]["p99"] or 0), p[0]))
        summary[f"by_{by}"] = dict(pairs)
    return summary


def jobs_by(facts: Facts, jobs: JobHistories, group: Ints, count: int) -> list[Data]:
    """Summarize the jobs of each of `count` groups, given the group of each job."""
    started, real = jobs.started != NEVER, ~jobs.stand_in
    measured = _has_wait(facts, jobs)
    waits = statistics(jobs.wait[measured], group[measured], count)
    start, end = facts.about.window
    is_late = real & started & (jobs.started > end) & (start < end)
    rows = records(
        submitted=np.bincount(group[real], minlength=count),
        never_started=np.bincount(group[real & ~started], minlength=count),
        started_after_window=np.bincount(group[is_late], minlength=count),
    )
    for row, wait in zip(rows, waits, strict=True):
        row |= {"wait": wait, "hours": {name: {} for name in facts.names.resources}}
    for use, resource, job, hours in jobs.hours():
        for row, total in zip(rows, np.bincount(group[job], hours, count).tolist(), strict=True):
            row["hours"][resource][use] = float(total)
    return rows


def job_waits(facts: Facts, by: Grouping | None, name: str) -> WaitsSoFar:
    """Return the waits of all jobs, or of those in one group, whether or not they have started."""
    jobs = JobHistories(facts)
    chosen = np.ones(jobs.count, np.bool_)
    if by:
        names, group = job_groups(facts, by, jobs)
        chosen = group == names.index(name)
    stopped = _is_stopped(jobs)
    endless = np.full(jobs.count, facts.about.settled)
    endless[jobs.of_pod[endless_pods(facts) & (jobs.of_pod != NONE)]] = True
    is_open, included = (jobs.started == NEVER) | stopped, _has_wait(facts, jobs)
    waits = WaitsSoFar("job", "not running", jobs.wait, is_open, endless & stopped, included)
    return waits.of(chosen)


def _is_stopped(jobs: JobHistories) -> Mask:
    stopped: Mask = ~jobs.running & (jobs.ended == NEVER)
    return stopped


def _has_wait(facts: Facts, jobs: JobHistories) -> Mask:
    """Mark the jobs whose waits are measured.

    One that never started counts with its wait so far, or starving it would lower the figures.
    """
    marked: Mask = (jobs.submitted >= facts.about.window[0]) & ~jobs.stand_in
    if jobs.initial.any():
        # An initial job's wait is unknown, but one that is not running must not go unnoticed.
        marked &= ~(jobs.initial & (jobs.started != NEVER) & ~_is_stopped(jobs))
    return marked
