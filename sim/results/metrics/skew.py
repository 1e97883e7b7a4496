"""Measures each workload's skew over time.

Skew is the greatest minus the least count of pods among the eligible domains. `spread_rules`
says which pods and nodes count. Where a private function takes `traits`, that is the code of
each stint's traits, or NONE for a stint of no length.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE, Traits
from sim.engine.ledger_tables import Codes
from sim.objects.kinds.node import Node
from sim.results.facts import Skews, Spreads, Stints, Versions
from sim.results.metrics.spread_rules import SkewRule, SkewRules
from sim.results.metrics.steps import SpanSums, Steps, changes, join, overlaps
from sim.util.arrays import Ints, Mask, Numbers
from sim.util.jit import kernel


class _Spans(NamedTuple):
    """The periods in which a series keeps one value."""

    series: Ints
    start: Ints
    end: Ints
    value: Ints


def measure_skew(
    traits: list[Traits],
    of_shape: Ints,
    submitted: Ints,
    workloads: Codes[str],
    nodes: list[Node],
    versions: Versions,
    stints: Stints,
) -> tuple[list[str], Spreads, Skews]:
    """Return the topology keys, the pairs of workload and key, and the skew of each over time.

    `of_shape` has the traits of each shape, and `submitted` counts the pods that have each of
    the traits. `nodes` has the object of each version. The `stints` must end when a pod starts
    to terminate.
    """
    rules = SkewRules(traits, submitted, nodes)
    keys = sorted(rules.by_key)
    stint_traits = np.where(stints.start < stints.end, of_shape[stints.shape], NONE)
    no_rows, no_flags = np.zeros(0, np.int64), np.zeros(0, np.bool_)
    spreads = [Spreads(no_rows, no_rows, no_rows, no_flags)]
    skews = [Skews(no_rows, no_rows, no_rows, no_flags)]
    for code, key in enumerate(keys):
        key_rules = rules.by_key[key]
        spans, several = _by_rule(rules, key, versions, stints, stint_traits)
        names, of_rule = np.unique(
            [workloads[rule.workload] for rule in key_rules], return_inverse=True
        )
        limits = np.array([rule.max_skew for rule in key_rules])
        rows = _by_workload(spans, of_rule, limits, len(names))
        skews.append(rows._replace(spread=rows.spread + sum(len(each.key) for each in spreads)))
        tightest = np.full(len(names), np.nan)
        np.fmin.at(tightest, of_rule, np.where(limits == NONE, np.nan, limits))
        tightest = np.nan_to_num(tightest, nan=NONE).astype(np.int64)
        had_several = np.bincount(of_rule, several) > 0
        spreads.append(Spreads(names, np.full(len(names), code), tightest, had_several))
    return (
        keys,
        Spreads(*map(np.concatenate, zip(*spreads, strict=True))),
        Skews(*map(np.concatenate, zip(*skews, strict=True))),
    )


def _by_rule(
    rules: SkewRules, key: str, versions: Versions, stints: Stints, traits: Ints
) -> tuple[_Spans, Mask]:
    """Return each rule's skew while it has a pod bound, and whether it ever counted two pods."""
    key_rules = rules.by_key[key]
    # Rules that count the same pods on the same nodes share one population, which is measured
    # once. Many Jobs may have one selector.
    populations: Codes[Hashable] = Codes()
    counted_traits: list[list[int]] = []
    node_sets: list[int] = []
    of_rule = np.zeros(len(key_rules), np.int64)
    for i, (rule, rule_traits) in enumerate(key_rules.items()):
        of_rule[i] = populations[(rule.selection, rule.nodes) if rule.selection else rule]
        if of_rule[i] == len(counted_traits):
            counted_traits.append(
                rules.selected(*rule.selection) if rule.selection else rule_traits
            )
            node_sets.append(rule.nodes)
    skews, several = _by_population(
        rules, key, counted_traits, np.array(node_sets), versions, stints, traits
    )

    active = _active(key_rules, stints, traits)
    period, piece, start, end = overlaps(
        (of_rule[active.series], active.start, active.end), (skews.series, skews.start, skews.end)
    )
    return _Spans(active.series[period], start, end, skews.value[piece]), several[of_rule]


def _by_population(
    rules: SkewRules,
    key: str,
    counted_traits: list[list[int]],
    node_sets: Ints,
    versions: Versions,
    stints: Stints,
    traits: Ints,
) -> tuple[_Spans, Mask]:
    """Return each population's skew over time, and whether it ever had two pods.

    A population is the pods with one list of `counted_traits`, on one of the `node_sets`.
    """
    domains = rules.domains(key)
    population, stint = _stints_of(counted_traits, traits)
    version = stints.version[stint]
    eligible = rules.eligible[node_sets[population], version >> 3] >> (version & 7) & 1
    kept = (eligible == 1) & (domains[version] != NONE)
    population, stint, domain = population[kept], stint[kept], domains[version[kept]]
    del version, eligible, kept

    domain_counts = _domain_counts(rules, domains, np.unique(node_sets), versions)
    count_population, count_span = join(node_sets, domain_counts.series)
    sums = SpanSums(
        np.concatenate([population, count_population]),
        np.concatenate([stints.start[stint], domain_counts.start[count_span]]),
        np.concatenate([stints.end[stint], domain_counts.end[count_span]]),
        len(counted_traits),
    )
    # `sums` has a span for each counted pod, and then one for each number of domains.
    domain_count = sums.levels(
        np.concatenate([np.zeros_like(stint), domain_counts.value[count_span]])
    )
    pods = np.concatenate([np.ones_like(stint), np.zeros_like(count_span)])
    del population, stint
    several = np.maximum.reduceat(sums.levels(pods), sums.first) > 1
    domain = np.concatenate([domain, np.zeros_like(count_span)])
    return _spans(sums, _differences(sums, domain, pods, domain_count)), several


