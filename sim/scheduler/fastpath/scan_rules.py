"""The fused kernel's spread constraints and pod affinity, as `orders` lists them."""

from __future__ import annotations

import numpy as np

from sim.cluster.topology import MISSING
from sim.scheduler.fastpath.kernel_args import (
    AMOUNT,
    APART,
    CELLS,
    COUNTS,
    CROWDING,
    FLAG,
    HIGHEST,
    JUDGED,
    KIND,
    LABELLED,
    LABELS,
    LEAST,
    NEAR,
    OF,
    SKEW,
)
from sim.scheduler.framework.verdicts import add_times
from sim.scheduler.plugins.inter_pod_affinity import add_weighted, stretched
from sim.scheduler.plugins.pod_topology_spread import add_crowding, fewest_first
from sim.util.arrays import Ints
from sim.util.jit import flags_at, ints_at, kernel, lean_kernel


@lean_kernel
def set_bounds(rules: Ints) -> None:
    """Each filter comes down to a range for the count in a node's domain."""
    friends = 0
    for k in range(len(rules)):
        counts, lowest = ints_at(rules[k, COUNTS], rules[k, CELLS] - 2), 0
        if rules[k, FLAG]:
            lowest = 2**61
            for at in range(np.uint64(len(counts))):
                lowest = min(lowest, counts[at])
                friends |= counts[at] if rules[k, KIND] == NEAR else 0
        rules[k, HIGHEST] = lowest + rules[k, AMOUNT] if rules[k, KIND] == SKEW else 0
    for k in range(len(rules)):
        if rules[k, KIND] == NEAR:  # the first pod of a group that wants to be near itself is free
            rules[k, LEAST], rules[k, HIGHEST] = friends > 0 or not rules[k, FLAG], 2**62


@lean_kernel
def mark_refused(lacks: Ints, rows: Ints, rules: Ints, nodes: int) -> None:
    for k in range(len(rules)):
        of, counts = ints_at(rules[k, OF], nodes), ints_at(rules[k, COUNTS], rules[k, CELLS])
        least, highest, needs_label = rules[k, LEAST], rules[k, HIGHEST], rules[k, KIND] != APART
        for at in range(np.uint64(len(rows))):
            domain = of[np.uint64(rows[at])]
            count = counts[domain]
            lacks[at] |= (count < least) | (count > highest) | ((domain == MISSING) & needs_label)


@kernel
def add_scores(
    totals: Ints, rows: Ints, rules: Ints, nodes: int, spread_weight: int, affinity_weight: int
) -> None:
    """The spread constraints come first."""
    raw, sums = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    for k in range(len(rules)):
        of, counts = ints_at(rules[k, OF], nodes), ints_at(rules[k, COUNTS], rules[k, CELLS])
        if rules[k, KIND] == CROWDING:
            add_crowding(
                raw, rows, flags_at(rules[k, JUDGED], nodes), flags_at(rules[k, LABELLED], nodes),
                ints_at(rules[k, LABELS], nodes), rules[k, FLAG], of, counts, rules[k, AMOUNT],
            )  # fmt: skip
        else:
            add_weighted(sums, rows, of, counts, rules[k, AMOUNT])
    if rules[0, KIND] == CROWDING:
        add_times(totals, fewest_first(raw, rows, flags_at(rules[0, JUDGED], nodes)), spread_weight)
    if rules[-1, KIND] != CROWDING:
        add_times(totals, stretched(sums), affinity_weight)
