"""The choice of a node for one of Volcano's pods, through kube-scheduler's `Cycle`."""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.streams import Streams
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import VOLCANO
from sim.objects.releases import RELEASES
from sim.scheduler.config.registry import PHYSICAL
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.interface import POINTS, REASON, UNRESOLVABLE, Plugin, points_of
from sim.scheduler.framework.profile import Layout, RunningProfile
from sim.scheduler.plugins.simple import DefaultBinder, PrioritySort
from sim.scheduler.ties import TieBreaker
from sim.tiers.volcano.config import NETWORK_TOPOLOGY, VolcanoConfiguration
from sim.tiers.volcano.plugins import binpack, nodeorder, predicates
from sim.tiers.volcano.plugins.network_topology import NetworkTopologyAware
from sim.tiers.volcano.topology.kinds import HyperNode
from sim.tiers.volcano.topology.tree import Tree
from sim.util.arrays import Ints, Numbers

_BUILT_ON = RELEASES["1.36"]


class Placement:
    """The filters and scores of one configuration, and the actions' searches with them."""

    def __init__(
        self, cluster: Cluster, config: VolcanoConfiguration, streams: Streams, ties: TieBreaker
    ) -> None:
        self.cluster = cluster
        self.ties = ties
        self.future_idle = predicates.FutureIdle()
        self._tree: tuple[int, Tree] | None = None
        option = config.plugin(NETWORK_TOPOLOGY)
        self.network = NetworkTopologyAware(option, self.tree) if option else None
        if self.network:
            self.network.context = Context(cluster, streams.arrays(f"volcano/{NETWORK_TOPOLOGY}"))
        self.profile = RunningProfile(_layout(config, self.future_idle, self.network))
        self.profile.scores = True  # Volcano samples nodes even if nothing scores them.
        self.watches = {kind for member in self.profile.handles for kind in member.hints.watches}
        for member in self.profile.handles:
            member.plugin.context = Context(
                cluster,
                streams.arrays(f"volcano/{member.name}"),
                built_on=_BUILT_ON,
                _beside_users_scorer=self.profile.has_users_scorer,
            )
            member.plugin.start()
        self._no_nominations = Nominations(cluster)  # Volcano keeps no room for a nominated pod.
        self.shape_cache = ShapeCache(cluster, {VOLCANO: self.profile})
        self._cursor = 0

    def cycle(self, pod: Pod) -> Cycle:
        return Cycle(self.shape_cache.of(pod), pod, self._no_nominations)

    def tree(self) -> Tree:
        """Return the present HyperNodes."""
        cluster = self.cluster
        if self._tree is None or self._tree[0] != cluster.label_epoch:
            self._tree = cluster.label_epoch, Tree(cluster, cluster.store.all(HyperNode).values())
        return self._tree[1]

    def hypernodes_changed(self) -> None:
        self._tree = None

    def feasible(self, cycle: Cycle, among: Ints | None = None) -> Ints:
        """Return the rows that pass the filters, or if there are many a sample of them."""
        if cycle.prefilter_refusal or not len(self.cluster.order):
            return self.cluster.order[:0]
        if among is not None:
            rows = cycle.feasible(among[cycle.candidates.passes[among]], [])
            if len(rows) > (wanted := self.profile.nodes_to_find(len(among))):
                rows = np.roll(rows, -self._cursor)[:wanted]
                self._cursor = (self._cursor + wanted) % len(self.cluster.order)
            return rows
        rows, taken = cycle.search(self._cursor)
        if len(rows):
            self._cursor = (self._cursor + taken) % len(self.cluster.order)
        return rows

    def passes(self, cycle: Cycle, row: int) -> bool:
        return not cycle.prefilter_refusal and cycle.passes_on(row)

    def resolvable(self, cycle: Cycle) -> Ints:
        """Return the rows on which evicting pods might help."""
        rows = self.cluster.order[:0] if cycle.prefilter_refusal else cycle.candidates.rows
        for member, call in cycle.filters:
            if len(rows):
                verdicts = call(cycle.pod, Nodes(self.cluster, rows), cycle.states[member.index])
                rows = rows[verdicts % REASON < UNRESOLVABLE]
        return rows

    def totals(self, cycle: Cycle, rows: Ints) -> Numbers:
        """Add up the weighted scores of each row. A single row is not scored."""
        total = np.zeros(len(rows), np.int64)
        if len(rows) > 1:
            for _, scores in cycle.scores(rows):
                total = total + scores  # Not in place, since binpack's scores are floats.
        return total

    def best(self, cycle: Cycle, rows: Ints) -> int:
        row = self.ties.best(rows, self.totals(cycle, rows))
        self.ties.decided()
        return row

    def best_first(self, scores: Numbers) -> list[int]:
        """Sort the indexes of HyperNodes' scores from the best down, with ties broken as set."""
        order: list[int] = np.argsort(-scores, kind="stable").tolist()
        if self.ties.random and (tied := int(np.count_nonzero(scores == scores[order[0]]))) > 1:
            order.insert(0, order.pop(int(self.ties.draw * tied)))
        return order

    def diagnosis(self, cycle: Cycle) -> Diagnosis:
        return Diagnosis(cycle, self.ties)


def _layout(
    config: VolcanoConfiguration, future_idle: Plugin, network: NetworkTopologyAware | None
) -> Layout:
    filters: list[Plugin] = [future_idle, *(kind() for kind in PHYSICAL)]
    scorers: dict[Plugin, int] = {}
    if (option := config.plugin("predicates")) and option.enable_predicate:
        filters = predicates.filters(option, filters)
        scorers |= predicates.scorers(option, filters)
    for name, module in (("nodeorder", nodeorder), ("binpack", binpack)):
        if (option := config.plugin(name)) and option.enable_node_order:
            scorers |= module.scorers(option, filters)
    if network and network.weight and (option := config.plugin(NETWORK_TOPOLOGY)):
        scorers |= {network: network.weight} if option.enable_node_order else {}
    fixed = [PrioritySort(), DefaultBinder()]
    for plugin in (*filters, *fixed):
        plugin.configure({})
    points = {p: [e.name for e in (*filters, *fixed) if p in points_of(e)] for p in POINTS}
    points |= {"score": [plugin.name for plugin in scorers], "postFilter": [], "preEnqueue": []}
    plugins = {plugin.name: plugin for plugin in (*filters, *scorers, *fixed)}
    return Layout(VOLCANO, plugins, points, {plugin.name: n for plugin, n in scorers.items()}, 0)
