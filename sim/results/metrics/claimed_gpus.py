"""Counts DRA's GPUs as requested and allocatable, so that every metric of GPUs has them."""

from __future__ import annotations

import dataclasses

import numpy as np

from sim.engine.ledger import NONE, Ledger
from sim.engine.ledger_tables import Codes
from sim.objects.values.quantity import GPU
from sim.results.facts import Capacities, Facts, Requests, Shapes
from sim.results.metrics.steps import SpanSums, join, overlaps, ratio
from sim.util.arrays import Floats, Ints


def with_claimed_gpus(facts: Facts, ledger: Ledger) -> Facts:
    """Add to each pod the GPUs that its claims were given, and to each node those of its slices."""
    if not ledger.node_gpus:
        return facts
    of_node = np.zeros(len(facts.names.nodes), np.int64)
    of_node[list(ledger.node_gpus)] = list(ledger.node_gpus.values())
    claimed = ledger.claimed_gpus.columns()
    amounts = claimed["amount"] * _parts_of_claims(facts, claimed["pod"], claimed["shared"])
    # Rounding down keeps a full node within its capacity.
    of_pod = np.bincount(claimed["pod"], amounts, len(facts.pods.shape)).round(6).astype(np.int64)
    of_pod = np.where(facts.pods.placed, of_pod, _given_to_alike(facts, ledger, of_pod))
    return _with_more_requested(_with_more_allocatable(facts, of_node[facts.versions.node]), of_pod)


def _given_to_alike(facts: Facts, ledger: Ledger, of_pod: Ints) -> Ints:
    """Return for each pod the most that any pod got whose claims have the same templates."""
    kinds = Codes[tuple[str, str, tuple[str, ...]]]()
    of_traits = [kinds[t.cluster, t.namespace, t.claim_templates] for t in ledger.traits]
    kind = np.array(of_traits, np.int64)[ledger.shapes.columns()["traits"][facts.pods.shape]]
    most = np.zeros(len(kinds), np.int64)
    np.maximum.at(most, kind, of_pod)
    # A claim that is named has no template, and so nothing says that two such are alike.
    most[[code for (*_, templates), code in kinds.items() if not all(templates)]] = 0
    given: Ints = most[kind]
    return given


def _parts_of_claims(facts: Facts, pod: Ints, shared: Ints) -> Floats:
    """Return each pod's part of its claim. Pods that share one divide it equally at each moment."""
    parts, rows = np.ones(len(pod)), np.flatnonzero(shared != NONE)
    if len(rows):
        claim, start, end = shared[rows], facts.pods.bound[pod[rows]], facts.pods.ended[pod[rows]]
        spans = SpanSums(claim, start, end, int(claim.max()) + 1)
        periods = spans.series.astype(np.int64), spans.time, spans.until
        row, period, since, until = overlaps((claim, start, end), periods)
        # The added nanosecond gives a weight to the last state of a run in which no time passes.
        time = np.minimum(until, facts.about.end) - since + 1.0
        own = np.bincount(row, time / spans.counts()[period], len(rows))
        parts[rows] = np.nan_to_num(ratio(own, np.bincount(row, time, len(rows))))
    return parts


def _with_more_allocatable(facts: Facts, of_version: Ints) -> Facts:
    code, old = facts.names.resources.index(GPU), facts.capacities
    totals = facts.allocatable(GPU) + of_version
    version = np.flatnonzero(totals)
    new = version, np.full(len(version), code), totals[version]
    columns = (np.append(a[old.resource != code], b) for a, b in zip(old, new, strict=True))
    return dataclasses.replace(facts, capacities=Capacities(*columns))


def _with_more_requested(facts: Facts, of_pod: Ints) -> Facts:
    """Give the pods that hold more GPUs new shapes, which request those too."""
    pods, stints, old = facts.pods, facts.stints, facts.requests
    shape, more = np.append(pods.shape, stints.shape), np.append(of_pod, of_pod[stints.pod])
    changed, span, first = more > 0, int(more.max(initial=0)) + 1, len(facts.shapes.priority)
    keys, index = np.unique(shape[changed] * span + more[changed], return_inverse=True)
    original, added = np.divmod(keys, span)
    shape[changed] = first + index

    code = facts.names.resources.index(GPU)
    copy, row = join(original, np.where(old.resource == code, NONE, old.shape))
    requests = Requests(
        np.concatenate([old.shape, first + copy, first + np.arange(len(keys))]),
        np.concatenate([old.resource, old.resource[row], np.full(len(keys), code)]),
        np.concatenate([old.amount, old.amount[row], facts.requested(GPU)[original] + added]),
    )
    return dataclasses.replace(
        facts,
        shapes=Shapes(*(np.append(column, column[original]) for column in facts.shapes)),
        requests=requests,
        pods=pods._replace(shape=shape[: len(of_pod)]),
        stints=stints._replace(shape=shape[len(of_pod) :]),
    )
