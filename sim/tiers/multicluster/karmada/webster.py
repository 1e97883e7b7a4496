"""Webster's method of sharing out whole replicas by weight."""

from __future__ import annotations

import numpy as np

from sim.util.arrays import Ints


def webster(count: int, weights: Ints, rank: Ints) -> Ints:
    """As if each replica went in turn to the greatest weight / (2 * replicas so far + 1).

    Ties go to the one with fewer so far, then to the lower `rank`. Some weight is above 0.
    """
    given = np.zeros(len(weights), np.int64)
    if not count:
        return given
    cut = np.partition(weights, -count)[-count] if count < len(weights) else 0
    able = np.flatnonzero(weights >= max(cut, 1))
    if 3 * cut > weights[able].max():  # nobody's second turn comes before the last one's first
        given[able[np.lexsort((rank[able], -weights[able]))[:count]]] = 1
        return given
    heavy = weights[able].astype(np.float64)
    # Each result is within these bounds, so only the turns between them need sorting.
    part = heavy / heavy.sum()
    sure = (part * max(count - len(able), 0)).astype(np.int64)
    doubtful = (part * (count + len(able))).astype(np.int64) + 1 - sure
    whose = np.repeat(np.arange(len(able)), doubtful)
    so_far = np.arange(len(whose)) + (sure + doubtful - np.cumsum(doubtful))[whose]
    turns = np.lexsort((rank[able][whose], so_far, -heavy[whose] / (2 * so_far + 1)))
    given[able] = sure + np.bincount(whose[turns[: count - sure.sum()]], minlength=len(able))
    return given
