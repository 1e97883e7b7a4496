"""The vectorised metrics against slow, obvious ones that look at every second in turn."""

from collections import Counter
from statistics import fmean, pstdev
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.objects.meta import HOSTNAME, QUEUE, ZONE
from sim.objects.values.taints import UNREACHABLE
from tests.properties import examples
from tests.results.metrics.ledgers import History, shape

END = 12
FOR_EVER = 99


class Machine(NamedTuple):
    cpu: int
    zone: str
    pool: str
    taint: str


class Stay(NamedTuple):
    app: str
    node: str
    cpu: int
    new_cpu: int
    resized: int
    start: int
    terminating: int
    end: int


APPS = {
    "plain": {},
    "pinned": {"nodeSelector": {"schedsim.io/pool": "x"}},
    "tolerant": {"tolerations": [{"key": "dedicated", "operator": "Exists"}]},
    "spread": {
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": ZONE,
                "whenUnsatisfiable": "DoNotSchedule",
                "nodeTaintsPolicy": "Honor",
                "labelSelector": {
                    "matchExpressions": [
                        {"key": "app", "operator": "In", "values": ["spread", "plain"]}
                    ]
                },
            }
        ]
    },
}

times = st.integers(0, END)
names = st.sampled_from(["n1", "n2", "n3", "n4"])
machines = st.builds(
    Machine,
    st.sampled_from([4, 8]),
    st.sampled_from(["a", "b", "c", ""]),
    st.sampled_from(["x", "y"]),
    st.sampled_from(["", "", "", "dedicated", UNREACHABLE]),
)


@st.composite
def stays(draw):
    start = draw(times)
    later = st.integers(start, END) | st.just(FOR_EVER)
    terminating, end = sorted([draw(later), draw(later)])
    cpus = st.integers(1, 3)
    app = draw(st.sampled_from(list(APPS)))
    return Stay(app, draw(names), draw(cpus), draw(cpus), draw(later), start, terminating, end)


@st.composite
def worlds(draw):
    first = [(0, name, draw(machines)) for name in ("n1", "n2", "n3")]
    later = draw(st.lists(st.tuples(times, names, st.none() | machines), max_size=5))
    changes = first + sorted(later, key=lambda change: change[0])
    window = sorted([draw(times), draw(times)])
    return World(changes, draw(st.lists(stays(), min_size=2, max_size=12)), tuple(window))


class World(NamedTuple):
    changes: list
    stays: list
    window: tuple

    def result(self):
        history = History()
        for time, name, now in self.changes:
            if now is None:
                history.delete_node(name, time)
            else:
                taints = [{"key": now.taint, "effect": "NoSchedule"}] if now.taint else []
                history.node(name, time, now.cpu, zone=now.zone, pool=now.pool, taints=taints)
        for stay in self.stays:
            same = {"labels": {QUEUE: stay.app}, **APPS[stay.app]}
            pod = history.pod(
                shape(stay.app, stay.cpu, **same),
                stay.node,
                stay.start,
                terminating=None if stay.terminating == FOR_EVER else stay.terminating,
                end=None if stay.end == FOR_EVER else stay.end,
            )
            if stay.resized != FOR_EVER:
                history.reshape(pod, stay.resized, shape(stay.app, stay.new_cpu, **same))
        return history.result(self.window, END)

    def nodes(self, time):
        latest = {name: now for at, name, now in self.changes if at <= time}
        return {name: now for name, now in latest.items() if now}

    def used(self, name, time, app=None):
        return sum(
            stay.new_cpu if time >= stay.resized else stay.cpu
            for stay in self.stays
            if stay.node == name and stay.start <= time < stay.end and app in (None, stay.app)
        )

    def utilization(self, chosen=lambda node: True, app=None):
        used, offered = [], []
        for time in range(END + 1):
            nodes = {name: node for name, node in self.nodes(time).items() if chosen(node)}
            used.append(sum(self.used(name, time, app) for name in nodes))
            offered.append(sum(node.cpu for node in nodes.values()))
        shares = [a / b if b else None for a, b in zip(used, offered, strict=True)]
        start, end = self.window
        total = sum(offered[start:end])
        mean = sum(used[start:end]) / total if total else None
        return {
            "allocatable": offered[END],
            "mean": mean if start < end else shares[END],
            "peak": max((share for share in shares[start:] if share is not None), default=None),
            "final": shares[END],
            "hours": sum(used[:END]) / 3600,
        }

    def skew(self, app, key, time):
        constrained = (app, key) == ("spread", ZONE)
        domains = {}
        for name, node in self.nodes(time).items():
            repelled = node.taint if constrained else node.taint == "dedicated"
            if (repelled and app != "tolerant") or (app == "pinned" and node.pool != "x"):
                continue
            if domain := node.zone if key == ZONE else name:
                domains[name] = domain
        live = [
            stay
            for stay in self.stays
            if stay.start <= time < stay.terminating and stay.node in self.nodes(time)
        ]
        if not any(stay.app == app for stay in live):
            return 0
        picked = ("spread", "plain") if constrained else (app,)
        counts = Counter(dict.fromkeys(domains.values(), 0))
        counts.update(domains[s.node] for s in live if s.app in picked and s.node in domains)
        return max(counts.values(), default=0) - min(counts.values(), default=0)

    def seconds(self):
        return range(*self.window) or [END]


