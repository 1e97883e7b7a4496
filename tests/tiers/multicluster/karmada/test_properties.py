"""Each shortcut agrees with its slow, obvious twin, and no history breaks the accounts."""

from collections import Counter
from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.tiers.multicluster.karmada.scheduler.division import webster
from sim.tiers.multicluster.karmada.scheduler.spread import Region, choose_regions
from tests.manifests import deployment
from tests.properties import examples
from tests.tiers.multicluster.karmada.builders import (
    AGGREGATED,
    DYNAMIC,
    cluster,
    preempting,
    with_nodes,
)


@examples(300)
@given(st.integers(0, 60), st.lists(st.integers(0, 12), min_size=1, max_size=9).filter(any))
def test_webster_gives_what_one_replica_at_a_time_gives(count, weights):
    expected, places = [0] * len(weights), range(len(weights))
    for _ in range(count):
        turns = [(Fraction(weights[i], 2 * expected[i] + 1), -expected[i], -i) for i in places]
        expected[-max(turns)[2]] += 1
    assert webster(count, np.array(weights), np.array(places)).tolist() == expected


def by_listing_every_set(regions, least, most, clusters):
    def size(chosen):
        return sum(len(each.clusters) for each in chosen)

    def sets(chosen, rest):
        if len(chosen) >= least and size(chosen) >= clusters:
            yield sorted(chosen, key=lambda each: (-each.score, each.name))
        elif len(chosen) < most:
            for number, region in enumerate(rest):
                yield from sets([*chosen, region], rest[number + 1 :])

    ordered = sorted(regions, key=lambda each: (len(each.clusters), -each.score, each.name))
    found = sorted(sets([], ordered), key=lambda s: (-sum(each.score for each in s), -size(s)))
    best = found[0] if found else []
    for other in found:
        if best[: len(other)] == other:
            best = other
    return best


@examples(500)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(1, 4)), min_size=1, max_size=7),
    st.tuples(st.integers(1, 3), st.integers(0, 5), st.integers(1, 9)),
)
def test_regions_are_those_that_listing_every_set_gives(sizes, bounds):
    regions = [Region(f"r{n}", score, range(count)) for n, (score, count) in enumerate(sizes)]
    assert choose_regions(regions, *bounds) == by_listing_every_set(regions, *bounds)


class Idle(sim.KarmadaPlugin):
    """This plugin does nothing, but any user's plugin makes shares be reprieved one at a time."""

    def filter(self, binding, clusters):
        return True


TWO_AT_MOST = {"spreadConstraints": [{"maxGroups": 2}]}
# A workload's number, which sets its size and priority, and its replicas; None deletes it.
STEPS = st.tuples(st.integers(0, 7), st.none() | st.integers(0, 6) | st.integers(1, 3))


@examples(40)
@given(
    st.lists(st.tuples(st.integers(2, 10), st.booleans()), min_size=1, max_size=3),
    st.sampled_from([DYNAMIC, AGGREGATED, DYNAMIC | TWO_AT_MOST, AGGREGATED | TWO_AT_MOST]),
    st.lists(STEPS, min_size=4, max_size=12),
)
def test_no_history_overfills_a_cluster_or_loses_a_replica(members, placement, steps):
    sizes = {f"m{number}": cpu for number, (cpu, _) in enumerate(members)}
    objects = preempting(placement)
    for name, (cpu, has_nodes) in zip(sizes, members, strict=True):
        objects += with_nodes(name, cpu) if has_nodes else [cluster(name, cpu)]
    fast, slow, wanted = sim.Simulation(), sim.Simulation(plugins=[Idle]), {}
    for each in (fast, slow):
        each.apply(objects)
    for number, replicas in steps:
        workload = deployment(f"w{number}", replicas, 1 + number % 2, priority=number // 2)
        wanted[f"Deployment/default/w{number}"] = replicas, 1 + number % 2
        for each in (fast, slow):
            (each.delete if replicas is None else each.apply)(workload)
            each.advance(1200)
        assert fast.state() == slow.state()
        used = Counter()
        for key, binding in fast.state()["bindings"].items():
            count, cpu = wanted[key]
            total = sum(binding["replicas"].values())
            assert total == count if binding["scheduled"] else total <= count
            used.update({name: n * cpu for name, n in binding["replicas"].items()})
        assert all(used[name] <= cpu for name, cpu in sizes.items())
        for name, member in fast.state()["clusters"].items():
            bindings = fast.state()["bindings"].values()
            given = sum(binding["replicas"].get(name, 0) for binding in bindings)
            assert [pod["node"] for pod in member["pods"].values()] == [f"{name}-0"] * given
