"""The nodes and pods as one pass sees them, and the descheduler's own test of whether a pod fits.

That test is not the scheduler's. It follows the descheduler's `pkg/descheduler/node/node.go`.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.label_index import PodIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape, Term
from sim.objects.values.quantity import PODS
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import CORDON, NOT_READY, UNREACHABLE, Taint
from sim.util.arrays import Mask

_EVERY_POD = LabelSelector()


class View:
    """The ready nodes that a policy selects, and the pods on them. Masks have an entry a row."""

    def __init__(self, cluster: Cluster, index: PodIndex, node_selector: str) -> None:
        self.cluster, self.index, self.node_selector = cluster, index, node_selector
        self.nodes = self.ready_nodes(node_selector)
        self._seen: list[bool] = [*self.nodes.tolist(), False]  # A pending pod has the row -1.
        self._accepting: dict[Shape, Mask] = {}
        self._picked: dict[PodFilter, list[Shape]] = {}

    def ready_nodes(self, selector: str) -> Mask:
        """Return the nodes that are ready and match a selector, even if they are cordoned."""
        cluster = self.cluster

        def find() -> Mask:
            columns, requirements = cluster.columns, LabelSelector.from_text(selector).requirements
            down = columns.taints.map(lambda ts: any(t.key in (NOT_READY, UNREACHABLE) for t in ts))
            ready: Mask = (cluster.position >= 0) & (down == 0)
            return ready & columns.match_requirements(requirements)

        return cluster.derived(("ready", selector), find)

    def taints(self, row: int) -> tuple[Taint, ...]:
        """Return a node's taints, with the one that a controller gives to a cordoned node."""
        spec = self.cluster.nodes[row].spec
        return (
            (*spec.taints, CORDON) if spec.unschedulable > (CORDON in spec.taints) else spec.taints
        )

    def shapes_in(self, namespace: str) -> list[Shape]:
        return self.index.candidates(PodFilter(_EVERY_POD, (namespace,)))

    def picked_by(self, pods: PodFilter) -> list[Shape]:
        if pods not in self._picked:
            self._picked[pods] = [s for s in self.index.candidates(pods) if pods.picks(s, {})]
        return self._picked[pods]

    def pods_of(self, shape: Shape) -> list[Pod]:
        """List a shape's pods that are bound to the nodes, with those that are terminating."""
        seen = self._seen
        return [pod for pod in self.index.pods_of.get(shape, ()) if seen[pod.row] and pod.node]

    def tolerating(self, shape: Shape) -> Mask:
        """Return the nodes whose taints do not keep the shape's pods away."""
        cluster, tolerations = self.cluster, shape.spec.tolerations

        def find() -> Mask:
            passes_cordon = any(each.tolerates(CORDON) for each in tolerations)
            columns = cluster.columns
            return columns.tolerated_by(tolerations) & (~columns.cordoned | passes_cordon)

        return cluster.derived(("tolerating", tolerations), find)

    def fits_another(self, pod: Pod, nodes: Mask) -> bool:
        """Tell whether a pod fits one of these nodes other than its own. Nothing is reserved."""
        fitting = self._accepting_nodes(pod.shape) & nodes
        return bool(np.count_nonzero(fitting) > fitting[pod.row])

    def fits_its_own(self, pod: Pod) -> bool:
        """Tell whether a pod fits the node that it is on, where it needs no more room."""
        others = (other for other in self._repelling(pod.shape) if other is not pod)
        return bool(self._suitable(pod.shape)[pod.row]) and all(o.row != pod.row for o in others)

    def _suitable(self, shape: Shape) -> Mask:
        cluster = self.cluster
        usable: Mask = cluster.matching(shape.node_selector) & ~cluster.columns.cordoned
        return usable & self.tolerating(shape)

    def _accepting_nodes(self, shape: Shape) -> Mask:
        """Return the nodes that one more pod of a shape fits."""
        if shape not in self._accepting:
            cluster, accepting = self.cluster, self._suitable(shape)
            rows = len(accepting)
            for resource, amount in (shape.requests | {PODS: 1}).items():
                if amount and resource not in cluster.backed_by_devices:
                    at = cluster.column_of[resource]
                    free = cluster.allocatable[:rows, at] - cluster.requested[:rows, at]
                    accepting &= free >= amount
            accepting[[pod.row for pod in self._repelling(shape)]] = False
            self._accepting[shape] = accepting
        return self._accepting[shape]

    def _repelling(self, shape: Shape) -> Iterator[Pod]:
        """Yield the pods whose nodes the shape's anti-affinity rules out. Domains play no part."""
        nodes = self.cluster.nodes
        for term in shape.anti_affinity:
            for other in self.picked_by(selected_by(term, shape)):
                for pod in self.index.pods_of.get(other, ()):
                    if pod.node and term.topology_key in nodes[pod.row].labels:
                        yield pod


def selected_by(term: Term, shape: Shape) -> PodFilter:
    """Return the pods that a term selects for the descheduler, which reads no namespaceSelector."""
    return PodFilter(term.pods.selector, term.pods.namespaces or (shape.namespace,))
