"""The list of tiers. Importing it makes their kinds and their results known to the layers below."""

from __future__ import annotations

from sim.engine.api import kinds
from sim.results import section
from sim.tiers.autoscaler.tier import Autoscaler
from sim.tiers.base import Tier
from sim.tiers.descheduler.tier import Descheduling
from sim.tiers.dra.tier import Dra
from sim.tiers.drains.tier import Upgrades
from sim.tiers.history.tier import RealHistory
from sim.tiers.hpa.tier import Hpa
from sim.tiers.karpenter.tier import Karpenter
from sim.tiers.kueue.tier import Kueue
from sim.tiers.multicluster.fleet.tier import Fleet
from sim.tiers.multicluster.karmada.tier import Karmada
from sim.tiers.nodes.tier import Nodes
from sim.tiers.topology.tier import Levels
from sim.tiers.volcano.tier import Volcano

# The order is from the nodes outward. It is the order in which the tiers watch the store, and the
# reverse of that in which a pod meets them.
TIERS: tuple[type[Tier], ...] = (
    Dra,
    Levels,
    Nodes,
    Autoscaler,
    Karpenter,
    RealHistory,
    Upgrades,
    Descheduling,
    Volcano,
    Kueue,
    Hpa,
    Fleet,
    Karmada,
)

for tier in TIERS:
    kinds.register(tier.kinds, tier.unmodelled_groups, tier.api_versions)
    if tier.section:
        section.register(tier.section)
