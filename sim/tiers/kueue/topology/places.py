"""The places that the pods of one set were given."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from sim.objects.meta import HOSTNAME
from sim.tiers.kueue.topology.demand import Demand
from sim.tiers.kueue.topology.domains import Path, account_key
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

NodeLabels = tuple[tuple[str, str], ...]


class Places:
    """How many pods of a set go to each leaf, by path. It outlasts the tree that it came from."""

    __slots__ = (
        "_by_account",
        "_per_pod",
        "counts",
        "flavor",
        "levels",
        "pod_set",
        "request",
        "tolerations",
    )

    def __init__(
        self, demand: Demand, counts: Mapping[Path, int], accounts: Mapping[Hashable, int]
    ) -> None:
        self.pod_set, self.request, self._per_pod = demand.pod_set, demand.request, demand.per_pod
        self.flavor, self.levels = demand.domains.flavor, demand.domains.levels
        self.tolerations = demand.tolerations
        self.counts = {path: n for path, n in sorted(counts.items()) if n}
        rows = [accounts[account_key(self.flavor, self.levels, path)] for path in self.counts]
        self._by_account: Ints = np.array([rows, [*self.counts.values()]], np.int64)

    @property
    def are_nodes(self) -> bool:
        """Whether each leaf is a single node."""
        return self.levels[-1] == HOSTNAME

    def node_selector(self, path: Path) -> NodeLabels:
        """Return the labels that tie a pod to one of the leaves."""
        labels = tuple(zip(self.levels, path, strict=True))
        return labels[-1:] if self.are_nodes else labels

    def charge(self, used: Ints, sign: int) -> None:
        """Add the pods' requests to the accounts of their leaves, or take them off with -1."""
        _charge(used, self._by_account, self._per_pod, sign)

    def fit(self, demand: Demand, used: Ints) -> bool:
        """Return whether each leaf still has room for its pods."""
        demand.count_room(used)
        pods, number = demand.room[0], demand.domains.number
        return all(pods[number[path]] >= count for path, count in self.counts.items())


WorkloadPlaces = Sequence[Places]  # It has an entry for each pod set that has places.


@lean_kernel
def _charge(used: Ints, by_account: Ints, per_pod: Ints, sign: int) -> None:
    for leaf in range(by_account.shape[1]):
        for at in range(per_pod.shape[1]):
            used[by_account[0, leaf], per_pod[0, at]] += sign * by_account[1, leaf] * per_pod[1, at]
