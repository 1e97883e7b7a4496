"""kube-scheduler walks the nodes in an order that alternates between zones.

This follows `pkg/scheduler/backend/cache/node_tree.go`.
"""

from __future__ import annotations

from itertools import chain, zip_longest

import numpy as np

from sim.objects.kinds.node import Node
from sim.objects.meta import BETA_REGION, BETA_ZONE, REGION, ZONE
from sim.util.arrays import Ints


def _zone(node: Node) -> tuple[str, str]:
    label = node.labels.get
    return label(BETA_REGION, label(REGION, "")), label(BETA_ZONE, label(ZONE, ""))


class NodeOrder:
    """The search order has the first node of each zone, then the second of each, and so on."""

    def __init__(self) -> None:
        self._zones: dict[tuple[str, str], dict[int, None]] = {}
        self._rows: Ints | None = None

    def copy(self) -> NodeOrder:
        other = NodeOrder()
        other._zones = {zone: dict(rows) for zone, rows in self._zones.items()}
        other._rows = self._rows
        return other

    def update(self, row: int, old: Node | None, new: Node | None) -> None:
        if old and new and _zone(old) == _zone(new):
            return
        if old:
            del self._zones[_zone(old)][row]
            if not self._zones[_zone(old)]:
                del self._zones[_zone(old)]
        if new:
            self._zones.setdefault(_zone(new), {})[row] = None
        if not (old and new):  # Upstream keeps the list when a node only changes its zone.
            self._rows = None

    @property
    def rows(self) -> Ints:
        if self._rows is None:
            interleaved = chain.from_iterable(zip_longest(*self._zones.values()))
            self._rows = np.array([row for row in interleaved if row is not None], np.int64)
        return self._rows
