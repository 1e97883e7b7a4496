"""Which nodes can take a pod, and which is best, by the plugins that Volcano holds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.streams import Streams
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import VOLCANO
from sim.scheduler.config.registry import PHYSICAL
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.fastpath.shape_cache import Plans
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.interface import POINTS, REASON, UNRESOLVABLE, Plugin, points_of
from sim.scheduler.framework.profile import Layout, RunningProfile
from sim.scheduler.plugins.simple import DefaultBinder, PrioritySort
from sim.scheduler.ties import TieBreaker
from sim.tiers.volcano.config import VolcanoConfiguration
from sim.tiers.volcano.plugins import binpack, nodeorder, predicates
from sim.util.arrays import Ints


class Placement:
    def __init__(
        self, cluster: Cluster, config: VolcanoConfiguration, streams: Streams, ties: TieBreaker
    ) -> None:
        self.cluster = cluster
        self.ties = ties
        self.room = predicates.FutureIdle()
        self.profile = RunningProfile(_layout(config, self.room))
        self.profile.scores = True  # Volcano samples nodes even if nothing scores them
        self.watches = {kind for member in self.profile.members for kind in member.hints.watches}
        for member in self.profile.members:
            member.plugin.context = Context(cluster, streams.arrays(f"volcano/{member.name}"))
            member.plugin.start()
        self._nobody = Nominations(cluster)  # Volcano keeps no room for anyone
        self.plans = Plans(cluster, {VOLCANO: self.profile})
        self._cursor = 0

    def cycle(self, pod: Pod) -> Cycle:
        return Cycle(self.plans.of(pod), pod, self._nobody)

    def feasible(self, cycle: Cycle) -> Ints:
        """A sample of them, in a large cluster."""
        if cycle.prefilter_refusal or not len(self.cluster.order):
            return self.cluster.order[:0]
        rows, taken = cycle.search(self._cursor)
        if len(rows):
            self._cursor = (self._cursor + taken) % len(self.cluster.order)
        return rows

    def passes(self, cycle: Cycle, row: int) -> bool:
        return not cycle.prefilter_refusal and cycle.passes_on(row)

    def resolvable(self, cycle: Cycle) -> Ints:
        """The nodes on which evicting pods might help."""
        rows = self.cluster.order[:0] if cycle.prefilter_refusal else cycle.sieve.rows
        for member, call in cycle.filters:
            if len(rows):
                verdicts = call(cycle.pod, Nodes(self.cluster, rows), cycle.states[member.index])
                rows = rows[verdicts % REASON < UNRESOLVABLE]
        return rows

    def totals(self, cycle: Cycle, rows: Ints) -> NDArray[Any]:
        total = np.zeros(len(rows), np.int64)
        for _, scores in cycle.scores(rows) if len(rows) > 1 else ():
            total = total + scores  # binpack's are not whole
        return total

    def best(self, cycle: Cycle, rows: Ints) -> int:
        row = self.ties.best(rows, self.totals(cycle, rows))
        self.ties.decided()
        return row

    def diagnosis(self, cycle: Cycle) -> Diagnosis:
        return Diagnosis(cycle, self.ties)


def _layout(config: VolcanoConfiguration, room: Plugin) -> Layout:
    filters: list[Plugin] = [room, *(kind() for kind in PHYSICAL)]
    scorers: dict[Plugin, int] = {}
    if (option := config.plugin("predicates")) and option.enable_predicate:
        filters = predicates.filters(option, filters)
        scorers |= predicates.scorers(option, filters)
    for name, module in (("nodeorder", nodeorder), ("binpack", binpack)):
        if (option := config.plugin(name)) and option.enable_node_order:
            scorers |= module.scorers(option, filters)
    fixed = [PrioritySort(), DefaultBinder()]
    for plugin in (*filters, *fixed):
        plugin.configure({})
    points = {p: [e.name for e in (*filters, *fixed) if p in points_of(e)] for p in POINTS}
    points |= {"score": [each.name for each in scorers], "postFilter": [], "preEnqueue": []}
    plugins = {each.name: each for each in (*filters, *scorers, *fixed)}
    return Layout(VOLCANO, plugins, points, {each.name: n for each, n in scorers.items()}, 0)
