"""The what-if of preemption: the room that some shares would give back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.inventory import Inventory
from sim.util.arrays import Ints


class Share(NamedTuple):
    """All of one binding's replicas in one cluster."""

    binding: Binding
    cluster: str
    pods: Sequence[Pod]  # if the cluster has nodes


class Freed:
    """It starts with all the shares taken out."""

    def __init__(self, inventory: Inventory, shares: list[Share]) -> None:
        self._inventory, self._shares = inventory, shares
        self._rows = inventory.rows([share.cluster for share in shares])
        self._with_nodes = np.flatnonzero(inventory.has_nodes[self._rows])
        self._out = np.zeros(len(shares), np.bool_)
        self._amounts: dict[str, Ints] = {}
        self._on_nodes: defaultdict[str, dict[int, Ints]] = defaultdict(dict)
        self.take_out(0, len(shares))

    @property
    def victims(self) -> list[Share]:
        return [self._shares[index] for index in np.flatnonzero(self._out)]

    def take_out(self, start: int, stop: int) -> None:
        self._move(start, stop, 1)

    def put_back(self, start: int, stop: int) -> None:
        self._move(start, stop, -1)

    def in_summary(self, resource: str) -> Ints:
        """By the inventory's row."""
        if resource not in self._amounts:
            amounts = [self._amount(share, resource) for share in self._shares]
            self._amounts[resource] = np.array(amounts, np.int64)
        freed = np.zeros(len(self._inventory.held), np.int64)
        np.add.at(freed, self._rows, self._amounts[resource] * self._out)
        return freed

    def on_nodes(self, resource: str) -> dict[int, Ints]:
        """By the inventory's row, and then by the member's own."""
        return self._on_nodes[resource]

    def _amount(self, share: Share, resource: str) -> int:
        binding, cluster, pods = share
        if self._inventory.row_of[cluster] not in self._inventory.nodes:
            return binding.shares[cluster] * binding.requirements.amounts.get(resource, 0)
        return (
            len(pods) if resource == PODS else sum(p.shape.requests.get(resource, 0) for p in pods)
        )

    def _move(self, start: int, stop: int, sign: int) -> None:
        self._out[start:stop] = sign > 0
        first, last = self._with_nodes.searchsorted([start, stop])
        for index in self._with_nodes[first:last].tolist():
            row = int(self._rows[index])
            size = len(self._inventory.nodes[row].names)
            for pod in self._shares[index].pods:
                amounts = pod.shape.requests | {PODS: 1}
                for resource, amount in amounts.items() if pod.row >= 0 else ():
                    freed = self._on_nodes[resource]
                    if row not in freed:
                        freed[row] = np.zeros(size, np.int64)
                    freed[row][pod.row] += sign * amount
