"""Skew over time: the greatest minus the least count of pods among the eligible domains."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE, Codes, Traits
from sim.objects.kinds.node import Node
from sim.results.metrics.facts import Skews, Spreads, Stints, Versions
from sim.results.metrics.spread_rules import Rule, Rules
from sim.results.metrics.steps import Steps, Tally, changes, join, overlaps
from sim.util.arrays import Ints, Mask, Numbers
from sim.util.jit import kernel


class _Spans(NamedTuple):
    """Periods in which a series has one value."""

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
    """`stints` end when a pod starts to terminate. `submitted` counts the pods of each traits."""
    rules = Rules(traits, submitted, nodes)
    keys = sorted(rules.by_key)
    lasting = np.where(stints.start < stints.end, of_shape[stints.shape], NONE)
    nothing, no = np.zeros(0, np.int64), np.zeros(0, np.bool_)
    spreads, skews = (
        [Spreads(nothing, nothing, nothing, no)],
        [Skews(nothing, nothing, nothing, no)],
    )
    for code, key in enumerate(keys):
        owners = rules.by_key[key]
        spans, several = _by_rule(rules, key, versions, stints, lasting)
        names, of_rule = np.unique([workloads[r.workload] for r in owners], return_inverse=True)
        limits = np.array([rule.max_skew for rule in owners])
        rows = _greatest(spans, of_rule, limits, len(names))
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
    rules: Rules, key: str, versions: Versions, stints: Stints, traits: Ints
) -> tuple[_Spans, Mask]:
    """Each rule's skew while it has a pod bound, and whether it ever counted two."""
    owners = rules.by_key[key]
    # Rules that count the same pods on the same nodes share a census: many Jobs, one selector.
    censuses: Codes[Hashable] = Codes()
    members: list[list[int]] = []
    node_sets: list[int] = []
    of_rule = np.zeros(len(owners), np.int64)
    for i, (rule, own) in enumerate(owners.items()):
        of_rule[i] = censuses[(rule.picks, rule.nodes) if rule.picks else rule]
        if of_rule[i] == len(members):
            members.append(rules.picked(*rule.picks) if rule.picks else own)
            node_sets.append(rule.nodes)
    skews, several = _count(rules, key, members, np.array(node_sets), versions, stints, traits)

    active = _active(owners, stints, traits)
    period, piece, start, end = overlaps(
        (of_rule[active.series], active.start, active.end), (skews.series, skews.start, skews.end)
    )
    return _Spans(active.series[period], start, end, skews.value[piece]), several[of_rule]


def _count(
    rules: Rules,
    key: str,
    members: list[list[int]],
    node_sets: Ints,
    versions: Versions,
    stints: Stints,
    traits: Ints,
) -> tuple[_Spans, Mask]:
    domains = rules.domains(key)
    census, stint = _stints_of(members, traits)
    version = stints.version[stint]
    eligible = rules.eligible[node_sets[census], version >> 3] >> (version & 7) & 1
    kept = (eligible == 1) & (domains[version] != NONE)
    census, stint, domain = census[kept], stint[kept], domains[version[kept]]
    del version, eligible, kept

    sizes = _domain_counts(rules, domains, np.unique(node_sets), versions)
    sized, size = join(node_sets, sizes.series)
    tally = Tally(
        np.concatenate([census, sized]),
        np.concatenate([stints.start[stint], sizes.start[size]]),
        np.concatenate([stints.end[stint], sizes.end[size]]),
        len(members),
    )
    present = tally.levels(np.concatenate([np.zeros_like(stint), sizes.value[size]]))
    pods = np.concatenate([np.ones_like(stint), np.zeros_like(size)])
    del census, stint
    several = np.maximum.reduceat(tally.levels(pods), tally.first) > 1
    domain = np.concatenate([domain, np.zeros_like(size)])
    return _spans(tally, _differences(tally, domain, pods, present)), several


