"""The predicates plugin, which is kube-scheduler's own filters, and Volcano's test for room."""

from __future__ import annotations

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import BuiltIn, Plugin
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.node_ports import NodePorts
from sim.scheduler.plugins.pod_topology_spread import PodTopologySpread
from sim.scheduler.plugins.resources.node_resources_fit import FitState, NodeResourcesFit
from sim.scheduler.plugins.simple import NodeUnschedulable
from sim.scheduler.plugins.taint_toleration import TaintToleration
from sim.scheduler.plugins.volumes.node_volume_limits import NodeVolumeLimits
from sim.scheduler.plugins.volumes.volume_binding import VolumeBinding
from sim.scheduler.plugins.volumes.volume_zone import VolumeZone
from sim.tiers.dra.plugin import DynamicResources
from sim.tiers.volcano.config import PluginOption
from sim.util.arrays import Ints

# Each filter comes with its name in the argument that switches it off. Those that read only the
# node run first, where their answers are cached.
_NODE_FILTERS = {
    NodeUnschedulable: "",
    NodeAffinity: "NodeAffinity",
    TaintToleration: "TaintToleration",
}
_POD_FILTERS = {
    NodePorts: "NodePorts",
    InterPodAffinity: "PodAffinity",
    NodeVolumeLimits: "NodeVolumeLimits",
    VolumeZone: "VolumeZone",
    PodTopologySpread: "PodTopologySpread",
    VolumeBinding: "VolumeBinding",
    DynamicResources: "",
}


@trusted
class FutureIdle(NodeResourcesFit):
    """A filter on a node's room once its terminating pods are gone. Their pod slots count."""

    name = "resources"
    releasing = True  # This is off while no pod is terminating, which spares a subtraction.

    def prepare(self, pod: Pod) -> FitState:
        state = super().prepare(pod)
        state.needs[:, 2] = 0  # To Volcano, no device stands in for an extended resource.
        return state

    def filter(self, pod: Pod, nodes: Nodes, state: FitState) -> Ints:
        if self.releasing:
            nodes = Nodes(nodes.cluster, nodes.rows)
            nodes.used = nodes.used.copy()
            nodes.used[:, 1:] -= nodes.cluster.terminating[:, 1:]
        return super().filter(pod, nodes, state)


def filters(option: PluginOption, resource_filters: list[Plugin]) -> list[Plugin]:
    """List the enabled filters in order, with `resource_filters` among them."""

    def enabled(kinds: dict[type[BuiltIn], str]) -> list[Plugin]:
        return [k() for k, name in kinds.items() if option.switch(f"predicate.{name}Enable")]

    return [*enabled(_NODE_FILTERS), *resource_filters, *enabled(_POD_FILTERS)]


def scorers(option: PluginOption, filters: list[Plugin]) -> dict[Plugin, int]:
    return {p: 1 for p in filters if isinstance(p, DynamicResources) and option.enable_node_order}
