"""Makes the DataFrame of the jobs."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import PODS
from sim.results.facts import Facts
from sim.results.metrics.columns import categorical, in_seconds
from sim.results.metrics.jobs.groups import job_groups
from sim.results.metrics.jobs.histories import USES, JobHistories
from sim.results.metrics.steps import ratio
from sim.results.section import SECTIONS
from sim.util.arrays import Ints

_STATES = ("running", "waiting", "withdrawn", "failed")


def job_names(facts: Facts, pods: Ints) -> pd.Series[str]:
    """Name the job of each of these pods. A pod that is a job on its own gives it its name."""
    names, code = facts.names, facts.pods.job[pods]
    at = np.select([code >= 0, code == NONE], [code + len(names.pods), NONE], pods)
    texts = pd.Series(names.pods + names.jobs, dtype=str)
    return pd.Series(texts.array.take(at, allow_fill=True))


def jobs_frame(facts: Facts) -> pd.DataFrame:
    jobs, names, shapes = JobHistories(facts), facts.names, facts.shapes
    shape, submitted, ended = facts.pods.shape[jobs.first], jobs.submitted, jobs.ended
    slowdown = ratio(ended - submitted, jobs.time_in(jobs.periods["useful"]))
    sizes, size = job_groups(facts, "size", jobs)
    columns = {
        "name": job_names(facts, jobs.first),
        "namespace": categorical(shapes.namespace[shape], names.namespaces),
        "queue": categorical(shapes.queue[shape], names.queues),
        "priority": shapes.priority[shape],
        "initial": jobs.initial,
        "stand_in": jobs.stand_in,
        "state": categorical(_states(facts, jobs), [*_STATES, *names.outcomes]),
        "pods": np.bincount(jobs.of_pod[jobs.original_pods], minlength=jobs.count),
        "size": categorical(size, sizes),
        "submitted_seconds": in_seconds(submitted),
        "started_seconds": in_seconds(jobs.started),
        "ended_seconds": in_seconds(ended),
        "wait_seconds": jobs.wait,
        "slowdown": np.where(ended == NEVER, np.nan, slowdown),
        "restarts": jobs.restarts,
    }
    for section in SECTIONS:
        columns |= section.job_columns(facts)
    sums = {
        (resource, use): np.bincount(job, hours, jobs.count).astype(float)
        for use, resource, job, hours in jobs.hours()
        if resource != PODS
    }
    for resource in names.resources:
        if resource != PODS:
            columns |= {f"{resource}.{use}_hours": sums[resource, use] for use in USES}
    return pd.DataFrame(columns, copy=False)


def _states(facts: Facts, jobs: JobHistories) -> Ints:
    """Return each job's index into _STATES, followed by the outcomes that its last pod can have."""
    ended, outcome = jobs.ended, np.zeros(jobs.count, np.int64)
    pods = np.flatnonzero(jobs.of_pod != NONE)
    last = pods[jobs.pod_ends[pods] == ended[jobs.of_pod[pods]]]
    outcome[jobs.of_pod[last]] = facts.pods.outcome[last] + len(_STATES)
    failed = np.append(facts.jobs.failed, [False, False])[facts.pods.job[jobs.first]]
    conditions = {
        "failed": failed != 0,
        "running": jobs.running,
        "waiting": ended == NEVER,
        "withdrawn": jobs.started == NEVER,
    }
    return np.select(list(conditions.values()), list(map(_STATES.index, conditions)), outcome)
