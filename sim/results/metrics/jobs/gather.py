"""Copies the facts about jobs from the ledger."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.ledger import EVICTED, FINISHED, NONE, PREEMPTED, Ledger
from sim.engine.ledger_jobs import Activity, JobEntry, is_job_kind
from sim.engine.ledger_tables import Codes
from sim.objects.values.duration import NEVER
from sim.results.facts import ALONE, Activities, Jobs, Pods
from sim.results.metrics.steps import changes
from sim.util.arrays import Ints


def gather_jobs(ledger: Ledger, pods: Pods) -> tuple[list[str], Jobs, Ints]:
    """Return the names and the table of the jobs, and the `job` column of the pods."""
    entries = list(ledger.jobs)
    traits = ledger.shapes.columns()["traits"][pods.shape]
    # Half the usual width is enough, and counts with millions of pods.
    job: NDArray[Any] = np.array(
        [ALONE if each.job_alone else NONE for each in ledger.traits], np.int32
    )[traits]
    _find_owners(ledger, entries, traits, job)

    listed = ledger.job_pods.columns()
    # A hub's job is one job, however many members run a copy of it.
    on_hub = np.array([*(each.on_hub for each in entries), False, False], np.bool_)
    rows = np.flatnonzero(~on_hub[job[listed["pod"]]])[::-1]  # Backwards, the first row wins.
    job[listed["pod"][rows]] = listed["job"][rows]

    replacements = ledger.replacements.columns()
    for new, old in zip(replacements["pod"].tolist(), replacements["old"].tolist(), strict=True):
        if job[old] == ALONE:
            job[old] = len(entries)
            entries.append(JobEntry("", "", "", ledger.pod_names[old], NEVER, old))
        job[new] = job[old]
    open_ended = np.zeros(len(job), np.bool_)
    open_ended[list(ledger.open_ended)] = True
    timed = np.ones(len(entries), np.bool_)
    timed[job[open_ended & (job >= 0)]] = False
    timed[job[pods.placed & ~open_ended & (job >= 0)]] = True
    jobs = Jobs(
        submitted=np.array([each.submitted for each in entries], np.int64),
        failed=np.array([each.failed for each in entries], np.bool_),
        timed=timed,
        stand_in=np.array([each.stand_in for each in entries], np.bool_),
    )
    return [each.name for each in entries], jobs, job


def _find_owners(ledger: Ledger, entries: list[JobEntry], traits: Ints, job: Ints) -> None:
    """Set the job of each pod whose owner is one, adding entries for owners that have none."""
    # A name has several entries if its job was deleted and made again.
    by_owner: defaultdict[tuple[str | None, str, str, str], list[int]] = defaultdict(list)
    for code, each in enumerate(entries):
        if each.kind:
            cluster = None if each.on_hub else each.cluster
            by_owner[cluster, each.kind, each.namespace, each.name].append(code)
    owners = Codes[tuple[int, ...]]()
    owner_of_traits = np.full(len(ledger.traits), NONE, np.int32)
    for i, own in enumerate(ledger.traits):
        kind, name = own.owner
        codes = by_owner.get((None, kind, own.namespace, name))
        if not codes and is_job_kind(kind):
            codes = by_owner[own.cluster, kind, own.namespace, name]
            if not codes:
                codes.append(len(entries))
                entries.append(JobEntry(own.cluster, kind, own.namespace, name, NEVER, 0))
        if codes:
            owner_of_traits[i] = owners[tuple(codes)]
    if not owners:
        return
    # Each entry takes its owner's pods from its first pod on, and the earliest also those before.
    span = len(job) + 1
    starts = [
        owner * span + (entries[code].first_pod if code != codes[0] else 0)
        for codes, owner in owners.items()
        for code in codes
    ]
    owned = np.flatnonzero(owner_of_traits[traits] != NONE)
    keys = owner_of_traits[traits[owned]].astype(np.int64) * span + owned
    in_order = np.array([code for codes in owners for code in codes])
    job[owned] = in_order[np.searchsorted(starts, keys, side="right") - 1]


def gather_activities(ledger: Ledger, pods: Pods, jobs: Jobs, terminating: Ints) -> Activities:
    """Cut into periods the time on a node of each pod that paused or did not finish.

    `terminating` is when each pod began to terminate.
    """
    events = ledger.activities.columns()
    cut_short = (pods.ended != NEVER) | (terminating != NEVER)
    cut_short &= pods.outcome != ledger.outcomes.get(FINISHED, NONE - 1)
    chosen = cut_short & pods.placed & (pods.job != NONE)
    chosen[events["pod"]] = True
    first = np.flatnonzero(chosen)
    order = np.argsort(np.concatenate([first, events["pod"]]), kind="stable")

    def column(at_binding: Ints | int, name: str) -> Ints:
        return np.concatenate([np.broadcast_to(at_binding, len(first)), events[name]])[order]

    pod, start = column(first, "pod"), column(pods.bound[first], "time")
    activity, last = column(Activity.WORKING, "activity"), np.roll(changes(pod), -1)
    end = np.where(last, pods.ended[pod], np.roll(start, -1))
    # An event says what became of the work before it. The row after a pod's last has no event.
    stopped_by = np.roll(column(NONE, "by"), -1)
    disrupted = np.roll(column(0, "disrupted"), -1) != 0

    outcomes = [ledger.outcomes[name] for name in (PREEMPTED, EVICTED) if name in ledger.outcomes]
    victim = np.isin(pod, ledger.preemptions.columns()["victim"])
    unfinished = last & cut_short[pod]
    disrupted |= unfinished & (np.isin(pods.outcome[pod], outcomes) | victim)
    # A deletion is how a trace's job ends. It wastes work only if the job fails or goes on.
    newest = np.full(len(jobs.failed) + 2, -NEVER)  # The two extra serve ALONE and NONE.
    named = np.flatnonzero(pods.job >= 0)
    np.maximum.at(newest, pods.job[named], pods.submitted[named])
    newest[np.flatnonzero(jobs.failed)] = NEVER
    stop = np.where(last, np.minimum(terminating[pod], end), end)
    in_vain = (unfinished | ~last) & (newest[pods.job[pod]] >= stop)
    activity[(activity == Activity.WORKING) & (disrupted | in_vain)] = Activity.LOST

    kept = (start < end) | last
    return Activities(pod[kept], start[kept], end[kept], activity[kept], stopped_by[kept])
