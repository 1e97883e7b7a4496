"""The CronJobs of a run's input: how often they run, and in which periods a plan must play them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sim.engine.api.kinds import kind_of
from sim.engine.limits import MAX_CRON_RUNS, MAX_PODS, check_count
from sim.engine.timeline import Apply, Timeline
from sim.objects.decoding import Document
from sim.objects.kinds.workloads import CronJob
from sim.objects.meta import RECORDED, RUN_TIME
from sim.objects.pods.templates import run_time_of
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import DAY, NEVER

Period = tuple[int, int]  # Both ends belong to it.
_MOST_OVERLAP = 7 * DAY  # Runs that last longer are followed only for this long.


class _Entry(NamedTuple):
    """One version of a CronJob."""

    document: Document
    since: int
    schedule: Schedule
    pods: int  # One run has this many.
    duration: int  # A run takes this long if it has room. It is 0 if nothing tells.


class CronJobs:
    """The CronJobs that make Jobs in a run. Times are those of the simulation."""

    def __init__(self, timeline: Timeline, origin: int) -> None:
        self._origin = origin
        applied = [(0, timeline.documents)] + [
            (0 if event.time == "peak" else event.time, list(event.action.documents))
            for event in timeline.events
            if isinstance(event.action, Apply)
        ]
        self._entries = [
            entry
            for time, documents in applied
            for each in documents
            if each.kind == "CronJob" and kind_of(each) is CronJob and (entry := _entry(each, time))
        ]

    def check_count(self, periods: list[Period]) -> None:
        """Raise InputError if there would be too many runs in these periods."""
        runs = {
            id(each): sum(
                each.schedule.runs_in(self._origin + max(start, each.since), self._origin + end)
                for start, end in periods
                if each.since < end
            )
            for each in self._entries
        }
        if busiest := max(self._entries, key=lambda each: runs[id(each)], default=None):
            what, where = "CronJobs by the end of the run (`until`)", busiest.document
            check_count(sum(runs.values()), MAX_CRON_RUNS, f"runs of {what}", where)
            pods = sum(runs[id(each)] * each.pods for each in self._entries)
            check_count(pods, MAX_PODS, f"pods of {what}", where)

    def not_due_before(self, end: int) -> Iterator[tuple[Document, int]]:
        """List the CronJobs whose first run comes at `end` or later, with the time of that run."""
        for each in self._entries:
            if end <= (first := self._run_after(each, each.since)) < NEVER:
                yield each.document, first

    def cycle(self, last_input: int) -> list[Period]:
        """Choose periods that hold the other input, and each way in which the runs coincide.

        Schedules that repeat daily are played for one cycle. For the others, a day is played only
        if it and the days whose runs reach into it have a mix of CronJobs that was not seen yet.
        """
        entries = [each for each in self._entries if self._run_after(each, each.since) < NEVER]
        overlap = min(_MOST_OVERLAP, max((each.duration for each in entries), default=0))
        daily = [e.since + e.schedule.cycle + overlap for e in entries if e.schedule.cycle <= DAY]
        periods = [(0, max([last_input, *daily]))]
        rare = [each for each in entries if each.schedule.cycle > DAY]
        earlier, seen = -(-overlap // DAY), set[tuple[frozenset[int], ...]]()
        mixes = self._mixes_by_day(rare, earlier)
        for day in range(len(mixes)):
            first = max(0, day - earlier)
            if any(mix := tuple(mixes[first : day + 1])) and mix not in seen:
                seen.add(mix)
                periods.append((first * DAY, (day + 1) * DAY))
        return _merged(periods)

    def _mixes_by_day(self, entries: list[_Entry], more_days: int) -> list[frozenset[int]]:
        """Say for each day of the longest cycle which of these CronJobs run on it."""
        ends = [max(e.since + e.schedule.cycle, self._run_after(e, e.since)) for e in entries]
        days: list[set[int]] = [set() for _ in range(max(ends, default=0) // DAY + 1 + more_days)]
        for number, each in enumerate(entries):
            time = self._run_after(each, each.since)
            while (day := time // DAY) < len(days):
                days[day].add(number)
                time = self._run_after(each, time, (day + 1) * DAY)
        return list(map(frozenset, days))

    def _run_after(self, entry: _Entry, time: int, not_before: int = 0) -> int:
        due = entry.schedule.after(self._origin + time, self._origin + not_before)
        return NEVER if due == NEVER else due - self._origin


def _entry(document: Document, since: int) -> _Entry | None:
    typed = CronJob.read(document)
    if typed.spec.suspend or RECORDED in typed.metadata.annotations:
        return None
    job = typed.job(typed.name)
    annotations = job.spec.template.metadata.annotations
    run_time = run_time_of(annotations if RUN_TIME in annotations else job.metadata.annotations, "")
    at_once = job.spec.parallelism or 1
    pods = job.spec.completions or at_once
    duration = 0 if run_time == NEVER else run_time * -(-pods // at_once)
    schedule = Schedule(typed.spec.schedule, typed.spec.time_zone)
    return _Entry(document, since, schedule, pods, duration)


def _merged(periods: list[Period]) -> list[Period]:
    merged: list[Period] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
