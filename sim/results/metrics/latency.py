"""How long pods waited and why, and what became of those that were never placed.

Where a function takes `of_pod` and `count`, they are each pod's group and the number of groups.
Without them, all pods are one group.
"""

from __future__ import annotations

from typing import NamedTuple, TypedDict

import numpy as np

from sim.engine.causes import SCHEDULING, CauseCode
from sim.engine.ledger import NONE
from sim.engine.ledger_jobs import Activity
from sim.engine.ledger_tables import Codes
from sim.objects.values.duration import NEVER, SECOND
from sim.results.facts import Facts
from sim.results.metrics.plain import records
from sim.results.metrics.steps import SpanSums, changes, ratio
from sim.results.units import Data, WaitsSoFar
from sim.util.arrays import Floats, Ints, Mask

PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
STATES = WITHDRAWN, WAITING, UNPLACEABLE = "withdrawn", "waiting", "unplaceable"


class WaitPeriods(NamedTuple):
    """The periods in which a pod waited for one cause, in order of pod and then time."""

    pod: Ints
    start: Ints
    end: Ints
    cause: Ints
    message: Ints


class LatencyPart(TypedDict):
    """The part of the mean latency that is due to one cause or one tier."""

    mean: float
    share: float


class NeverPlacedReason(TypedDict):
    """The pods that were never placed and have the same state and last cause."""

    state: str
    reason: str
    pods: int
    example: str
    message: str


class RecordedWaits(TypedDict):
    """The statistics of a trace's own waits and of the simulated ones, over the same pods."""

    pods: int
    never_placed: int
    recorded: Data
    simulated: Data


def wait_ends(facts: Facts) -> Ints:
    """Return when each pod stopped waiting, or NEVER if it still waits."""
    return np.maximum(np.minimum(facts.pods.bound, facts.pods.ended), facts.pods.submitted)


def waited(facts: Facts) -> Floats:
    """Return each pod's wait in seconds, up to the end of the run if it still waits."""
    return (
        np.maximum(np.minimum(wait_ends(facts), facts.about.end) - facts.pods.submitted, 0) / SECOND
    )


def after_warm_up(facts: Facts) -> Mask:
    """Mark the pods that were submitted at or after the start of the window."""
    return np.maximum(facts.pods.submitted, 0) >= facts.about.window[0]


def measured(facts: Facts) -> Mask:
    """Mark the pods that have a latency: placed, not initial, and not of the warm-up."""
    return facts.pods.placed & ~facts.pods.initial & after_warm_up(facts)


def states(facts: Facts) -> Ints:
    """Return the index in STATES of each pod that was never placed."""
    gone = facts.pods.ended[facts.unplaced.pod] != NEVER
    return np.where(gone, 0, 1 + facts.unplaced.unplaceable)


def endless_pods(facts: Facts) -> Mask:
    """Mark the pods that would never be placed, however long the run went on."""
    endless = np.zeros(len(facts.pods.shape), np.bool_)
    still_there = states(facts) != STATES.index(WITHDRAWN)
    endless[facts.unplaced.pod] = facts.unplaced.unplaceable | (still_there & facts.about.settled)
    return endless


def pod_waits(facts: Facts) -> WaitsSoFar:
    """Return every pod's wait so far. One whose job starts all at once waits for that start."""
    pods, rows, about = facts.pods, facts.activities, facts.about
    seconds, unfinished, endless = waited(facts), ~pods.placed, endless_pods(facts)
    if len(held := rows.pod[(rows.activity == Activity.AWAITING_GANG) & changes(rows.pod)]):
        start, gave_up = _gang_starts(facts, held)
        end = np.minimum(start, gave_up)
        seconds[held] = (np.minimum(end, about.end) - pods.submitted[held]) / SECOND
        unfinished[held] = start == NEVER
        # A gang never starts if one of its pods can never be placed.
        doomed = np.isin(pods.job[held], pods.job[endless & (pods.job >= 0)])
        endless[held] = (end == NEVER) & (doomed | about.settled)
    words = "never started" if (unfinished & pods.placed).any() else "never placed"
    # An initial pod has no latency, but one that never starts must not go unnoticed.
    included = after_warm_up(facts) & (unfinished | ~pods.initial)
    return WaitsSoFar("pod", words, seconds, unfinished, endless, included)


