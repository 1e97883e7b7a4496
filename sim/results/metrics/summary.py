"""Puts a run's summary together: plain data, in seconds, with None for a statistic of nothing.

A new number also needs its unit in `paths`, and a line in docs/results.md.
"""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.releases import DEFAULT_RELEASE
from sim.objects.values.duration import NEVER, SECOND
from sim.results.facts import Facts
from sim.results.metrics import latency, paths
from sim.results.metrics.jobs.groups import Grouping, check_grouping, pod_groups
from sim.results.metrics.jobs.histories import JobHistories
from sim.results.metrics.jobs.summary import jobs_by, jobs_summary
from sim.results.metrics.packing import packing
from sim.results.metrics.plain import records
from sim.results.metrics.preemptions import preemptions
from sim.results.metrics.replicas.availability import available, least_available
from sim.results.metrics.replicas.shortfalls import shortfalls
from sim.results.metrics.requirements import judge, verdict_row
from sim.results.metrics.steps import Steps
from sim.results.metrics.utilization import costs, utilization_of_nodes, utilization_of_pods
from sim.results.section import SECTIONS
from sim.results.units import Data
from sim.util.arrays import Ints
from sim.util.text import counted

FORMAT = 1
LONGEST_LIST = 100
# These mappings grow with the input. Each has its worst entries first, so it can be cut short.
_LONG_LISTS: tuple[str, ...] = (
    "available",
    "ending_short",
    "skew.by_workload",
    "latency.by_namespace",
    "latency.by_queue",
    "latency.by_cause",
    "latency.main_cause_by_queue",
    "jobs.by_namespace",
    "jobs.by_queue",
)
_MANY_STAND_INS = 0.1  # This share of the victims of preemption gets a warning.
_SKEW_STATISTICS = ("max", "mean", "final", "seconds_above_max_skew")


def summarize(facts: Facts) -> Data:
    """Return the full summary of a run, with each tier's part and the requirements' verdicts."""
    about, versions = facts.about, facts.versions
    whole = utilization_of_nodes(facts)[0]
    packed = packing(facts)
    by_workload, short = available(facts), shortfalls(facts)
    summary: Data = {
        "format": FORMAT,
        "seed": about.seed,
        "kubernetes": ", ".join(sorted(set(about.releases.values()))) or DEFAULT_RELEASE.version,
        "kubernetes_by_cluster": {name: each for name, each in about.releases.items() if name},
        "nodes": int((versions.end == NEVER).sum()),
        "failed_nodes": len(np.unique(versions.node[versions.failed])),
        "simulated_seconds": about.end / SECOND,
        "window": {"start": about.window[0] / SECOND, "end": about.window[1] / SECOND},
        "pods": latency.pod_counts(facts, np.zeros_like(facts.pods.shape), 1)[0],
        "cut_off": int(latency.cut_off(facts).sum()),
        "never_placed_reasons": latency.reasons(facts),
        "pending": _pending(facts)[0],
        "latency": _latency(facts),
        "jobs": jobs_summary(facts),
        "recorded_waits": latency.recorded_waits(facts),
        "utilization": {name: row | packed[name] for name, row in whole.items()},
        "pools": _node_groups(facts, facts.names.pools, versions.pool, whole),
        "zones": _node_groups(facts, facts.names.zones, versions.zone, whole),
        "cost": costs(facts, np.zeros_like(versions.node), 1)[0],
        "skew": _skew(facts),
        "availability": least_available(by_workload) | {"workloads_ending_short": len(short)},
        "available": by_workload,
        "ending_short": short,
        "preemptions": preemptions(facts)[0],
        **{key: part for section in SECTIONS for key, part in section.summarize(facts).items()},
        "case": None,
        "cases": {},
        "passed_over": about.passed_over,
        "warnings": list(about.warnings),
    }
    of_tiers = [text for section in SECTIONS for text in section.warnings(summary)]
    first_minor = len(about.warnings) - about.minor_warnings
    summary["warnings"][first_minor:first_minor] = [*_warnings(facts), *of_tiers]
    summary["requirements"] = [
        verdict_row(text, lambda requirement: judge(requirement, summary, facts))
        for text in about.requirements
    ]
    return summary


def summarize_by(facts: Facts, by: Grouping) -> dict[str, Data]:
    """Return the part of a summary for each queue, namespace, priority or size of job."""
    check_grouping(by)
    jobs = JobHistories(facts)
    names, of_pod = pod_groups(facts, by, jobs)
    # A pod may change its queue or its priority while it runs.
    of_stint = of_pod[facts.stints.pod] if by == "size" else facts.groups(by)[1][facts.stints.shape]
    columns = zip(
        names,
        latency.pod_counts(facts, of_pod, len(names)),
        latency.latency_by(facts, of_pod, len(names)),
        utilization_of_pods(facts, of_stint, len(names)),
        _pending(facts, of_pod, len(names)),
        preemptions(facts, of_pod, len(names)),
        jobs_by(facts, jobs, of_pod[jobs.first], len(names)),
        strict=True,
    )
    keys = ("pods", "latency", "utilization", "pending", "preemptions", "jobs")
    return {name: dict(zip(keys, parts, strict=True)) for name, *parts in columns}


