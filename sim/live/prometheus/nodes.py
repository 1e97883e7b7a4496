"""Reads when each node was there, and its size, labels and taints over time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.live.prometheus.dump import Dump
from sim.live.prometheus.names import quantity
from sim.live.prometheus.queries import HOUR, Period, Queries
from sim.live.prometheus.scrapes import ALLOCATABLE, Scrapes
from sim.objects.meta import HOSTNAME, ZONE

_LABELS, _INFO, _CREATED = "kube_node_labels", "kube_node_info", "kube_node_created"
_TAINT, _CORDONED = "kube_node_spec_taint", "kube_node_spec_unschedulable"
# These are the metrics, each with the beginnings of the labels that are about the node.
_METRICS = {
    ALLOCATABLE: ("resource",),
    _CREATED: (),
    _INFO: ("provider_id",),
    _LABELS: ("label_",),
    _TAINT: ("key", "value", "effect"),
    _CORDONED: (),
}
_ZONE_OF_MACHINE = re.compile(r"(?:aws|gce)://[^/]*/([^/]+)/.+")
_LONGEST_HOLE = 600  # Without its creation time, a node that is missing for longer has gone.


class _Fact(NamedTuple):
    """What one sample says about a node."""

    metric: str
    labels: tuple[tuple[str, str], ...]
    value: float


@dataclass(eq=False)
class NodeLife:
    """One node from its creation to its end, with its manifest from each time on."""

    name: str
    versions: list[tuple[float, dict[str, Any]]]
    end: float

    @property
    def start(self) -> float:
        return self.versions[0][0]

    def usual(self, until: float) -> dict[str, Any]:
        """Return the manifest that the node had for the longest time."""
        ends = [*(time for time, _ in self.versions[1:]), min(self.end, until)]
        pairs = zip(self.versions, ends, strict=True)
        return max(pairs, key=lambda pair: pair[1] - pair[0][0])[0][1]


class NodeReader:
    """Collects the periods in which each fact about each node was exported."""

    def __init__(self, queries: Queries, scrapes: Scrapes, dump: Dump) -> None:
        self._queries, self._scrapes, self._dump = queries, scrapes, dump
        self._periods: dict[str, dict[_Fact, list[list[float]]]] = defaultdict(dict)

    def read(self, day: Period) -> None:
        """Read a day by the hour, and read single samples only for the hours with a change."""
        queries, full = self._queries, int(HOUR / self._scrapes.interval) - 1
        for metric in _METRICS:
            series = f"{queries.series(metric)}[1h]"
            count = f"count_over_time({series})"
            # Of these metrics none is negative, so -1 can stand for an hour with a change.
            steady = f"max_over_time({series}) and {count} >= {full} and changes({series}) == 0"
            found, changed = list[tuple[float, float, str, _Fact]](), defaultdict(set)
            for each in queries.steps(f"({steady}) or {count} * 0 - 1", day, HOUR):
                node, labels = _about(metric, each.metric)
                for time, value in each.values:
                    if value < 0:
                        changed[int(time)].add(node)
                    else:
                        found.append((time - HOUR, time, node, _Fact(metric, labels, value)))
            for hour, nodes in changed.items():
                found += self._sampled(metric, nodes, hour)
            for first, last, node, fact in sorted(found):
                self._extend(self._periods[node].setdefault(fact, []), first, last)

    def lives(self) -> list[NodeLife]:
        lives = (life for name in sorted(self._periods) if name for life in self._lives_of(name))
        return [x for x in lives if x.start < self._scrapes.end and x.end > self._scrapes.start]

    def _sampled(
        self, metric: str, nodes: set[str], hour: int
    ) -> Iterator[tuple[float, float, str, _Fact]]:
        for matcher in self._queries.one_of("node", nodes):
            series = self._queries.series(metric, matcher)
            for each in self._queries.samples(series, (hour - HOUR, hour)):
                node, labels = _about(metric, each.metric)
                by_value = defaultdict[float, list[list[float]]](list)
                for time, value in each.values:
                    self._extend(by_value[value], time, time)
                for value, periods in by_value.items():
                    fact = _Fact(metric, labels, value)
                    yield from ((first, last, node, fact) for first, last in periods)

    def _extend(self, periods: list[list[float]], first: float, last: float) -> None:
        if periods and first - periods[-1][1] < 1.5 * self._scrapes.interval:
            periods[-1][1] = max(periods[-1][1], last)
        else:
            periods.append([first, last])

    def _states(self, name: str) -> Iterator[tuple[float, list[_Fact]]]:
        """Yield the facts that hold from each change on, with the newest last."""
        changes = sorted(
            change
            for fact, periods in self._periods[name].items()
            for first, last in periods
            for change in ((first, True, fact), (last + self._scrapes.interval, False, fact))
        )
        facts: dict[_Fact, None] = {}
        for index, (time, begins, fact) in enumerate(changes):
            if begins:
                facts[fact] = None
            else:
                del facts[fact]
            # Changes that are closer than scrapes are one, which jitter has drawn apart.
            following = changes[index + 1][0] if index + 1 < len(changes) else float("inf")
            if following - time > self._scrapes.interval / 2:
                yield time, list(facts)

    def _lives_of(self, name: str) -> list[NodeLife]:
        """Follow a name through the scrapes. It may have been that of several nodes in turn."""
        scrapes, lives = self._scrapes, list[NodeLife]()
        identity, last_seen = None, None
        for time, facts in self._states(name):
            if not any(fact.metric == ALLOCATABLE for fact in facts):
                if lives and last_seen is None:
                    last_seen = time - scrapes.interval
                    lives[-1].end = scrapes.gone_at(last_seen)
                continue
            created = next((f.value for f in reversed(facts) if f.metric == _CREATED), None)
            if created and identity:
                is_new = created != identity
            else:
                hole = 0 if last_seen is None else time - scrapes.next_after(last_seen)
                is_new = not lives or hole > _LONGEST_HOLE
            manifest, since = self._manifest(name, facts), time - scrapes.interval / 2
            if is_new:
                since = min(created, time) if created else time - scrapes.interval
                if lives:
                    since = max(since, lives[-1].versions[-1][0] + 1)
                    lives[-1].end = min(lives[-1].end, since)
                lives.append(NodeLife(name, [(since, manifest)], float("inf")))
            elif manifest != lives[-1].versions[-1][1]:
                lives[-1].versions.append((since, manifest))
            identity, last_seen, lives[-1].end = created or identity, None, float("inf")
        return lives

    def _manifest(self, name: str, facts: list[_Fact]) -> dict[str, Any]:
        names = self._dump.names
        allocatable, labels, zone, spec = {"pods": "110"}, {}, {}, dict[str, Any]()
        for fact in facts:
            about = dict(fact.labels)
            if fact.metric == ALLOCATABLE:
                if not about["resource"].startswith("attachable_volumes"):
                    allocatable[names.key(about["resource"])] = quantity(fact.value)
            elif fact.metric == _LABELS:
                labels = names.labels(about, "label_")
            elif fact.metric == _TAINT:
                spec.setdefault("taints", []).append(about)
            elif fact.metric == _CORDONED:
                spec["unschedulable"] = bool(fact.value)
            elif machine := _ZONE_OF_MACHINE.fullmatch(about.get("provider_id", "")):
                zone = {ZONE: machine[1]}
        labels = self._dump.node_labels(name, zone | labels, allocatable, spec.get("taints", []))
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {HOSTNAME: name} | labels},
            "spec": {key: value for key, value in spec.items() if value},
            "status": {"allocatable": allocatable},
        }


def _about(metric: str, labels: dict[str, str]) -> tuple[str, tuple[tuple[str, str], ...]]:
    """Return a series' node, and those of its labels that tell of the node."""
    kept = sorted(item for item in labels.items() if item[0].startswith(_METRICS[metric]))
    return labels.get("node", ""), tuple(kept)
