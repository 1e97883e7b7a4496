"""Notes the levels that Kueue's Topologies and Volcano's HyperNodes describe."""

from __future__ import annotations

from sim.engine.clock import RECORDER
from sim.engine.wakeup import Wakeup
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.kueue.api.kinds import Topology
from sim.tiers.topology.results.records import LevelLabel, Membership
from sim.tiers.topology.results.section import TopologySection
from sim.tiers.volcano.topology.kinds import HyperNode
from sim.tiers.volcano.topology.tree import Tree


class Levels(ClusterTier):
    """The tier that measures racks and other levels. Those of pools need only nodes' labels."""

    title = "Topology"
    section = TopologySection()

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._store = store = context.store
        self._noted: set[Membership] = set()
        self._wakeup = Wakeup(store.clock, RECORDER, self._note_hyper_nodes, repeats=True)
        store.watch([HyperNode, Node], self._changed)
        store.watch([Topology], self._note_labels)

    def _note_labels(self, old: Topology | None, new: Topology | None) -> None:
        labels = new.spec.labels if new else ()
        for depth, label in enumerate(labels):
            self._store.ledger.records[LevelLabel].append(LevelLabel(label, labels[:depth]))

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        same_labels = old and new and old.metadata.labels == new.metadata.labels
        if new and self._store.all(HyperNode) and not (isinstance(new, Node) and same_labels):
            self._wakeup.request()

    def _note_hyper_nodes(self) -> None:
        cluster, ledger = self.context.cluster, self._store.ledger
        tree = Tree(cluster, self._store.all(HyperNode).values())
        levels = {tier: name for name, tier in tree.tier_of_name.items()}
        for index in range(tree.top):
            level = levels.get(tier := tree.tiers[index], f"tier-{tier}")
            for row in tree.rows[index].tolist():
                node = ledger.node_names[cluster.names[row]]
                found = Membership(level, node, ledger.qualified(tree.names[index]))
                if found not in self._noted:
                    self._noted.add(found)
                    ledger.records[Membership].append(found)
