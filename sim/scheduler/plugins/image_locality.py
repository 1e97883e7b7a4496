"""ImageLocality prefers nodes that already have the pod's images.

It follows `pkg/scheduler/framework/plugins/imagelocality/`.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.framework.interface import MAX_SCORE, BuiltIn, Reads
from sim.util.arrays import Ints

# The state holds the pod's images that some node has, and how many count toward the limit.
_PodImages = tuple[tuple[str, ...], int]

# The score rises from 0 to 100 between these two numbers of bytes that are already on the node.
_LEAST, _MOST_PER_CONTAINER = 23 * 2**20, 1000 * 2**20


class _Images:
    """An index of the nodes that have each image. The first node to list one gives its size."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.sizes: dict[str, int] = {}
        self.rows: dict[str, set[int]] = {}
        for node in cluster.store.all(Node).values():
            self._changed(None, node)
        cluster.store.watch([Node], self._changed)
        cluster.on_trial_node.append(self._changed)

    def _changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.status.images == new.status.images:
            return
        if old:
            for name in {name for image in old.status.images for name in image.names}:
                self.rows[name].remove(self._cluster.row_of[old.name])
                if not self.rows[name]:
                    del self.rows[name], self.sizes[name]
        if new:
            for image in new.status.images:
                for name in image.names:
                    self.sizes.setdefault(name, image.size_bytes)
                    self.rows.setdefault(name, set()).add(self._cluster.row_of[new.name])


@trusted
class ImageLocality(BuiltIn[_PodImages]):
    """This plugin scores the bytes that are present, discounting images that few nodes have."""

    reads = Reads.NODE

    def start(self) -> None:
        self._images = self.context.cluster.part(_Images)
        self._release = self.context.release

    def prepare(self, pod: Pod) -> _PodImages:
        names = [container.image for container in pod.spec.init_containers + pod.spec.containers]
        volumes = pod.spec.image_volumes if self._release.image_volumes else ()
        count = len(names) + len(volumes) * self._release.image_volumes_raise_limit
        names += volumes
        tagged = [name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names]
        return tuple([name for name in tagged if name in self._images.sizes]), count

    def cache_key(self, pod: Pod, state: _PodImages) -> _PodImages:
        return state

    def sign(self, shape: Shape) -> Hashable:
        containers = shape.spec.init_containers + shape.spec.containers
        return frozenset([*(each.image for each in containers), *shape.spec.image_volumes])

    def score(self, pod: Pod, nodes: Nodes, state: _PodImages) -> Ints:
        names, containers = state
        cluster, most = nodes.cluster, _MOST_PER_CONTAINER * containers
        present = np.zeros(len(cluster.names), np.int64)
        for name in names:
            rows = list(self._images.rows[name])
            present[rows] += int(self._images.sizes[name] * (len(rows) / len(cluster.order)))
        clipped: Ints = present[nodes.rows].clip(_LEAST, most)
        return MAX_SCORE * (clipped - _LEAST) // (most - _LEAST)
