"""The affinity terms of the pods that are on nodes, which bear on every pod that comes later."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from sim.cluster.state import Cluster
from sim.cluster.topology import DomainCounts, Topology
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape, Term

AFFINITY, ANTI_AFFINITY, PREFERENCE = range(3)


class HeldTerm(NamedTuple):
    role: int
    term: Term


@lru_cache(maxsize=4096)
def terms_of(shape: Shape) -> list[HeldTerm]:
    lists = (shape.affinity, shape.anti_affinity, shape.preferences)
    return [HeldTerm(role, term) for role, terms in enumerate(lists) for term in terms]


class _Holders:
    """The pods that have one term, once for each time that they have it."""

    __slots__ = ("epoch", "held", "pods", "tally")

    def __init__(self, held: HeldTerm) -> None:
        self.held = held
        self.pods: dict[Pod, int] = {}
        self.tally: DomainCounts | None = None
        self.epoch = -1


class ExistingPodTerms:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._holders: dict[HeldTerm, _Holders] = {}
        self._index: SelectorIndex[_Holders] = SelectorIndex()
        self.version = 0  # grows when a term comes or goes
        self.in_use = False  # until then, no pod need be checked against others' terms
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        if shape.has_pod_affinity and not self.in_use:
            self.in_use = True
            self._cluster.replan()
        return shape.has_pod_affinity

    def add_pod(self, pod: Pod, row: int) -> None:
        for held in terms_of(pod.shape.resized_from or pod.shape):
            holders = self._holders.get(held)
            if holders is None:
                holders = self._holders[held] = _Holders(held)
                self._index.add(holders, held.term.pods)
                self.version += 1
            holders.pods[pod] = holders.pods.get(pod, 0) + 1
            if holders.tally and holders.epoch == self._cluster.label_epoch:
                holders.tally.add(row, 1)

    def remove_pod(self, pod: Pod, row: int) -> None:
        for held in terms_of(pod.shape.resized_from or pod.shape):
            holders = self._holders[held]
            holders.pods[pod] -= 1
            if not holders.pods[pod]:
                del holders.pods[pod]
            if holders.tally and holders.epoch == self._cluster.label_epoch:
                holders.tally.add(row, -1)
            if not holders.pods:
                del self._holders[held]
                self._index.discard(holders)
                self.version += 1

    def about(self, shape: Shape) -> list[tuple[HeldTerm, DomainCounts]]:
        """The terms that pick a pod of this shape, each with a count of who holds it."""
        if not self._holders:
            return []
        topology, found = self._cluster.part(Topology), []
        for holders in self._index.candidates(shape):
            term = holders.held.term
            if topology.picks((term.pods,), shape):
                if holders.tally is None or holders.epoch != self._cluster.label_epoch:
                    rows = [pod.row for pod, times in holders.pods.items() for _ in range(times)]
                    holders.tally = DomainCounts(topology.domains(term.topology_key), rows)
                    holders.epoch = self._cluster.label_epoch
                found.append((holders.held, holders.tally))
        return found
