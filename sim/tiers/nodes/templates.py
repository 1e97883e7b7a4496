"""A template is a node that does not exist yet, together with all that comes with it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from sim.cluster.state import Cluster
from sim.controllers.nodes.drain import stays_with_node
from sim.engine.api.store import Store
from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node, NodeSpec
from sim.objects.kinds.node_columns import NodeColumns
from sim.objects.kinds.workloads import DaemonSet
from sim.objects.meta import CLUSTER, HOSTNAME, POOL, PRICE, KubeObject, ObjectMeta
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import CSINode
from sim.objects.values.taints import repels
from sim.tiers.dra.slices import ResourceSlice


class NodeTemplate(NamedTuple):
    """A node, its own ResourceSlices and CSINode, and its pods that no DaemonSet would make."""

    node: Node
    objects: tuple[KubeObject, ...] = ()
    static_pods: tuple[Shape, ...] = ()

    @classmethod
    def copy_of(cls, cluster: Cluster, node: Node) -> NodeTemplate:
        """Make a template of a node that exists."""
        store = cluster.store
        pods = cluster.pods_on[cluster.row_of[node.name]]
        static = [pod for pod in pods if stays_with_node(pod) and not _has_daemon_set(store, pod)]
        shapes = tuple(_unpinned(pod.shape) for pod in static if not pod.terminating)
        return cls(node, tuple(objects_of_node(store, node.name)), shapes)

    def named(self, name: str) -> NodeTemplate:
        """Return a new, healthy node of this name, without images."""
        node, kept = self.node, self.node.metadata.annotations
        meta = ObjectMeta(
            name,
            labels=Labels(node.shared_labels | {HOSTNAME: name}),
            annotations=Labels({key: kept[key] for key in (POOL, PRICE, CLUSTER) if key in kept}),
        )
        spec, status = NodeSpec(taints=node.permanent_taints), replace(node.status, images=())
        objects = tuple(_for_node(each, number, name) for number, each in enumerate(self.objects))
        return NodeTemplate(Node(spec, status, metadata=meta), objects, self.static_pods)


def objects_of_node(store: Store, name: str) -> list[KubeObject]:
    """List the ResourceSlices and the CSINode that describe one node."""
    slices = [each for each in store.all(ResourceSlice).values() if each.spec.node_name == name]
    return [*slices, *filter(None, [store.all(CSINode).get(name)])]


def daemons_on(node: Node, shapes: Iterable[Shape]) -> list[Shape]:
    """Return those of the DaemonSets' shapes of which the node would get a pod."""
    columns = NodeColumns([node])
    return [
        shape
        for shape in shapes
        if columns.match(shape.node_selector)[0]
        and not repels(node.spec.taints, shape.spec.tolerations)
    ]


def _has_daemon_set(store: Store, pod: Pod) -> bool:
    owner = pod.shape.template.owner
    if owner is None or owner.kind != "DaemonSet":
        return False
    return f"{pod.namespace}/{owner.name}" in store.all(DaemonSet)


def _unpinned(shape: Shape) -> Shape:
    """Return the shape without the node affinity that ties it to its own node."""
    affinity = shape.spec.affinity
    affinity = replace(affinity, node_affinity=replace(affinity.node_affinity, required=None))
    spec = replace(shape.spec, affinity=affinity)
    return Shape(dataclasses.replace(shape.template, spec=spec), spec)


def _for_node(original: KubeObject, number: int, node: str) -> KubeObject:
    """Copy a node's CSINode, or its slice of this number, for another node."""
    if not isinstance(original, ResourceSlice):
        return replace(original, metadata=ObjectMeta(node))
    spec = original.spec
    pool = node if spec.pool.name == spec.node_name else f"{node}/{spec.pool.name}"
    spec = replace(spec, node_name=node, pool=replace(spec.pool, name=pool))
    return ResourceSlice(spec, metadata=ObjectMeta(f"{node}-{spec.driver}-{number}"))
