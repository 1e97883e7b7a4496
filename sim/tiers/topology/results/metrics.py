"""How many domains each job was spread over, and how many whole domains were free."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.quantity import GPU
from sim.results.facts import Facts
from sim.results.metrics.jobs.histories import JobHistories, Periods
from sim.results.metrics.steps import SpanSums
from sim.results.units import Data
from sim.tiers.topology.results.records import Domains
from sim.util.arrays import Ints, Numbers

NODE = "node"


class FreeDomains(NamedTuple):
    """One level's domains over time. `free` and `present` have a value for each of the steps."""

    steps: SpanSums
    free: Numbers
    present: Numbers


def levels(facts: Facts) -> Iterator[tuple[str, Ints]]:
    """Yield each level with the domain of each node, or NONE."""
    for level, of_node in facts.table(Domains).of_node.items():
        yield level, np.array(of_node, np.int64)


def spreads(facts: Facts) -> dict[str, Ints]:
    """Return, for nodes and for each level, the most domains in which each job worked at once.

    Work that was lost does not count. A node outside a level is a domain of its own.
    """
    if not facts.table(Domains).of_node:
        return {}
    jobs, own = JobHistories(facts), np.arange(len(facts.names.nodes))
    work = jobs.periods["useful"]
    node = facts.pods.node[work.pod]
    domains = {NODE: own} | {
        level: np.where(of_node == NONE, len(own) + own, of_node)
        for level, of_node in levels(facts)
    }
    return {level: _most_at_once(work, each[node], jobs.count) for level, each in domains.items()}


def free_domains(facts: Facts, of_node: Ints) -> FreeDomains:
    """Count the domains in which every node is free, and all that have a node."""
    versions, stints = facts.versions, facts.stints
    takes = np.array([not name.startswith("daemonset/") for name in facts.names.workloads], bool)
    taking = takes[facts.shapes.workload[stints.shape]]
    if GPU in facts.names.resources:
        taking &= (facts.held(GPU) > 0) | (facts.allocatable(GPU)[stints.version] == 0)
    # The spans are the stints that take a node, and then the nodes' versions.
    domain = of_node[np.append(versions.node[stints.version[taking]], versions.node)]
    blocks = np.append(np.ones(taking.sum(), bool), versions.cordoned | versions.failed)
    inside = domain != NONE
    spans = SpanSums(
        domain[inside],
        np.append(stints.start[taking], versions.start)[inside],
        np.append(stints.end[taking], versions.end)[inside],
        int(of_node.max()) + 1,
    )
    present = spans.counts() > 0
    free = (spans.levels(blocks[inside]) == 0)[present]
    steps = SpanSums(np.zeros(len(free), np.int64), spans.time[present], spans.until[present], 1)
    return FreeDomains(steps, steps.levels(free), steps.counts())


def summarize(facts: Facts) -> Data:
    """Summarize each level. The spread is that of the jobs that worked on several nodes."""
    spread, window, summary = spreads(facts), facts.about.window, {}
    for level, of_node in levels(facts):
        steps, free, present = free_domains(facts, of_node)
        counts = spread[level][spread[NODE] > 1]
        summary[level] = {
            "domains": int(present[-1]),
            "free": {
                "mean": float(steps.mean(free, window)[0]),
                "min": int(-steps.peak(-free, window[0])[0]),
                "final": int(free[-1]),
            },
            "spread": {
                "jobs": len(counts),
                "mean": float(counts.mean()) if len(counts) else None,
                "max": int(counts.max()) if len(counts) else None,
                "in_one": float((counts == 1).mean()) if len(counts) else None,
            },
        }
    return summary


def _most_at_once(work: Periods, domain: Ints, jobs: int) -> Ints:
    if not len(domain):
        return np.zeros(jobs, np.int64)
    span = int(domain.max()) + 1
    pairs, pair = np.unique(work.job.astype(np.int64) * span + domain, return_inverse=True)
    pods = SpanSums(pair, work.start, work.end, len(pairs))
    held = pods.counts() > 0
    domains = SpanSums(pairs[pods.series[held]] // span, pods.time[held], pods.until[held], jobs)
    return domains.peak(domains.counts(), 0).astype(np.int64)