def _domain_counts(rules: Rules, domains: Ints, node_sets: Ints, versions: Versions) -> _Spans:
    """How many domains each set of nodes has, over time."""
    parts = []
    for code in node_sets:
        mask = np.unpackbits(rules.eligible[code], count=len(domains), bitorder="little")
        rows = np.flatnonzero((mask == 1) & (domains != NONE))
        used, domain = np.unique(domains[rows], return_inverse=True)
        nodes = Tally(domain, versions.start[rows], versions.end[rows], len(used))
        there = _spans(nodes, nodes.counts() > 0)
        total = Tally(np.zeros_like(there.start), there.start, there.end, 1)
        part = _spans(total, total.counts())
        parts.append(part._replace(series=part.series + code))
    return _Spans(*map(np.concatenate, zip(*parts, strict=True)))


def _active(owners: dict[Rule, list[int]], stints: Stints, traits: Ints) -> _Spans:
    """When each rule has a pod bound. One that counts just its own pods need not be asked."""
    rule, stint = _stints_of([own if r.picks else [] for r, own in owners.items()], traits)
    tally = Tally(rule, stints.start[stint], stints.end[stint], len(owners))
    always = np.array([each.picks is None for each in owners])
    return _spans(tally, (tally.counts() > 0) | always[tally.series])


def _greatest(spans: _Spans, of_rule: Ints, limits: Ints, count: int) -> Skews:
    """Each workload's skew is the greatest among its rules."""
    tally = Tally(of_rule[spans.series], spans.start, spans.end, count)
    # With more domains than there are rules the least is 0, which leaves the greatest.
    skew = _differences(tally, spans.series, spans.value, np.full(len(tally.time), len(limits) + 1))
    limit = limits[spans.series]
    above = tally.levels((limit != NONE) & (spans.value > limit)) > 0
    kept = changes(tally.series, skew, above)
    return Skews(tally.series[kept].astype(np.int64), tally.time[kept], skew[kept], above[kept])


def _stints_of(members: list[list[int]], traits: Ints) -> tuple[Ints, Ints]:
    """Every pair of a list and a stint whose traits are in it."""
    owner = np.repeat(np.arange(len(members)), [len(codes) for codes in members])
    listed = np.fromiter((code for codes in members for code in codes), np.int64)
    stint, entry = join(traits, listed)
    return owner[entry], stint


def _spans(steps: Steps, values: Numbers) -> _Spans:
    """The longest periods of one value, other than 0."""
    rows = np.flatnonzero(changes(steps.series, values))
    merged = Steps(steps.series[rows].astype(np.int64), steps.time[rows])
    kept = values[rows] != 0
    return _Spans(merged.series[kept], merged.time[kept], merged.until[kept], values[rows][kept])


def _differences(tally: Tally, domain: Ints, amount: Ints, present: Ints) -> Ints:
    counts = np.zeros(int(domain.max(initial=0)) + 1, np.int64)
    # Within an instant, what opens may come before what closes.
    layers = np.zeros(2 * int(tally.levels(amount).max(initial=0)) + 2, np.int64)
    out = np.zeros(len(present), np.int64)
    if len(domain):  # a run without nodes need not load numba
        _sweep(tally.settled, tally.span, tally.sign, domain, amount, present, counts, layers, out)
    return out


@kernel
def _sweep(
    settled: Ints,
    span: Ints,
    sign: Numbers,
    domain: Ints,
    amount: Ints,
    present: Ints,
    counts: Ints,
    layers: Ints,
    out: Ints,
) -> None:
    """`layers[k]` is how many domains hold at least k. Each series leaves every count at 0."""
    event = greatest = least = 0
    for row in range(len(settled)):
        while event <= settled[row]:
            if sign[event] != 0:
                at = domain[span[event]]
                for _ in range(amount[span[event]]):
                    layers[counts[at] + (sign[event] > 0)] += sign[event]
                    counts[at] += sign[event]
            event += 1
        while layers[greatest + 1] > 0:
            greatest += 1
        while greatest > 0 and layers[greatest] == 0:
            greatest -= 1
        while least > greatest or (least > 0 and layers[least] < present[row]):
            least -= 1
        while least < greatest and layers[least + 1] == present[row]:
            least += 1
        out[row] = greatest - least
