"""These kernels apply the topology rules of `kernel_args`: spread and pod affinity."""

from __future__ import annotations

import numpy as np

from sim.cluster.topology import MISSING
from sim.scheduler.fastpath.kernel_args import (
    AFFINITY,
    AMOUNT,
    ANTI_AFFINITY,
    CELLS,
    COUNTS,
    DOMAIN_OF,
    FLAG,
    HARD_SPREAD,
    HIGHEST,
    IS_SCORED,
    KIND,
    LABELLED,
    LABELS,
    LEAST,
    SOFT_SPREAD,
)
from sim.scheduler.framework.verdicts import add_multiple
from sim.scheduler.plugins.inter_pod_affinity import add_weighted, scale_to_range
from sim.scheduler.plugins.pod_topology_spread import add_spread_counts, normalize_spread
from sim.util.array_table import flags_at, ints_at
from sim.util.arrays import Ints
from sim.util.jit import kernel, lean_kernel


@lean_kernel
def set_bounds(rules: Ints) -> None:
    """Work out, for each filter, the range in which the count of a node's domain must lie."""
    any_matching = 0
    for k in range(len(rules)):
        counts, lowest = ints_at(rules[k, COUNTS], rules[k, CELLS] - 2), 0
        if rules[k, FLAG]:
            lowest = 2**61
            for at in range(np.uint64(len(counts))):
                lowest = min(lowest, counts[at])
                any_matching |= counts[at] if rules[k, KIND] == AFFINITY else 0
        rules[k, HIGHEST] = lowest + rules[k, AMOUNT] if rules[k, KIND] == HARD_SPREAD else 0
    for k in range(len(rules)):
        if (
            rules[k, KIND] == AFFINITY
        ):  # The first pod of a group that has affinity for itself may go anywhere.
            rules[k, LEAST], rules[k, HIGHEST] = any_matching > 0 or not rules[k, FLAG], 2**62


@lean_kernel
def mark_refused(refused: Ints, rows: Ints, rules: Ints, nodes: int) -> None:
    """Flag the rows whose domain has a count out of range, or that lack a needed label."""
    for k in range(len(rules)):
        domain_of, counts = (
            ints_at(rules[k, DOMAIN_OF], nodes),
            ints_at(rules[k, COUNTS], rules[k, CELLS]),
        )
        least, highest, needs_label = (
            rules[k, LEAST],
            rules[k, HIGHEST],
            rules[k, KIND] != ANTI_AFFINITY,
        )
        for at in range(np.uint64(len(rows))):
            domain = domain_of[np.uint64(rows[at])]
            count = counts[domain]
            refused[at] |= (count < least) | (count > highest) | ((domain == MISSING) & needs_label)


@kernel
def add_scores(
    totals: Ints, rows: Ints, rules: Ints, nodes: int, spread_weight: int, affinity_weight: int
) -> None:
    """Add the weighted spread and affinity scores. Spread rules must come first in `rules`."""
    raw, sums = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    for k in range(len(rules)):
        domain_of, counts = (
            ints_at(rules[k, DOMAIN_OF], nodes),
            ints_at(rules[k, COUNTS], rules[k, CELLS]),
        )
        if rules[k, KIND] == SOFT_SPREAD:
            add_spread_counts(
                raw, rows, flags_at(rules[k, IS_SCORED], nodes),
                flags_at(rules[k, LABELLED], nodes),
                ints_at(rules[k, LABELS], nodes), rules[k, FLAG],
                domain_of, counts, rules[k, AMOUNT],
            )  # fmt: skip
        else:
            add_weighted(sums, rows, domain_of, counts, rules[k, AMOUNT])
    if rules[0, KIND] == SOFT_SPREAD:
        add_multiple(
            totals, normalize_spread(raw, rows, flags_at(rules[0, IS_SCORED], nodes)), spread_weight
        )
    if rules[-1, KIND] != SOFT_SPREAD:
        add_multiple(totals, scale_to_range(sums), affinity_weight)
