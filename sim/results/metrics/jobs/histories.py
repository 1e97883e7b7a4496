"""Works out what became of each job, from the periods in which its pods held their requests."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE
from sim.engine.ledger_jobs import Activity
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import unit_size
from sim.results.facts import ALONE, Facts
from sim.results.metrics.steps import SpanSums, changes
from sim.util.arrays import Floats, Ints, Mask, Numbers

USES = ("useful", "idle", "lost")


class Periods(NamedTuple):
    """Periods in which pods held their requests for a job. An open one has no end."""

    job: Numbers
    pod: Numbers
    start: Ints
    end: Ints


class JobHistories:
    """The jobs of a run as columns, in the order of their first pods.

    `of_pod` is each pod's job or NONE, and `first` is each job's first pod. A job runs while any
    of its pods works.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        code = facts.pods.job
        listed = np.flatnonzero(code >= 0)
        first_of_code = np.zeros(len(facts.jobs.failed), np.int64)
        first_of_code[code[listed[::-1]]] = listed[::-1]
        is_first = code == ALONE
        is_first[first_of_code[code[listed]]] = True
        self.first = np.flatnonzero(is_first)
        self.count = len(self.first)
        self.of_pod = np.cumsum(is_first, dtype=np.int32) - 1
        self.of_pod[listed] = self.of_pod[first_of_code[code[listed]]]
        self.of_pod[code == NONE] = NONE

    @cached_property
    def periods(self) -> dict[str, Periods]:
        """These are all the periods that the jobs' pods spent on nodes, for each of USES."""
        pods, rows, of_pod = self._facts.pods, self._facts.activities, self.of_pod
        working, lost = rows.activity == Activity.WORKING, rows.activity == Activity.LOST
        whole = pods.placed & (of_pod != NONE)
        whole[rows.pod] = False

        def periods(chosen: Mask, plain: Ints = rows.pod[:0]) -> Periods:
            chosen = chosen & (of_pod[rows.pod] != NONE)
            pod: Numbers = np.concatenate([plain, rows.pod[chosen]], dtype=np.int32)
            return Periods(
                of_pod[pod],
                pod,
                np.concatenate([pods.bound[plain], rows.start[chosen]]),
                np.concatenate([pods.ended[plain], rows.end[chosen]]),
            )

        parts = (periods(working, np.flatnonzero(whole)), periods(~working & ~lost), periods(lost))
        return dict(zip(USES, parts, strict=True))

    @property
    def original_pods(self) -> Ints:
        """The pods that each job first asked for, without any that took another's place."""
        pods, members = self._facts.pods, np.flatnonzero(self.of_pod != NONE)
        job = self.of_pod[members]
        # A pod that comes after one of the job's was bound or gone may be a replacement.
        cut_off = np.full(self.count, NEVER)
        np.minimum.at(cut_off, job, np.minimum(pods.bound[members], pods.ended[members] - 1))
        latest = np.maximum(cut_off, pods.submitted[self.first])
        original: Ints = members[pods.submitted[members] <= latest[job]]
        return original

    @property
    def submitted(self) -> Ints:
        pods, jobs = self._facts.pods, self._facts.jobs
        declared = np.append(jobs.submitted, [NEVER, NEVER])  # These two serve ALONE and NONE.
        times: Ints = np.minimum(pods.submitted[self.first], declared[pods.job[self.first]])
        return times

    @property
    def initial(self) -> Mask:
        return self._facts.pods.initial[self.first]

    @property
    def timed(self) -> Mask:
        """Whether each job has a run time. One without is only taken to run for ever."""
        timed = np.append(self._facts.jobs.timed, [True, True]).astype(np.bool_)
        marked: Mask = timed[self._facts.pods.job[self.first]]
        return marked

    @property
    def stand_in(self) -> Mask:
        """Whether each job only stands in for the runs of a CronJob that has no run time."""
        return self._facts.is_stand_in(self.first)

    @property
    def started(self) -> Ints:
        """When each job first ran, or NEVER."""
        times = np.full(self.count, NEVER)
        for rows in self._work:
            np.minimum.at(times, rows.job, rows.start)
        return times

    @property
    def pod_ends(self) -> Ints:
        """When each pod left its job. One on a failed node holds its room for longer."""
        rows, ends = self._facts.activities, self._facts.pods.ended.copy()
        leaving = rows.activity == Activity.LEAVING
        np.minimum.at(ends, rows.pod[leaving], rows.start[leaving])
        return ends

    @property
    def ended(self) -> Ints:
        """When each job's last pod left it, or NEVER."""
        times = np.zeros(self.count + 1, np.int64)  # The last place takes the pods of no job.
        np.maximum.at(times, self.of_pod, self.pod_ends)
        return times[:-1]

    @property
    def running(self) -> Mask:
        """Whether each job is running at the end."""
        marked = np.zeros(self.count, np.bool_)
        for rows in self._work:
            marked[rows.job[rows.end == NEVER]] = True
        return marked

    @property
    def wait(self) -> Floats:
        """The seconds for which each job was there and not running, so far."""
        times = np.minimum(self.ended, self._facts.about.end)
        times -= self.submitted
        times -= self.time_in(*self._work)
        seconds: Floats = np.maximum(times, 0, out=times) / SECOND
        return seconds

    @property
    def restarts(self) -> Ints:
        """How many times each job lost work, and went on."""
        lost = self.periods["lost"]
        goes_on_until = np.where(self.ended == NEVER, NEVER, 0)
        for rows in self._work:
            np.maximum.at(goes_on_until, rows.job, rows.end)
        order = np.lexsort((lost.end, lost.job))
        job, time = lost.job[order], lost.end[order]
        counted = changes(job, time) & (time < goes_on_until[job])
        return np.bincount(job[counted], minlength=self.count)

    def time_in(self, *parts: Periods) -> Ints:
        """Return for how long each job had at least one of these periods open."""
        until, times = self._facts.about.end, np.zeros(self.count, np.int64)
        several = sum(np.bincount(rows.job, minlength=self.count) for rows in parts) > 1
        several = np.asarray(several)
        overlapping = []
        for rows in parts:
            times[rows.job] = np.minimum(rows.end, until) - rows.start
            shared = several[rows.job]
            overlapping.append([column[shared] for column in (rows.job, rows.start, rows.end)])
        if several.any():
            job, start, end = map(np.concatenate, zip(*overlapping, strict=True))
            jobs, series = np.unique(job, return_inverse=True)
            spans = SpanSums(series, start, end, len(jobs))
            lengths = np.maximum(np.minimum(spans.until, until) - spans.time, 0)
            times[jobs] = spans.total(lengths * (spans.counts() > 0))
        return times

    def hours(self) -> Iterator[tuple[str, str, Ints, Floats]]:
        """Yield each use and resource, with the job and the resource-hours of each period.

        A job without a run time has no hours, since nothing says how much of them is work.
        """
        facts, timed = self._facts, self.timed
        for use, rows in self.periods.items():
            hours = (np.minimum(rows.end, facts.about.end) - rows.start) / (3600 * SECOND)
            hours *= timed[rows.job]
            for name in facts.names.resources:
                amounts = (facts.requested(name) / unit_size(name))[facts.pods.shape[rows.pod]]
                amounts *= hours
                yield use, name, rows.job, amounts

    @property
    def _work(self) -> tuple[Periods, Periods]:
        return self.periods["useful"], self.periods["lost"]
