"""The facts as DataFrames. Times are seconds, and amounts are cores, GiB or devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.ledger import CLAIM, CLASS, GANG, MODEL, NONE, PLACEMENT, QUEUE_SHARE, Series
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import PODS, unit_size
from sim.results.metrics import latency
from sim.results.metrics.availability import availability as available_shares
from sim.results.metrics.clusters import MemberUsage
from sim.results.metrics.facts import Facts
from sim.results.metrics.gauges import Readings, delays_of
from sim.results.metrics.preemptions import work_lost
from sim.results.metrics.steps import changes, ratio
from sim.results.metrics.utilization import Usage
from sim.util.arrays import Floats, Ints


def pods(facts: Facts) -> pd.DataFrame:
    rows, names, shapes, unplaced = facts.pods, facts.names, facts.shapes, facts.unplaced
    state = np.where(rows.outcome == NONE, 0, rows.outcome + 1 + len(latency.STATES))
    state[unplaced.pod] = 1 + latency.states(facts)
    cause, message = np.full((2, len(state)), NONE)
    cause[unplaced.pod], message[unplaced.pod] = unplaced.cause, unplaced.message
    waited = latency.waited(facts)
    recorded = np.where(rows.recorded_wait == NONE, NEVER, rows.recorded_wait)
    columns = {
        "name": pd.Series(names.pods, dtype=str),
        "namespace": _named(shapes.namespace[rows.shape], names.namespaces),
        "workload": _named(shapes.workload[rows.shape], names.workloads),
        "queue": _named(shapes.queue[rows.shape], names.queues),
        "priority": shapes.priority[rows.shape],
        "initial": rows.initial.copy(),
        "state": _named(state, ["running", *latency.STATES, *names.outcomes]),
        "cluster": _named(rows.cluster, names.members),
        "node": _named(rows.node, names.nodes),
        "submitted_seconds": _seconds(rows.submitted),
        "given_seconds": _seconds(rows.given),
        "bound_seconds": _seconds(rows.bound),
        "ended_seconds": _seconds(rows.ended),
        "latency_seconds": np.where(latency.measured(facts), waited, np.nan),
        "wait_seconds": waited,
        "recorded_wait_seconds": _seconds(recorded),
        "reason": _named(cause, [text for _, text in names.causes]),
        "message": _named(message, names.messages),
    }
    for name in names.resources:
        if name != PODS:
            columns[f"{name}.requested"] = facts.asked(name)[rows.shape] / unit_size(name)
    return pd.DataFrame(columns, copy=False)


def nodes(facts: Facts) -> pd.DataFrame:
    versions, stints, names = facts.versions, facts.stints, facts.names
    rows, held = versions.end == NEVER, stints.end == NEVER
    columns = {
        "name": pd.Series([names.nodes[code] for code in versions.node[rows]], dtype=str),
        "cluster": _named(versions.cluster[rows], names.members),
        "pool": _named(versions.pool[rows], names.pools),
        "zone": _named(versions.zone[rows], names.zones),
        "price_per_hour": versions.price[rows],
        "cordoned": versions.cordoned[rows],
        "failed": versions.failed[rows],
    }
    for name in names.resources:
        offered, unit = facts.offered(name)[rows], unit_size(name)
        asked = facts.held(name)[held]
        used = np.bincount(stints.version[held], asked, len(rows))[rows]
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
            "resource": _named(np.full(rows.sum(), code), facts.names.resources, trim=False),
            "time_seconds": _seconds(usage.time[rows]),
            **_use(name, requested[rows], allocatable[rows]),
        }
        parts.append(pd.DataFrame(columns, copy=False))
    return pd.concat(parts, ignore_index=True)


def pending(facts: Facts) -> pd.DataFrame:
    steps = latency.pending(facts)
    counts = steps.counts()
    rows = changes(counts)
    return pd.DataFrame({"time_seconds": _seconds(steps.time[rows]), "pods": counts[rows]})


def skew(facts: Facts) -> pd.DataFrame:
    rows, spreads, names = facts.skews, facts.spreads, facts.names
    return pd.DataFrame(
        {
            "workload": _named(spreads.workload[rows.spread], names.workloads),
            "key": _named(spreads.key[rows.spread], names.topology_keys),
            "time_seconds": _seconds(rows.time),
            "skew": rows.skew,
            "max_skew": np.where(spreads.max_skew == NONE, np.nan, spreads.max_skew)[rows.spread],
            "above_max_skew": rows.above,
        }
    )


def availability(facts: Facts) -> pd.DataFrame:
    rows = facts.replicas
    return pd.DataFrame(
        {
            "workload": _named(rows.workload, facts.names.workloads),
            "time_seconds": _seconds(rows.time),
            "ready": rows.ready,
            "desired": rows.desired,
            "available": available_shares(facts)[1],
        }
    )


def preemptions(facts: Facts) -> pd.DataFrame:
    rows = facts.preemptions
    columns: dict[str, object] = {"time_seconds": _seconds(rows.time)}
    for role, pod in (("preemptor", rows.preemptor), ("victim", rows.victim)):
        columns[role] = pd.Series([facts.pod_key(each) for each in pod.tolist()], dtype=str)
        columns[f"{role}_priority"] = facts.shapes.priority[facts.pods.shape[pod]]
    return pd.DataFrame(
        columns
        | {
            "node": _named(rows.node, facts.names.nodes),
            "work_lost_seconds": work_lost(facts),
            "preemptor_pod": rows.preemptor,
            "victim_pod": rows.victim,
        }
    )


def waits(facts: Facts) -> pd.DataFrame:
    rows, names = latency.spells(facts), facts.names
    namespace = facts.shapes.namespace[facts.pods.shape[rows.pod]]
    return pd.DataFrame(
        {
            "pod": rows.pod,
            "name": pd.Series(names.pods, dtype=str).array.take(rows.pod),
            "namespace": _named(namespace, names.namespaces),
            "start_seconds": _seconds(rows.start),
            "wait_seconds": _seconds(rows.end - rows.start),
            "tier": _named(rows.cause, [tier for tier, _ in names.causes]),
            "cause": _named(rows.cause, [text for _, text in names.causes]),
            "message": _named(rows.message, names.messages),
        },
        copy=False,
    )


def devices(facts: Facts) -> pd.DataFrame:
    found = _gauges(facts, CLASS, MODEL)
    found["by"] = found.pop("dimension").str.removeprefix("device ")
    found["claims_waiting"] = found["wanted"] > 0
    found = found.rename(columns={"key": "name", "used": "allocated", "capacity": "allocatable"})
    return found[["by", "name", "time_seconds", "allocated", "allocatable", "claims_waiting"]]


def queues(facts: Facts) -> pd.DataFrame:
    names = {"key": "queue", "used": "allocated", "capacity": "deserved", "wanted": "pending"}
    return _gauges(facts, QUEUE_SHARE).drop(columns="dimension").rename(columns=names)


def claims(facts: Facts) -> pd.DataFrame:
    return _delays(facts, CLAIM, "allocated_seconds")


def gangs(facts: Facts) -> pd.DataFrame:
    return _delays(facts, GANG, "placed_seconds")


def clusters(facts: Facts) -> pd.DataFrame:
    usage, names, parts = MemberUsage(facts), facts.names, []
    for code, name in enumerate(names.resources):
        requested, allocatable = usage.amounts(name)
        rows = changes(usage.series, requested, allocatable)
        columns = {
            "cluster": _named(usage.series[rows].astype(np.int64), names.members, trim=False),
            "resource": _named(np.full(rows.sum(), code), names.resources, trim=False),
            "time_seconds": _seconds(usage.time[rows]),
        }
        parts.append(pd.DataFrame(columns | _use(name, requested[rows], allocatable[rows])))
    return pd.concat(parts, ignore_index=True)


def placements(facts: Facts) -> pd.DataFrame:
    return _delays(facts, PLACEMENT, "fulfilled_seconds")


def shares(facts: Facts) -> pd.DataFrame:
    rows, names = facts.shares, facts.names
    return pd.DataFrame(
        {
            "placement": _named(rows.placement, [name for _, name in names.placements]),
            "cluster": _named(rows.member, names.members),
            "time_seconds": _seconds(rows.time),
            "units": rows.units,
        }
    )


def cluster_skew(facts: Facts) -> pd.DataFrame:
    rows, names = facts.cluster_skews, facts.names
    return pd.DataFrame(
        {
            "placement": _named(rows.placement, [name for _, name in names.placements]),
            "key": _named(rows.key, names.member_keys),
            "time_seconds": _seconds(rows.time),
            "skew": np.where(rows.skew == NONE, np.nan, rows.skew),
        }
    )


def _use(resource: str, requested: Floats, allocatable: Floats) -> dict[str, Any]:
    return {
        "requested": requested / unit_size(resource),
        "allocatable": allocatable / unit_size(resource),
        "utilization": ratio(requested, allocatable),
    }


def _gauges(facts: Facts, *dimensions: str) -> pd.DataFrame:
    gauges = Readings(facts)
    rows = gauges.rows_of(*dimensions)
    columns: dict[str, object] = {
        name: _named(gauges.series[rows], [each[at] for each in gauges.names])
        for at, name in enumerate(Series._fields)
    }
    columns["time_seconds"] = _seconds(gauges.time[rows])
    columns |= {name: getattr(gauges, name)[rows] for name in ("used", "capacity", "wanted")}
    return pd.DataFrame(columns)


def _delays(facts: Facts, subject: str, end: str) -> pd.DataFrame:
    rows = np.flatnonzero(delays_of(facts, subject))
    rows = rows[np.argsort(facts.delays.start[rows], kind="stable")]
    since, until = _seconds(facts.delays.start[rows]), _seconds(facts.delays.end[rows])
    names = pd.Series([facts.names.delays[row] for row in rows.tolist()], dtype=str)
    columns = {"submitted_seconds": since, end: until, "wait_seconds": until - since}
    return pd.DataFrame({"name": names, **columns})


def _seconds(times: Ints) -> Floats:
    return np.where(times == NEVER, np.nan, times / SECOND)


def _named(codes: Ints, names: Sequence[str], trim: bool = True) -> pd.Categorical[str]:
    """NONE and empty text are missing values. `trim` drops the names that do not occur."""
    used = np.flatnonzero(np.bincount(codes[codes != NONE], minlength=len(names))).tolist()
    categories = sorted({names[code] for code in (used if trim else range(len(names)))} - {""})
    place = {name: i for i, name in enumerate(categories)}
    recoded = np.array([*(place.get(name, NONE) for name in names), NONE], np.int32)[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(categories, dtype=str))
