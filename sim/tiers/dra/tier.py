"""What dynamic resource allocation tells the rest of a simulation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sim.engine.ledger import OpenWait
from sim.tiers.base import ClusterTier
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.plugin import DynamicResources
from sim.tiers.dra.results.section import DevicesSection


class Dra(ClusterTier):
    """DRA's work is done by a scheduler plugin, with which this tier shares the claims."""

    title = "DRA"
    section = DevicesSection()
    kinds = DynamicResources.watches

    def state(self) -> dict[str, Any]:
        return self.context.cluster.part(Claims).state()

    def open_waits(self) -> Iterable[OpenWait]:
        return self.context.cluster.part(Claims).open_waits()
