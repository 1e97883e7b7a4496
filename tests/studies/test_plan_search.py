"""The search alone, against trying every size."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from sim.studies.plan.search import Search
from tests.properties import examples


def oracle(test):
    return lambda candidates: [test(sizes) for sizes in candidates]


def cheapest(prices, ample, guess, screen, enough):
    search = Search(prices, (10**5,) * len(prices))
    return search.cheapest(ample, guess, oracle(screen), oracle(enough))


@examples(150)
@given(st.integers(0, 5000), st.integers(0, 300), st.integers(0, 9000), st.integers(0, 9000))
def test_one_pool_gets_the_least_that_is_enough(first, more, spare, guess):
    need = first + more
    found = cheapest(
        [1], (need + spare,), (guess,), lambda s: s[0] >= first, lambda s: s[0] >= need
    )
    assert found == (need,)


@examples(150)
@given(st.tuples(*[st.integers(1, 9)] * 2), st.tuples(*[st.integers(3, 9)] * 2), st.integers(1, 36))
def test_two_small_pools_cost_the_least_possible(prices, room, demand):
    def total(sizes, each):
        return sum(n * one for n, one in zip(sizes, each, strict=True))

    def enough(sizes):
        return total(sizes, room) >= demand

    alone = tuple(-(-demand // each) for each in room)
    found = cheapest(prices, tuple(2 * n for n in alone), alone, enough, enough)
    least = min(total(sizes, prices) for sizes in product(range(13), repeat=2) if enough(sizes))
    assert enough(found) and total(found, prices) == least


@examples(150)
@given(st.tuples(*[st.integers(0, 400)] * 3), st.integers())
def test_even_with_noise_the_answer_passes_and_no_pool_can_lose_a_node(needs, salt):
    def enough(sizes):
        luck = hash((sizes, salt)) % 7
        return all(n >= need + luck * (need > 0) for n, need in zip(sizes, needs, strict=True))

    found = cheapest([1, 2, 3], (900,) * 3, (300,) * 3, enough, enough)
    assert enough(found)
    for pool, size in enumerate(found):
        assert not size or not enough((*found[:pool], size - 1, *found[pool + 1 :]))
