"""The tier that replaces nodes when an event asks for it, and that reports on all drains."""

from __future__ import annotations

from sim.engine.timeline import ReplaceNodes
from sim.tiers.base import ClusterTier
from sim.tiers.drains.replacement import Replacement
from sim.tiers.drains.section import DrainsSection


class Upgrades(ClusterTier):
    """A cluster's managed node groups, as far as they replace their nodes."""

    title = "upgrade"
    section = DrainsSection()

    def replace(self, action: ReplaceNodes, names: list[str]) -> None:
        """Begin to replace these nodes, in this order."""
        Replacement(self.context, self.title, action, names)