def abridge(summary: Data) -> Data:
    """Return a summary with its long lists cut short, and how much of each is `omitted`.

    The argument is not changed.
    """
    short: Data = {**summary, "omitted": {}}
    for path in (*_LONG_LISTS, *(path for section in SECTIONS for path in section.long_lists)):
        *parents, last = paths.split(path)
        parent = short
        for key in parents:
            parent[key] = dict(parent[key])
            parent = parent[key]
        if (extra := len(parent[last]) - LONGEST_LIST) > 0:
            parent[last] = dict(list(parent[last].items())[:LONGEST_LIST])
            short["omitted"][path] = extra
    return short


def _pending(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> list[Data]:
    return latency.pending_statistics(facts, latency.pending(facts, of_pod, count))


def _latency(facts: Facts) -> Data:
    overall = latency.latency_by(facts)[0]
    whole = dict(overall)
    for by in ("priority", "namespace", "queue"):
        names, of_shape = facts.groups(by)
        rows = [whole]
        if len(names) != 1:
            rows = latency.latency_by(facts, of_shape[facts.pods.shape], len(names))
        pairs = list(zip(names, rows, strict=True))[::-1]
        if by != "priority":
            pairs.sort(key=lambda pair: (-pair[1]["never_placed"], -(pair[1]["p99"] or 0), pair[0]))
        overall[f"by_{by}"] = dict(pairs)
    overall["main_cause_by_queue"] = latency.main_cause_by_queue(facts)
    return overall | latency.latency_split(facts)


def _node_groups(facts: Facts, names: list[str], of_version: Ints, whole: Data) -> dict[str, Data]:
    """Summarize each pool or each zone. `whole` is the utilization of the whole cluster."""
    count = len(names)
    use = [whole] if count == 1 else utilization_of_nodes(facts, of_version, count)
    cost = costs(facts, of_version, count)
    nodes = np.bincount(of_version[facts.versions.end == NEVER], minlength=count).tolist()
    return {
        name: {"nodes": nodes[i], "cost": cost[i], "utilization": use[i]}
        for name, i in sorted((name, i) for i, name in enumerate(names) if name)
    }


def _skew(facts: Facts) -> Data:
    spreads, rows, names, about = facts.spreads, facts.skews, facts.names, facts.about
    steps = Steps(rows.spread, rows.time)
    peak = steps.peak(rows.skew, about.window[0]).astype(np.int64)
    above = steps.total(rows.above * steps.seconds(about.window[0], about.end))
    by_spread = records(
        max=peak,
        mean=steps.mean(rows.skew, about.window),
        final=rows.skew[steps.last],
        seconds_above_max_skew=np.where(spreads.max_skew == NONE, np.nan, above),
        max_skew=np.array(
            [None if limit == NONE else limit for limit in spreads.max_skew.tolist()]
        ),
    )
    # A breach in the last state may have lasted no time, as in a dump.
    ends_above = rows.above[steps.last]
    of_replicas = (spreads.several != 0) & np.isin(spreads.workload, facts.replicas.workload)
    by_workload: dict[str, Data] = {}
    headline: dict[str, list[tuple[str, Data]]] = {key: [] for key in names.topology_keys}
    for i in np.lexsort((-peak, ~ends_above, -above)).tolist():
        workload, key = names.workloads[spreads.workload[i]], names.topology_keys[spreads.key[i]]
        by_workload.setdefault(workload, {})[key] = by_spread[i]
        if spreads.several[i]:
            headline[key].append((workload, by_spread[i]))
    return _most_skewed([row for rows in headline.values() for row in rows]) | {
        "workloads_ending_above_max_skew": len(np.unique(spreads.workload[ends_above])),
        "replicas_max": int(peak[of_replicas].max()) if of_replicas.any() else None,
        "by_key": {
            key: _most_skewed(rows)
            | {"workloads_ending_uneven": sum(row["final"] > 1 for _, row in rows)}
            for key, rows in headline.items()
        },
        "by_workload": by_workload,
    }


def _most_skewed(rows: list[tuple[str, Data]]) -> Data:
    """Return the greatest of each statistic, and the workload that has the greatest `max`."""
    worst = {
        name: max((row[name] for _, row in rows if row[name] is not None), default=None)
        for name in _SKEW_STATISTICS
    }
    return worst | {
        "workload": next((workload for workload, row in rows if row["max"] == worst["max"]), None)
    }


def _warnings(facts: Facts) -> list[str]:
    versions, pods, warnings = facts.versions, facts.pods, []
    unpriced = np.isnan(versions.price)
    if unpriced.any() and not unpriced.all():
        count = len(np.unique(versions.node[unpriced]))
        warnings.append(
            f"the cost leaves out {counted(count, 'node')} with no price, so it is too low: give"
            " their pool a `price`, or add a catalog"
        )
    victims = np.unique(facts.preemptions.victim)
    stand_ins = int(facts.is_stand_in(victims).sum())
    if stand_ins > _MANY_STAND_INS * len(victims):
        warnings.append(
            f"{stand_ins:,} of the {counted(len(victims), 'preempted pod')} only stand in for the"
            " runs of CronJobs, so that count is too high: give the CronJobs a run time"
        )
    if not pods.initial.all() and not (latency.after_warm_up(facts) & ~pods.initial).any():
        warnings.append(
            "every pod arrived during the warm-up, so there is no latency: shorten the warm-up"
        )
    return warnings
