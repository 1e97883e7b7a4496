"""The tier under which every run reports its nodes, their cost and its evictions."""

from __future__ import annotations

from sim.tiers.base import Tier
from sim.tiers.nodes.holds import HeldPools
from sim.tiers.nodes.results.section import NodesSection


class Nodes(Tier):
    """This tier only adds to results. The autoscalers that change nodes are tiers of their own."""

    title = "Nodes"
    kinds = (HeldPools,)
    section = NodesSection()
