"""The affinity terms of pods that are on nodes bear on every pod that comes later."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from sim.cluster.state import Cluster
from sim.cluster.topology import DomainCounts, Topology
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape, Term

AFFINITY, ANTI_AFFINITY, PREFERENCE = range(3)


class PodTerm(NamedTuple):
    """A `PodTerm` is a term with its role, which is AFFINITY, ANTI_AFFINITY or PREFERENCE."""

    role: int
    term: Term


@lru_cache(maxsize=4096)
def terms_of(shape: Shape) -> list[PodTerm]:
    lists = (shape.affinity, shape.anti_affinity, shape.preferences)
    return [PodTerm(role, term) for role, terms in enumerate(lists) for term in terms]


class _PodsWithTerm:
    """The placed pods that have one term, each with the number of times that it has it."""

    __slots__ = ("domain_counts", "epoch", "pod_term", "pods")

    def __init__(self, pod_term: PodTerm) -> None:
        self.pod_term = pod_term
        self.pods: dict[Pod, int] = {}
        self.domain_counts: DomainCounts | None = None
        self.epoch = -1


class ExistingPodTerms:
    """An index of the terms of all placed pods, by the pods that each term selects."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_term: dict[PodTerm, _PodsWithTerm] = {}
        self._index: SelectorIndex[_PodsWithTerm] = SelectorIndex()
        self.version = 0  # It grows when a term comes or goes.
        # Until some pod has terms, no pod need be checked against those of others.
        self.in_use = False
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        if shape.has_pod_affinity and not self.in_use:
            self.in_use = True
            self._cluster.new_epoch()
        return shape.has_pod_affinity

    def add_pod(self, pod: Pod, row: int) -> None:
        for pod_term in terms_of(pod.shape.resized_from or pod.shape):
            entry = self._by_term.get(pod_term)
            if entry is None:
                entry = self._by_term[pod_term] = _PodsWithTerm(pod_term)
                self._index.add(entry, pod_term.term.pods)
                self.version += 1
            entry.pods[pod] = entry.pods.get(pod, 0) + 1
            if entry.domain_counts and entry.epoch == self._cluster.label_epoch:
                entry.domain_counts.add(row, 1)

    def remove_pod(self, pod: Pod, row: int) -> None:
        for pod_term in terms_of(pod.shape.resized_from or pod.shape):
            entry = self._by_term[pod_term]
            entry.pods[pod] -= 1
            if not entry.pods[pod]:
                del entry.pods[pod]
            if entry.domain_counts and entry.epoch == self._cluster.label_epoch:
                entry.domain_counts.add(row, -1)
            if not entry.pods:
                del self._by_term[pod_term]
                self._index.discard(entry)
                self.version += 1

    def selecting(self, shape: Shape) -> list[tuple[PodTerm, DomainCounts]]:
        """Return the terms that select this shape, each with live counts of the pods having it."""
        if not self._by_term:
            return []
        topology, selecting = self._cluster.part(Topology), []
        for entry in self._index.candidates(shape):
            term = entry.pod_term.term
            if topology.picks((term.pods,), shape):
                if entry.domain_counts is None or entry.epoch != self._cluster.label_epoch:
                    rows = [pod.row for pod, times in entry.pods.items() for _ in range(times)]
                    entry.domain_counts = DomainCounts(topology.domains(term.topology_key), rows)
                    entry.epoch = self._cluster.label_epoch
                selecting.append((entry.pod_term, entry.domain_counts))
        return selecting
