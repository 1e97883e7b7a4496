"""The search for the cheapest pool sizes that are enough. It knows nothing of simulations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, compress
from operator import le

Sizes = tuple[int, ...]
# Which of these sizes are enough. It remembers, and may try a list in parallel.
Oracle = Callable[[list[Sizes]], list[bool]]

_FREE = Fraction(1, 10**12)  # of two plans that cost the same, the one with fewer free nodes wins
_EVERY_STEP = 12  # so many trades between two pools are all tried
_LARGE = 100  # nodes; beyond them, a trade is not worth its runs unless it saves `_WORTH`
_WORTH = Fraction(1, 100)
_CURVE_STEP = 0.03


@dataclass(frozen=True)
class _Stage:
    enough: Oracle
    screen: Oracle
    rough: bool

    def grain(self, size: int) -> int:
        return max(1, int(size * _WORTH)) if self.rough else 1

    @property
    def width(self) -> int:
        """Sizes tried at once. It is fixed, so that the number of workers cannot change a plan."""
        return 2 if self.rough else 1


class Search:
    """More nodes are nearly always better, so it bisects; but it returns only what was tried."""

    def __init__(self, prices: Sequence[float], limits: Sizes) -> None:
        self._prices = [Fraction(price).limit_denominator(10**9) or _FREE for price in prices]
        self._limits = limits
        self._dearest_first = sorted(range(len(limits)), key=lambda pool: -self._prices[pool])

    def cheapest(self, ample: Sizes, guess: Sizes, screen: Oracle, enough: Oracle) -> Sizes:
        """Sizes that are enough, while one node fewer in any pool is not. `ample` is enough.

        Most of the way is found with `screen`, which is quicker and passes all that `enough` does.
        """
        screen = _monotone(screen)
        rough = self._roughly(_Stage(screen, screen, True), ample, guess)
        start = next(sizes for sizes in _growing(rough, ample) if enough([sizes])[0])
        return self._improved(_Stage(enough, screen, False), start, ample)

    def around(self, sizes: Sizes, sign: int) -> list[Sizes]:
        """A few steps smaller or larger, with the pools kept in proportion."""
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

    def _roughly(self, stage: _Stage, ample: Sizes, guess: Sizes) -> Sizes:
        best = ample
        for pool in self._dearest_first:
            best = _lowered(stage, best, pool, guess[pool], max(1, guess[pool] // 8))
            # At its very least, a pool spends all the waiting allowed and leaves the others none.
            if pool != self._dearest_first[-1]:
                best = resized(best, pool, best[pool] + int(2 * _WORTH * best[pool]))
        if not stage.enough([best])[0]:
            best = next(sizes for sizes in _growing(best, ample) if stage.enough([sizes])[0])
        return self._improved(stage, best, ample)

    def _improved(self, stage: _Stage, best: Sizes, ample: Sizes) -> Sizes:
        order = self._dearest_first
        while True:
            best = _tightened(stage, best, order)
            others = [] if stage.rough else self.around(best, -1)
            if stage.rough or sum(best) <= _LARGE:
                trades = list(self._trades(best, ample))
                others = list(dict.fromkeys([*others, *compress(trades, stage.screen(trades))]))
            cheaper = list(compress(others, stage.enough(others)))
            if not cheaper:
                return best
            before, best = best, min(cheaper, key=lambda sizes: (self._cost(sizes), sum(sizes)))
            order = sorted(
                order, key=[new > old for new, old in zip(best, before, strict=True)].__getitem__
            )

    def _trades(self, sizes: Sizes, ample: Sizes) -> Iterator[Sizes]:
        """For sizes of the dearer of two pools, the most of the other that still saves money."""
        prices = self._prices
        saving = self._cost(sizes) * _WORTH if sum(sizes) > _LARGE else 0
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
    """Takes it that what is smaller in every pool than a miss is a miss, and spares the run."""
    known: dict[Sizes, bool] = {}

    def answers(candidates: list[Sizes]) -> list[bool]:
        misses = [sizes for sizes, passes in known.items() if not passes]
        open_ = [s for s in candidates if not any(all(map(le, s, miss)) for miss in misses)]
        known.update(zip(open_, enough(open_), strict=True))
        return [known.get(sizes, False) for sizes in candidates]

    return answers


def _tightened(stage: _Stage, sizes: Sizes, order: list[int]) -> Sizes:
    """It is by chance, if at all, that a pool can lose nodes because another has."""
    first = True
    while True:
        before = sizes
        for pool in order:
            step = max(1, int(sizes[pool] * _WORTH * (1 if stage.rough else first / 2)))
            sizes = _lowered(stage, sizes, pool, sizes[pool] - step, step)
        if sizes == before or stage.rough:
            return sizes
        first = False


def _lowered(stage: _Stage, sizes: Sizes, pool: int, guess: int, step: int) -> Sizes:
    """Stride away from the guess until the answer changes, then divide what is between."""
    short, enough, width = -1, sizes[pool], stage.width
    tries = [max(0, min(guess, enough - 1) - k * step) for k in range(width)]
    while enough - short > stage.grain(enough):
        tries = sorted({size for size in tries if short < size < enough})
        if not tries:
            tries = [short + (enough - short) * (k + 1) // (width + 1) for k in range(width)]
            continue
        passes = stage.enough([resized(sizes, pool, size) for size in tries])
        enough = min((n for n, good in zip(tries, passes, strict=True) if good), default=enough)
        short = max((size for size in tries if size < enough), default=short)
        step *= 2
        strides = [(k + 1) * step for k in range(width)]
        if short < 0:
            tries = [max(0, enough - stride) for stride in strides]
        else:
            far = enough == sizes[pool] and enough - short > (width + 1) * step
            tries = [short + stride for stride in strides] if far else []
    return resized(sizes, pool, enough)


def _growing(sizes: Sizes, ample: Sizes) -> Iterator[Sizes]:
    """From `sizes` to `ample`, in ever longer steps."""
    yield sizes
    for power in range(max(ample).bit_length()):
        yield tuple(
            max(n, min(most, n + (math.ceil(n * _WORTH) << power)))
            for n, most in zip(sizes, ample, strict=True)
        )
    yield ample


def _steps(most: int) -> list[int]:
    if most <= _EVERY_STEP:
        return list(range(1, most + 1))
    small = (1, 2, 3, 4, most // 2) if most <= _LARGE else ()
    return sorted({*small, most // 16, most // 4, most} - {0})
