"""MaxPerNode applies a limit that some traces have. kube-scheduler has no such plugin."""

from __future__ import annotations

from sim.cluster.topology import Topology
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.selectors import LabelSelector
from sim.scheduler.framework.interface import SKIP, UNSCHEDULABLE, BuiltIn, Reads, Skip
from sim.util.arrays import Ints


class _SameApp:
    """A count, by node, of the pods that have this pod's namespace and labels."""

    def __init__(self, pod: Pod, topology: Topology) -> None:
        self._filter = PodFilter(LabelSelector(pod.labels), (pod.namespace,))
        self.domain_counts = topology.domain_counts(
            (self._filter,), topology.domains(None), terminating=True
        )

    def include(self, pod: Pod) -> int:
        return self._filter.picks(pod.shape, {})


@trusted
class MaxPerNode(BuiltIn[_SameApp]):
    """This plugin caps the number of pods of one app that a node may hold."""

    reads = Reads.NODE_PODS
    reasons = ("node(s) had the most pods of this app that one node may hold",)

    def reads_labels(self, shape: Shape) -> bool:
        return shape.template.max_per_node > 0

    def prepare(self, pod: Pod) -> _SameApp | Skip:
        if not pod.shape.template.max_per_node:
            return SKIP
        return _SameApp(pod, self.context.cluster.part(Topology))

    def filter(self, pod: Pod, nodes: Nodes, state: _SameApp) -> Ints:
        counts = state.domain_counts.counts[state.domain_counts.domains.of[nodes.rows]]
        counts += nodes.change(state.include)
        return (counts >= pod.shape.template.max_per_node) * UNSCHEDULABLE
