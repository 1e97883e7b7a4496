"""The search for the cheapest pool sizes that are enough. It knows nothing of simulations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, compress
from operator import le

Sizes = tuple[int, ...]
# An oracle tells which of some sizes are enough. It keeps its answers, and may work in parallel.
Oracle = Callable[[list[Sizes]], list[bool]]

# A free node gets this price, so that of two plans of one cost, the one with fewer of them wins.
_FREE = Fraction(1, 10**12)
_EVERY_STEP = 12  # If two pools allow no more trades than this, all are tried.
# Beyond this many nodes, a trade is tried only if it saves that share of the cost.
_LARGE = 100
_LEAST_SAVING = Fraction(1, 100)
_CURVE_STEP = 0.03


@dataclass(frozen=True)
class _Stage:
    """One of the two passes. The rough one stops within 1% of the edge, and the other at it."""

    enough: Oracle
    screen: Oracle
    rough: bool

    def precision(self, size: int) -> int:
        return max(1, int(size * _LEAST_SAVING)) if self.rough else 1

    @property
    def width(self) -> int:
        """How many sizes are tried at once. It is fixed, so the workers cannot change a plan."""
        return 2 if self.rough else 1


class Search:
    """Finds cheap sizes by shrinking each pool in turn, and by trading nodes between pools.

    More nodes are nearly always better, so it bisects. Since that is not certain, it returns
    only sizes that it has tried.
    """

    def __init__(self, prices: Sequence[float], limits: Sizes) -> None:
        self._prices = [Fraction(price).limit_denominator(10**9) or _FREE for price in prices]
        self._limits = limits
        self._dearest_first = sorted(range(len(limits)), key=lambda pool: -self._prices[pool])

    def cheapest(self, ample: Sizes, guess: Sizes, screen: Oracle, enough: Oracle) -> Sizes:
        """Find sizes that are enough, while one node fewer in any pool is not.

        `ample` must be enough. Most of the way is found with `screen`, which is quicker than
        `enough` and passes all that it passes.
        """
        screen = _monotone(screen)
        rough = self._search_roughly(_Stage(screen, screen, True), ample, guess)
        start = next(sizes for sizes in _growing(rough, ample) if enough([sizes])[0])
        return self._improve(_Stage(enough, screen, False), start, ample)

    def around(self, sizes: Sizes, sign: int) -> list[Sizes]:
        """List a few smaller (`sign` is -1) or larger (1) sizes, with the pools in proportion."""
        step = max(_CURVE_STEP, 1 / max(1, *sizes))
        shape = sizes if any(sizes) else (1,) * len(sizes)
        points = [
            tuple(
                max(0, min(limit, n + sign * round(k * step * part)))
                for n, part, limit in zip(sizes, shape, self._limits, strict=True)
            )
            for k in range(1, 3 if sum(sizes) > _LARGE else 4)
        ]
        return [point for point in dict.fromkeys(points) if point != sizes]

    def _cost(self, sizes: Sizes) -> Fraction:
        return sum((n * price for n, price in zip(sizes, self._prices, strict=True)), Fraction())

    def _search_roughly(self, stage: _Stage, ample: Sizes, guess: Sizes) -> Sizes:
        best = ample
        for pool in self._dearest_first:
            best = _shrink_pool(stage, best, pool, guess[pool], max(1, guess[pool] // 8))
            # At its very least, a pool spends all the waiting allowed and leaves the others none.
            if pool != self._dearest_first[-1]:
                best = resized(best, pool, best[pool] + int(2 * _LEAST_SAVING * best[pool]))
        if not stage.enough([best])[0]:
            best = next(sizes for sizes in _growing(best, ample) if stage.enough([sizes])[0])
        return self._improve(stage, best, ample)

    def _improve(self, stage: _Stage, best: Sizes, ample: Sizes) -> Sizes:
        """Shrink the pools and take the cheapest trade that passes, until none is left."""
        order = self._dearest_first
        while True:
            best = _shrink_all(stage, best, order)
            others = [] if stage.rough else self.around(best, -1)
            if stage.rough or sum(best) <= _LARGE:
                trades = list(self._trades(best, ample))
                others = list(dict.fromkeys([*others, *compress(trades, stage.screen(trades))]))
            cheaper = list(compress(others, stage.enough(others)))
            if not cheaper:
                return best
            before, best = best, min(cheaper, key=lambda sizes: (self._cost(sizes), sum(sizes)))
            # The pools that a trade has just grown are the last to be shrunk again.
            grew = [new > old for new, old in zip(best, before, strict=True)]
            order = sorted(order, key=grew.__getitem__)

    def _trades(self, sizes: Sizes, ample: Sizes) -> Iterator[Sizes]:
        """For sizes of the dearer of two pools, give the other all that still saves money."""
        prices = self._prices
        saving = self._cost(sizes) * _LEAST_SAVING if sum(sizes) > _LARGE else 0
        for pair in combinations(range(len(sizes)), 2):
            cheap, dear = sorted(pair, key=prices.__getitem__)
            budget = sizes[cheap] * prices[cheap] + sizes[dear] * prices[dear] - saving
            most = min(math.ceil(budget / prices[dear]) - 1, ample[dear])
            changes = [-n for n in _steps(sizes[dear])] + _steps(most - sizes[dear])
            for size in (sizes[dear] + change for change in changes):
                other = math.ceil((budget - size * prices[dear]) / prices[cheap]) - 1
                other = min(other, ample[cheap])
                if other >= 0 and (size > sizes[dear] or other > sizes[cheap]):
                    yield resized(resized(sizes, dear, size), cheap, other)


def resized(sizes: Sizes, pool: int, size: int) -> Sizes:
    return (*sizes[:pool], size, *sizes[pool + 1 :])


def _monotone(enough: Oracle) -> Oracle:
    """Wrap an oracle, so that sizes that are nowhere larger than a known miss fail unasked."""
    known: dict[Sizes, bool] = {}

    def answers(candidates: list[Sizes]) -> list[bool]:
        misses = [sizes for sizes, passes in known.items() if not passes]
        undecided = [s for s in candidates if not any(all(map(le, s, miss)) for miss in misses)]
        known.update(zip(undecided, enough(undecided), strict=True))
        return [known.get(sizes, False) for sizes in candidates]

    return answers


def _shrink_all(stage: _Stage, sizes: Sizes, order: list[int]) -> Sizes:
    """Shrink each pool in turn, until none shrinks.

    It is rare that a pool can lose nodes because another has, so later rounds start with one
    node.
    """
    scale = 1 if stage.rough else 0.5
    while True:
        before = sizes
        for pool in order:
            step = max(1, int(sizes[pool] * _LEAST_SAVING * scale))
            sizes = _shrink_pool(stage, sizes, pool, sizes[pool] - step, step)
        if sizes == before or stage.rough:
            return sizes
        scale = 0


def _shrink_pool(stage: _Stage, sizes: Sizes, pool: int, guess: int, step: int) -> Sizes:
    """Find one pool's least size: stride from the guess until the answer changes, then bisect."""
    too_few, enough, width = -1, sizes[pool], stage.width
    tries = [max(0, min(guess, enough - 1) - k * step) for k in range(width)]
    while enough - too_few > stage.precision(enough):
        tries = sorted({size for size in tries if too_few < size < enough})
        if not tries:
            tries = [too_few + (enough - too_few) * (k + 1) // (width + 1) for k in range(width)]
            continue
        passes = stage.enough([resized(sizes, pool, size) for size in tries])
        enough = min((n for n, good in zip(tries, passes, strict=True) if good), default=enough)
        too_few = max((size for size in tries if size < enough), default=too_few)
        step *= 2
        strides = [(k + 1) * step for k in range(width)]
        if too_few < 0:
            tries = [max(0, enough - stride) for stride in strides]
        else:
            far = enough == sizes[pool] and enough - too_few > (width + 1) * step
            tries = [too_few + stride for stride in strides] if far else []
    return resized(sizes, pool, enough)


def _growing(sizes: Sizes, ample: Sizes) -> Iterator[Sizes]:
    """Yield sizes from `sizes` up to `ample`, in ever longer steps."""
    yield sizes
    for power in range(max(ample).bit_length()):
        yield tuple(
            max(n, min(most, n + (math.ceil(n * _LEAST_SAVING) << power)))
            for n, most in zip(sizes, ample, strict=True)
        )
    yield ample


def _steps(most: int) -> list[int]:
    """Choose the numbers of nodes, up to `most`, by which a trade changes a pool."""
    if most <= _EVERY_STEP:
        return list(range(1, most + 1))
    small = (1, 2, 3, 4, most // 2) if most <= _LARGE else ()
    return sorted({*small, most // 16, most // 4, most} - {0})
