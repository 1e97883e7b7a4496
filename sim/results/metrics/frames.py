"""Makes DataFrames of the facts. Times are seconds, and amounts are cores, GiB or devices.

`Result` finds each function by the name of the attribute that it serves, and describes its rows.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import PODS, unit_size
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.columns import categorical, in_seconds, label_column, use_columns
from sim.results.metrics.jobs.frame import job_names, jobs_frame
from sim.results.metrics.jobs.histories import JobHistories
from sim.results.metrics.preemptions import work_lost
from sim.results.metrics.replicas.availability import ready_shares
from sim.results.metrics.steps import changes
from sim.results.metrics.utilization import Usage


def pods(facts: Facts) -> pd.DataFrame:
    rows, names, shapes, unplaced = facts.pods, facts.names, facts.shapes, facts.unplaced
    # A state is an index into `running`, then the states of unplaced pods, then the outcomes.
    state = np.where(rows.outcome == NONE, 0, rows.outcome + 1 + len(latency.STATES))
    state[unplaced.pod] = 1 + latency.states(facts)
    cause, message = np.full((2, len(state)), NONE)
    cause[unplaced.pod], message[unplaced.pod] = unplaced.cause, unplaced.message
    waited = latency.waited(facts)
    recorded = np.where(rows.recorded_wait == NONE, NEVER, rows.recorded_wait)
    columns = {
        "name": pd.Series(names.pods, dtype=str),
        "namespace": categorical(shapes.namespace[rows.shape], names.namespaces),
        "workload": categorical(shapes.workload[rows.shape], names.workloads),
        "queue": categorical(shapes.queue[rows.shape], names.queues),
        "priority": shapes.priority[rows.shape],
        "initial": rows.initial.copy(),
        "state": categorical(state, ["running", *latency.STATES, *names.outcomes]),
        "cluster": categorical(rows.cluster, names.members),
        "node": categorical(rows.node, names.nodes),
        "submitted_seconds": in_seconds(rows.submitted),
        "given_seconds": in_seconds(rows.given),
        "bound_seconds": in_seconds(rows.bound),
        "ended_seconds": in_seconds(rows.ended),
        "latency_seconds": np.where(latency.measured(facts), waited, np.nan),
        "wait_seconds": waited,
        "recorded_wait_seconds": in_seconds(recorded),
        "reason": categorical(cause, [text for _, text in names.causes]),
        "message": categorical(message, names.messages),
        "job": job_names(facts, np.arange(len(state))),
        "job_index": pd.arrays.IntegerArray(job := JobHistories(facts).of_pod, job == NONE),
        "devices": _devices(facts),
        "labels": label_column(facts, shapes.labels[rows.shape]),
    }
    for name in names.resources:
        if name != PODS:
            columns[f"{name}.requested"] = facts.requested(name)[rows.shape] / unit_size(name)
    return pd.DataFrame(columns, copy=False)


def _devices(facts: Facts) -> pd.Categorical[str]:
    """Name each pod's DRA devices, or else the GPU of which it has a share."""
    shared, claimed = facts.pods.device, facts.pod_devices
    gpus = [f"gpu-{index}" for index in range(shared.max(initial=NONE) + 1)]
    codes = shared.copy()
    codes[claimed.pod] = claimed.devices + len(gpus)
    return categorical(codes, gpus + facts.names.devices)


def jobs(facts: Facts) -> pd.DataFrame:
    return jobs_frame(facts)


