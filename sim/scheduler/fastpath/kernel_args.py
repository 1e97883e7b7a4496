"""One table of integers tells the fused kernel what to do for a pod.

The first row has the settings. Then come a row for each resource that must fit, for each that is
scored and for each that is balanced. Last comes a row for each topology rule, first those that
filter and then those that score. A rule refers to the live counts of its plugin's state.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sim.cluster.topology import DomainCounts
from sim.scheduler.plugins.inter_pod_affinity import AffinityState
from sim.scheduler.plugins.pod_topology_spread import SpreadState
from sim.util.array_table import ArrayTable
from sim.util.arrays import Ints, Mask

# These are the columns of the first row. The last four hold the rows at which those parts begin.
WANTED, PRIORITY, MOST, EXACT, BALANCE_CHANGE, FIT_WEIGHT, BALANCE_WEIGHT = range(7)
SPREAD_WEIGHT, AFFINITY_WEIGHT, SCORED, BALANCED, FILTERS, SCORES = range(7, 13)
_WIDTH = 13

# These are the columns of a rule. CELLS is the length of the array that COUNTS refers to. The
# kernel itself fills in LEAST and HIGHEST, the range of counts that a node's domain may have.
KIND, CELLS, AMOUNT, FLAG, LEAST, HIGHEST = range(6)
# These columns refer to arrays. Only a soft spread constraint uses the last three.
DOMAIN_OF, COUNTS, LABELLED, LABELS, IS_SCORED = range(6, 11)

HARD_SPREAD, ANTI_AFFINITY, AFFINITY, SOFT_SPREAD, PREFERENCE = range(5)


class Rule(NamedTuple):
    """A `Rule` is a spread constraint or an affinity term.

    Its kind says what `amount` and `flag` mean:

    - HARD_SPREAD: the skew that is allowed before the pod is added, and whether there are at
      least `minDomains` domains.
    - SOFT_SPREAD: `maxSkew`, and the number of values of the label (0 if each node is a domain).
    - AFFINITY: the flag says whether the pod matches its own terms.
    - PREFERENCE: the amount is the term's weight.
    """

    kind: int
    domain_counts: DomainCounts
    amount: int = 0
    flag: int = 0
    more_arrays: tuple[Ints | Mask, ...] = ()


def make_table(
    settings: tuple[int, ...],
    needs: list[list[int]],
    scored: list[list[int]],
    balanced: list[list[int]],
    filters: list[Rule],
    scores: list[Rule],
) -> ArrayTable:
    """Lay the parts out as the kernel reads them."""
    starts = list(accumulate([len(needs), len(scored), len(balanced), len(filters)], initial=1))
    rows: list[Sequence[int]] = [(*settings, *starts[1:]), *needs, *scored, *balanced]
    first_rule, rules = len(rows), filters + scores
    rows += [(rule.kind, len(rule.domain_counts.counts), rule.amount, rule.flag) for rule in rules]
    table = ArrayTable(np.array([(*row, *[0] * (_WIDTH - len(row))) for row in rows], np.int64))
    for row, rule in enumerate(rules, first_rule):
        table.refer(row, DOMAIN_OF, rule.domain_counts.domains.of)
        table.refer(row, COUNTS, rule.domain_counts.counts)
        for column, array in enumerate(rule.more_arrays, LABELLED):
            table.refer(row, column, array)
    return table


def spread_filters(state: SpreadState) -> Iterator[Rule]:
    for constraint in state.hard:
        enough_domains = constraint.domains.size >= constraint.spec.min_domains
        skew = constraint.spec.max_skew - constraint.selects_self
        yield Rule(HARD_SPREAD, constraint.domain_counts, skew, enough_domains)


def spread_scores(state: SpreadState) -> Iterator[Rule]:
    for constraint in state.soft:
        arrays = constraint.labelled, constraint.labels.codes, state.scored
        skew = constraint.spec.max_skew
        yield Rule(SOFT_SPREAD, constraint.domain_counts, skew, constraint.label_values, arrays)


def affinity_filters(state: AffinityState) -> Iterator[Rule]:
    for counts in state.affinity_counts:
        yield Rule(AFFINITY, counts, 0, state.matches_own_affinity)
    for counts in (*state.anti_affinity_counts, *state.existing_anti_affinity_counts):
        yield Rule(ANTI_AFFINITY, counts)


def affinity_scores(state: AffinityState) -> Iterator[Rule]:
    for counts, weight in state.weighted:
        yield Rule(PREFERENCE, counts, weight)