@examples(120)
@given(worlds())
def test_utilization(world):
    result = world.result()
    summary = result.summary()
    whole = summary["utilization"]["cpu"]
    expected = world.utilization()
    assert {name: whole[name] for name in expected} == pytest.approx(expected)
    for name, part in summary["pools"].items():
        expected = world.utilization(lambda node, name=name: node.pool == name)
        assert part["utilization"]["cpu"] == pytest.approx(expected)
    for name, part in summary["zones"].items():
        expected = world.utilization(lambda node, name=name: node.zone == name)
        assert part["utilization"]["cpu"] == pytest.approx(expected)
    for name, group in result.summary(by="queue").items():
        assert group["utilization"]["cpu"] == pytest.approx(world.utilization(app=name))


@examples(120)
@given(worlds())
def test_imbalance_and_unusable_capacity(world):
    found = world.result().summary()["utilization"]["cpu"]
    needs = [stay.cpu if stay.resized == FOR_EVER else stay.new_cpu for stay in world.stays]
    deviations, lost, offered = [], 0, 0
    for time in world.seconds():
        nodes = world.nodes(time)
        if nodes:
            deviations.append(pstdev(world.used(n, time) / node.cpu for n, node in nodes.items()))
        for name, node in nodes.items():
            free = max(node.cpu - world.used(name, time), 0)
            lost += free * fmean(need > free or node.taint == UNREACHABLE for need in needs)
            offered += node.cpu
    assert found["unusable"] == (pytest.approx(lost / offered) if offered else None)
    if deviations:
        assert found["imbalance"] == pytest.approx(fmean(deviations), abs=1e-5)


@examples(120)
@given(worlds())
def test_skew(world):
    found = world.result().summary()["skew"]["by_workload"]
    for app, size in Counter(stay.app for stay in world.stays).items():
        rows = found.get(f"app/default/{app}", {})
        assert (HOSTNAME in rows) == (size > 1)
        for key, row in rows.items():
            skews = [world.skew(app, key, time) for time in range(END + 1)]
            start = world.window[0]
            constrained = (app, key) == ("spread", ZONE)
            above = sum(skew > 1 for skew in skews[start:END])
            assert row == {
                "max": max(skews[start:]),
                "mean": pytest.approx(fmean(skews[time] for time in world.seconds())),
                "final": skews[END],
                "seconds_above_max_skew": above if constrained else None,
                "max_skew": 1 if constrained else None,
            }
