"""The columnar cycles agree with a slow twin that judges one cluster at a time."""

from collections import Counter
from fractions import Fraction
from math import floor

from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import started
from tests.properties import examples
from tests.tiers.multicluster.fleet.builders import member, needs, placement, sorted_by

labels = st.dictionaries(st.sampled_from(["zone", "rack"]), st.sampled_from("abc"))
fleets = st.lists(st.tuples(labels, st.none() | st.integers(0, 8)), max_size=12)
constraints = st.lists(
    st.fixed_dictionaries(
        {
            "topologyKey": st.sampled_from(["zone", "rack"]),
            "maxSkew": st.integers(1, 2),
            "whenUnsatisfiable": st.sampled_from(["DoNotSchedule", "ScheduleAnyway"]),
        }
    ),
    max_size=2,
)


class Onlooker(sim.FleetPlugin):
    """This plugin does nothing, but it might read the picks, so the cycles run one by one."""

    def filter(self, placement, members, state):
        return True


def spread_score(name, fleet, bound, rules):
    """Work out a cluster's spread score, or return None if the cluster is refused."""
    score = 0
    for rule in rules:
        domain_of = {
            n: own[rule["topologyKey"]]
            for n, (own, _) in fleet.items()
            if rule["topologyKey"] in own
        }
        if name not in domain_of:
            continue
        counts = Counter(dict.fromkeys(domain_of.values(), 0))
        counts.update(domain_of[n] for n in bound if n in domain_of)
        before = max(counts.values()) - min(counts.values())
        counts[domain_of[name]] += 1
        after = max(counts.values()) - min(counts.values()) if len(counts) > 1 else 1
        if after > rule["maxSkew"] and rule["whenUnsatisfiable"] == "DoNotSchedule":
            return None
        score += -1000 if after > rule["maxSkew"] else before - after
    return score


def slowly(fleet, wanted, rules, least, weight):
    sizes = [size for _, size in fleet.values() if size is not None]
    bound = {}
    while len(bound) < wanted:
        ranked = []
        for name, (_, size) in fleet.items():
            spread = spread_score(name, fleet, bound, rules)
            if name not in bound and size is not None and size >= least and spread is not None:
                exact = Fraction(size - min(sizes), max(sizes) - min(sizes) or 1) * abs(weight)
                ranked.append((spread, floor(exact + 0.5) * (1 if weight > 0 else -1), name))
        if not ranked:
            break
        spread, affinity, name = max(ranked)
        bound[name] = {"affinity": affinity, "topologySpread": spread}
    return bound


@examples(150)
@given(fleets, st.integers(0, 9), constraints, st.integers(0, 3), st.sampled_from([-7, 1, 100]))
def test_picks_and_scores_are_those_of_the_slow_twin(rows, wanted, rules, least, weight):
    fleet = {f"c{number}": row for number, row in enumerate(rows)}
    members = [
        member(n, own, {} if size is None else {"size": size}) for n, (own, size) in fleet.items()
    ]
    both = (
        needs(("size", "Ge", least))["clusterAffinity"]
        | sorted_by("size", weight=weight)["clusterAffinity"]
    )
    policy = placement(
        n=wanted, affinity={"clusterAffinity": both}, topologySpreadConstraints=rules
    )
    expected = slowly(fleet, wanted, rules, least, weight)
    for plugins in ([], [Onlooker]):
        assert started(*members, policy, plugins=plugins).state()["placements"]["web"] == {
            "clusters": sorted(expected),
            "fulfilled": len(expected) == wanted,
            "scores": expected,
        }
