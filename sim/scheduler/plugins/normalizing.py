"""Several plugins normalize their scores in the same way."""

from __future__ import annotations

import numpy as np

from sim.scheduler.framework.interface import MAX_SCORE
from sim.util.arrays import Ints
from sim.util.jit import kernel


@kernel
def share_of_highest(scores: Ints) -> Ints:
    """Return each score as a whole percentage of the highest."""
    highest = 1
    for score in scores:
        highest = max(highest, score)
    shares = np.empty(len(scores), np.int64)
    for i in range(len(scores)):
        shares[i] = MAX_SCORE * scores[i] // highest
    return shares