def _gang_starts(facts: Facts, held: Ints) -> tuple[Ints, Ints]:
    """Return when the gang of each of these bound pods next started, and when it was given up.

    A job's gang may start only after the pod has been replaced, which does not end the wait.
    """
    pods, rows = facts.pods, facts.activities
    # A pod that is in no job stands for its gang alone.
    unit = np.where(pods.job >= 0, pods.job, len(facts.jobs.failed) + np.arange(len(pods.job)))
    work = np.isin(rows.activity, (Activity.WORKING, Activity.LOST))
    # Each pod's binding is sorted in among the starts of work, ahead of those of its instant.
    of_row = unit[np.concatenate([held, rows.pod[work]])]
    time = np.concatenate([pods.bound[held], rows.start[work]])
    order = np.lexsort((time, of_row))
    starts = np.flatnonzero(order >= len(held))
    following = np.append(order[starts], 0)[np.searchsorted(starts, np.argsort(order)[: len(held)])]
    found = (following >= len(held)) & (of_row[following] == unit[held])
    last_end = np.zeros(unit.max() + 1, np.int64)
    np.maximum.at(last_end, unit, pods.ended)
    return np.where(found, time[following], NEVER), last_end[unit[held]]


def statistics(seconds: Floats, group: Ints | None = None, count: int = 1) -> list[Data]:
    """Return each group's mean and percentiles, interpolated as numpy does.

    A wait may be infinite. The statistics of an empty group are None.
    """
    group = np.zeros(len(seconds), np.int64) if group is None else group
    sizes = np.bincount(group, minlength=count)
    order = np.argsort(group.astype(np.min_scalar_type(count)), kind="stable")
    ordered = np.append(seconds[order], np.nan)
    for of_group in np.split(ordered, np.cumsum(sizes)):
        of_group.sort()
    # An empty group reads the NaN that was appended.
    first = np.where(sizes > 0, np.cumsum(sizes) - sizes, len(seconds))
    columns = {"mean": ratio(np.bincount(group, seconds, count), sizes)}
    for name, percent in PERCENTILES.items():
        whole, part = np.divmod(np.maximum(sizes - 1, 0) * percent, 100)
        low, high = ordered[first + whole], ordered[first + whole + (part > 0)]
        rise = np.subtract(high, low, out=np.zeros(count), where=high > low)
        columns[name] = low + rise * part / 100
    return records(**columns)