def _domain_counts(rules: SkewRules, domains: Ints, node_sets: Ints, versions: Versions) -> _Spans:
    """Return how many domains each set of nodes has, over time."""
    parts = []
    for code in node_sets:
        mask = np.unpackbits(rules.eligible[code], count=len(domains), bitorder="little")
        rows = np.flatnonzero((mask == 1) & (domains != NONE))
        used, domain = np.unique(domains[rows], return_inverse=True)
        nodes = SpanSums(domain, versions.start[rows], versions.end[rows], len(used))
        occupied = _spans(nodes, nodes.counts() > 0)
        total = SpanSums(np.zeros_like(occupied.start), occupied.start, occupied.end, 1)
        part = _spans(total, total.counts())
        parts.append(part._replace(series=part.series + code))
    return _Spans(*map(np.concatenate, zip(*parts, strict=True)))


def _active(key_rules: dict[SkewRule, list[int]], stints: Stints, traits: Ints) -> _Spans:
    """Return the periods in which each rule's workload has a pod bound.

    A rule that counts only its own pods is always active, since without them its skew is 0.
    """
    own_traits = [codes if rule.selection else [] for rule, codes in key_rules.items()]
    rule_index, stint = _stints_of(own_traits, traits)
    sums = SpanSums(rule_index, stints.start[stint], stints.end[stint], len(key_rules))
    always = np.array([rule.selection is None for rule in key_rules])
    return _spans(sums, (sums.counts() > 0) | always[sums.series])


def _by_workload(spans: _Spans, of_rule: Ints, limits: Ints, count: int) -> Skews:
    """Return each workload's skew, which is the greatest among its rules."""
    sums = SpanSums(of_rule[spans.series], spans.start, spans.end, count)
    # Each rule is treated as a domain. Claiming one more domain than there are rules makes the
    # least count 0, so the difference is the greatest.
    skew = _differences(sums, spans.series, spans.value, np.full(len(sums.time), len(limits) + 1))
    limit = limits[spans.series]
    above = sums.levels((limit != NONE) & (spans.value > limit)) > 0
    kept = changes(sums.series, skew, above)
    return Skews(sums.series[kept].astype(np.int64), sums.time[kept], skew[kept], above[kept])


def _stints_of(counted_traits: list[list[int]], traits: Ints) -> tuple[Ints, Ints]:
    """Return every pair of a list of traits and a stint whose traits are in it, as two columns."""
    owner = np.repeat(np.arange(len(counted_traits)), [len(codes) for codes in counted_traits])
    listed = np.fromiter((code for codes in counted_traits for code in codes), np.int64)
    stint, entry = join(traits, listed)
    return owner[entry], stint


def _spans(steps: Steps, values: Numbers) -> _Spans:
    """Merge rows into the longest periods of one value, and leave out those where it is 0."""
    rows = np.flatnonzero(changes(steps.series, values))
    merged = Steps(steps.series[rows].astype(np.int64), steps.time[rows])
    kept = values[rows] != 0
    return _Spans(merged.series[kept], merged.time[kept], merged.until[kept], values[rows][kept])


def _differences(sums: SpanSums, domain: Ints, amount: Ints, domain_count: Ints) -> Ints:
    """Return the greatest minus the least count among domains, at each row of the sums.

    While a span is open it adds its `amount` to its `domain`. `domain_count` says how many
    domains there are at each row, the empty ones included.
    """
    counts = np.zeros(int(domain.max(initial=0)) + 1, np.int64)
    # Within an instant, what opens may come before what closes.
    at_least = np.zeros(2 * int(sums.levels(amount).max(initial=0)) + 2, np.int64)
    out = np.zeros(len(domain_count), np.int64)
    if len(domain):  # A run without nodes need not load numba.
        _track_differences(
            sums.last_event,
            sums.span,
            sums.sign,
            domain,
            amount,
            domain_count,
            counts,
            at_least,
            out,
        )
    return out


@kernel
def _track_differences(
    last_event: Ints,
    span: Ints,
    sign: Numbers,
    domain: Ints,
    amount: Ints,
    domain_count: Ints,
    counts: Ints,
    at_least: Ints,
    out: Ints,
) -> None:
    """Fill `out` for `_differences`, by going through the sums' events.

    `at_least[k]` is how many domains have a count of k or more. Each series leaves every count
    at 0, ready for the next.
    """
    event = greatest = least = 0
    for row in range(len(last_event)):
        while event <= last_event[row]:
            if sign[event] != 0:
                changed = domain[span[event]]
                for _ in range(amount[span[event]]):
                    at_least[counts[changed] + (sign[event] > 0)] += sign[event]
                    counts[changed] += sign[event]
            event += 1
        while at_least[greatest + 1] > 0:
            greatest += 1
        while greatest > 0 and at_least[greatest] == 0:
            greatest -= 1
        while least > greatest or (least > 0 and at_least[least] < domain_count[row]):
            least -= 1
        while least < greatest and at_least[least + 1] == domain_count[row]:
            least += 1
        out[row] = greatest - least