def nodes(facts: Facts) -> pd.DataFrame:
    versions, stints, names = facts.versions, facts.stints, facts.names
    rows, running = versions.end == NEVER, stints.end == NEVER
    columns = {
        "name": pd.Series([names.nodes[code] for code in versions.node[rows]], dtype=str),
        "cluster": categorical(versions.cluster[rows], names.members),
        "pool": categorical(versions.pool[rows], names.pools),
        "zone": categorical(versions.zone[rows], names.zones),
        "price_per_hour": versions.price[rows],
        "cordoned": versions.cordoned[rows],
        "failed": versions.failed[rows],
        "labels": label_column(facts, versions.labels[rows]),
    }
    for name in names.resources:
        offered, unit = facts.allocatable(name)[rows], unit_size(name)
        asked = facts.held(name)[running]
        used = np.bincount(stints.version[running], asked, len(rows))[rows]
        columns[f"{name}.allocatable"] = offered / unit
        columns[f"{name}.requested"] = used / unit
        columns[f"{name}.free"] = (offered - used) / unit
    return pd.DataFrame(columns)


def utilization(facts: Facts) -> pd.DataFrame:
    usage, parts = Usage(facts), []
    for code, name in enumerate(facts.names.resources):
        requested, allocatable = usage.requested(name), usage.allocatable(name)
        rows = changes(requested, allocatable)
        columns = {
            "resource": categorical(np.full(rows.sum(), code), facts.names.resources, trim=False),
            "time_seconds": in_seconds(usage.time[rows]),
            **use_columns(name, requested[rows], allocatable[rows]),
        }
        parts.append(pd.DataFrame(columns, copy=False))
    return pd.concat(parts, ignore_index=True)


def pending(facts: Facts) -> pd.DataFrame:
    steps = latency.pending(facts)
    counts = steps.counts()
    rows = changes(counts)
    return pd.DataFrame({"time_seconds": in_seconds(steps.time[rows]), "pods": counts[rows]})


def skew(facts: Facts) -> pd.DataFrame:
    rows, spreads, names = facts.skews, facts.spreads, facts.names
    return pd.DataFrame(
        {
            "workload": categorical(spreads.workload[rows.spread], names.workloads),
            "key": categorical(spreads.key[rows.spread], names.topology_keys),
            "time_seconds": in_seconds(rows.time),
            "skew": rows.skew,
            "max_skew": np.where(spreads.max_skew == NONE, np.nan, spreads.max_skew)[rows.spread],
            "above_max_skew": rows.above,
        }
    )


def availability(facts: Facts) -> pd.DataFrame:
    rows = facts.replicas
    return pd.DataFrame(
        {
            "workload": categorical(rows.workload, facts.names.workloads),
            "time_seconds": in_seconds(rows.time),
            "ready": rows.ready,
            "desired": rows.desired,
            "available": ready_shares(facts)[1],
        }
    )


def preemptions(facts: Facts) -> pd.DataFrame:
    rows = facts.preemptions
    columns: dict[str, object] = {"time_seconds": in_seconds(rows.time)}
    for role, pod in (("preemptor", rows.preemptor), ("victim", rows.victim)):
        columns[role] = pd.Series([facts.pod_key(each) for each in pod.tolist()], dtype=str)
        columns[f"{role}_priority"] = facts.shapes.priority[facts.pods.shape[pod]]
    return pd.DataFrame(
        columns
        | {
            "node": categorical(rows.node, facts.names.nodes),
            "work_lost_seconds": work_lost(facts),
            "preemptor_pod": rows.preemptor,
            "victim_pod": rows.victim,
        }
    )


def waits(facts: Facts) -> pd.DataFrame:
    rows, names = latency.wait_periods(facts), facts.names
    namespace = facts.shapes.namespace[facts.pods.shape[rows.pod]]
    return pd.DataFrame(
        {
            "pod": rows.pod,
            "name": pd.Series(names.pods, dtype=str).array.take(rows.pod),
            "namespace": categorical(namespace, names.namespaces),
            "start_seconds": in_seconds(rows.start),
            "wait_seconds": in_seconds(rows.end - rows.start),
            "tier": categorical(rows.cause, [tier for tier, _ in names.causes]),
            "cause": categorical(rows.cause, [text for _, text in names.causes]),
            "message": categorical(rows.message, names.messages),
        },
        copy=False,
    )