def latency_by(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> list[Data]:
    """Return each group's latency, with how many pods it covers and how many were never placed."""
    rows = measured(facts)
    group = np.zeros_like(facts.pods.shape) if of_pod is None else of_pod
    counts = records(
        pods=np.bincount(group[rows], minlength=count),
        never_placed=np.bincount(group[facts.unplaced.pod], minlength=count),
    )
    waits = statistics(waited(facts)[rows], group[rows], count)
    return [row | count_row for row, count_row in zip(waits, counts, strict=True)]


def pod_counts(facts: Facts, of_pod: Ints, count: int) -> list[Data]:
    """Count each group's pods by what became of them."""

    def per_group(pods: Ints | Mask) -> Ints:
        return np.bincount(of_pod[pods], minlength=count)

    unplaced, state = facts.unplaced.pod, states(facts)
    return records(
        submitted=np.bincount(of_pod, minlength=count),
        placed=per_group(facts.pods.placed),
        never_placed=per_group(unplaced),
        **{name: per_group(unplaced[state == i]) for i, name in enumerate(STATES)},
        preempted=per_group(np.unique(facts.preemptions.victim)),
    )


def is_replica(facts: Facts) -> Mask:
    """Mark the pods of the workloads that keep a number of replicas."""
    return np.isin(facts.shapes.workload[facts.pods.shape], facts.replicas.workload)


def cut_off(facts: Facts) -> Mask:
    """Mark the unplaced pods that wait only because the run was stopped.

    Even a healthy queue holds some jobs at that moment. Their wait is at most twice the longest
    wait of a placed pod.
    """
    pods, pod = facts.pods, facts.unplaced.pod
    if facts.about.settled or not len(pod):
        return np.zeros(len(pod), np.bool_)
    waits = waited(facts)
    arrived = (pods.submitted[pod] > 0) & after_warm_up(facts)[pod]
    usual_wait = waits[pod] <= 2 * waits[pods.placed].max(initial=0)
    is_waiting = states(facts) == STATES.index(WAITING)
    marked: Mask = is_waiting & arrived & ~is_replica(facts)[pod] & usual_wait
    return marked


def wait_periods(facts: Facts) -> WaitPeriods:
    """Cut each pod's wait into periods of one cause, leaving out those of no length."""
    waits, submitted = facts.waits, facts.pods.submitted
    # Every pod starts out being scheduled.
    everyone = np.arange(len(submitted))
    at = np.searchsorted(waits.pod, everyone)
    pod, start = np.insert(waits.pod, at, everyone), np.insert(waits.time, at, submitted)
    start = np.maximum(start, submitted[pod])
    end = np.where(np.roll(changes(pod), -1), NEVER, np.roll(start, -1))
    end = np.minimum(end, np.minimum(wait_ends(facts), facts.about.end)[pod])
    kept = start < end
    cause = np.insert(waits.cause, at, facts.names.cause_codes.index(SCHEDULING.code))[kept]
    message = np.insert(waits.message, at, facts.names.messages.index(""))[kept]
    periods = WaitPeriods(pod[kept], start[kept], end[kept], cause, message)
    _blame_lost_volumes(facts, periods)
    return periods


def _blame_lost_volumes(facts: Facts, periods: WaitPeriods) -> None:
    """Give its true cause to a pod whose volume is lost, whichever filters refused it first."""
    codes, unplaced = np.array(facts.names.cause_codes), facts.unplaced
    if (is_lost := (codes == CauseCode.VOLUME)[unplaced.cause]).any():
        cause = np.full(len(facts.pods.shape), NONE)
        cause[unplaced.pod[is_lost]] = unplaced.cause[is_lost]
        rows = (cause[periods.pod] != NONE) & (codes == CauseCode.REFUSED)[periods.cause]
        periods.cause[rows] = cause[periods.pod[rows]]


def seconds_by_cause(
    facts: Facts, periods: WaitPeriods, pods: Mask, by_tier: bool = False
) -> dict[str, float]:
    """Add up the time that the marked pods waited, by cause or by tier, longest first."""
    texts: Codes[str] = Codes()
    text_of_cause = np.array(
        [texts[tier if by_tier else cause] for tier, cause in facts.names.causes]
    )
    seconds = (periods.end - periods.start) * pods[periods.pod] / SECOND
    sums = np.bincount(text_of_cause[periods.cause], seconds, len(texts)).tolist()
    return {
        text: sums[i] for text, i in sorted(texts.items(), key=lambda p: -sums[p[1]]) if sums[i]
    }


def main_cause_by_queue(facts: Facts) -> dict[str, str]:
    """Name the cause for which each queue's pods waited longest, if there are several queues."""
    names, of_shape = facts.groups("queue")
    if len(names) < 2:
        return {}
    periods, causes = wait_periods(facts), facts.names.causes
    is_wait = np.array([code != CauseCode.SCHEDULING for code in facts.names.cause_codes])
    cells = of_shape[facts.pods.shape[periods.pod]] * len(causes) + periods.cause
    lengths = (periods.end - periods.start) * is_wait[periods.cause]
    sums = np.bincount(cells, lengths, len(names) * len(causes)).reshape(len(names), -1)
    return {
        name: causes[row.argmax()][1] for name, row in zip(names, sums, strict=True) if row.any()
    }


def latency_split(facts: Facts) -> dict[str, dict[str, LatencyPart]]:
    """Divide the mean latency `by_cause` and `by_tier`. The means of either add up to it."""
    pods, periods = measured(facts), wait_periods(facts)
    count = int(pods.sum())

    def parts(by_tier: bool) -> dict[str, LatencyPart]:
        sums = seconds_by_cause(facts, periods, pods, by_tier)
        total = sum(sums.values())
        return {name: {"mean": part / count, "share": part / total} for name, part in sums.items()}

    return {"by_cause": parts(by_tier=False), "by_tier": parts(by_tier=True)}


def reasons(facts: Facts) -> list[NeverPlacedReason]:
    """List why pods were never placed, commonest first, each with one pod and its message."""
    unplaced, names, state = facts.unplaced, facts.names, states(facts)
    _, first, sizes = np.unique(
        unplaced.cause * len(STATES) + state, return_index=True, return_counts=True
    )
    commonest: list[NeverPlacedReason] = []
    for i in np.argsort(-sizes, kind="stable"):
        row = first[i]
        commonest.append(
            {
                "state": STATES[state[row]],
                "reason": names.causes[unplaced.cause[row]][1],
                "pods": int(sizes[i]),
                "example": facts.pod_key(unplaced.pod[row]),
                "message": names.messages[unplaced.message[row]],
            }
        )
    return commonest


def recorded_waits(facts: Facts) -> RecordedWaits:
    """Set the real cluster's waits beside the simulated ones, over the very same pods."""
    known = (facts.pods.recorded_wait != NONE) & ~facts.pods.initial & after_warm_up(facts)
    rows = known & facts.pods.placed
    return {
        "pods": int(rows.sum()),
        "never_placed": int(known.sum() - rows.sum()),
        "recorded": statistics(facts.pods.recorded_wait[rows] / SECOND)[0],
        "simulated": statistics(waited(facts)[rows])[0],
    }


def pending(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> SpanSums:
    """Return a series for each group, whose `counts` are its waiting pods over time."""
    start, end = np.maximum(facts.pods.submitted, 0), np.maximum(wait_ends(facts), 0)
    return SpanSums(np.zeros_like(start) if of_pod is None else of_pod, start, end, count)


def pending_statistics(facts: Facts, steps: SpanSums) -> list[Data]:
    """Return the mean, peak and final number of waiting pods in each series."""
    counts, window = steps.counts(), facts.about.window
    peak = steps.peak(counts, window[0]).astype(np.int64)
    return records(mean=steps.mean(counts, window), peak=peak, final=counts[steps.last])
