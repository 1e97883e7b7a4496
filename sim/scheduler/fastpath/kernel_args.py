"""What the fused kernel is to do for the pods of one kin, as one table of integers.

The first row has the settings. Then come a row for each resource that must fit, each that is
scored and each that is balanced, and one for each topology rule. A rule holds the addresses of its
tally's arrays, since a kernel cannot be handed a list of any length cheaply.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from sim.cluster.topology import DomainCounts
from sim.util.arrays import Ints
from sim.util.jit import address_of

# The settings. The last four are the rows at which those parts begin.
WANTED, PRIORITY, MOST, EXACT, FIT_WEIGHT, BALANCE_WEIGHT = range(6)
SPREAD_WEIGHT, AFFINITY_WEIGHT, SCORED, BALANCED, FILTERS, SCORES = range(6, 12)
_WIDTH = 12
# A rule. The kernel works out LEAST and HIGHEST, the counts that a domain may have.
KIND, OF, COUNTS, CELLS, AMOUNT, FLAG, LEAST, HIGHEST, LABELLED, LABELS, JUDGED = range(11)
SKEW, APART, NEAR, CROWDING, WEIGHTED = range(5)

Rule = tuple[int, ...]


def table(settings: tuple[int, ...], *parts: list[Any]) -> Ints:
    """The parts are the needs, the scored and the balanced resources, filters and scores."""
    ends = list(accumulate(map(len, parts), initial=1))
    rows = [(*settings, *ends[1:-1]), *(row for part in parts for row in part)]
    return np.array([(*row, *[0] * (_WIDTH - len(row))) for row in rows], np.int64)


def spread_filters(state: Any) -> Iterator[Rule]:
    for each in state.hard:
        enough = each.domains.size >= each.given.min_domains
        yield _rule(SKEW, each.tally, each.given.max_skew - each.own, enough)


def spread_scores(state: Any) -> Iterator[Rule]:
    for each in state.soft:
        arrays = map(address_of, (each.labelled, each.labels.codes, state.scored))
        yield *_rule(CROWDING, each.tally, each.given.max_skew, each.kinds), 0, 0, *arrays


def affinity_filters(state: Any) -> Iterator[Rule]:
    yield from (_rule(NEAR, tally, 0, state.own_friend) for tally in state.near)
    yield from (_rule(APART, tally) for tally in (*state.apart, *state.unwelcome))


def affinity_scores(state: Any) -> Iterator[Rule]:
    return (_rule(WEIGHTED, tally, weight) for tally, weight in state.weighted)


def _rule(kind: int, tally: DomainCounts, amount: int = 0, flag: int = 0) -> Rule:
    """The plugin's state keeps the arrays alive, and whoever holds the table holds that."""
    return kind, *tally.addresses, len(tally.counts), amount, flag
