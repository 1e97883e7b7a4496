"""A plugin that reads only a node and its pods is asked again only for the nodes that changed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.cluster.view import Nodes
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.util.arrays import Ints, Numbers


class PodVersions:
    """A number for each row, which grows whenever a pod on that node changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._versions: Ints = np.zeros(0, np.int64)
        cluster.track(self)
        cluster.store.watch_pods(bound=self._changed, run_time=self._changed)

    @property
    def of_row(self) -> Ints:
        if len(self._versions) < len(self._cluster.names):
            self._versions = padded(self._versions, len(self._cluster.allocatable))
        return self._versions

    def tracks(self, shape: Shape) -> bool:
        return True

    def add_pod(self, pod: Pod, row: int) -> None:
        self.of_row[row] += 1

    remove_pod = add_pod

    def _changed(self, pod: Pod) -> None:
        if pod.row >= 0:
            self.add_pod(pod, pod.row)


class _Answers:
    """These are one plugin's answers for one shape, by row, and the versions that they are of."""

    def __init__(self, rows: int) -> None:
        self.versions: Ints = np.full(rows, -1, np.int64)
        self.values: Numbers = np.zeros(rows, np.bool_)


def remembering(
    call: Callable[[Pod, Nodes, object], Numbers], cluster: Cluster
) -> Callable[[Pod, Nodes, object], Numbers]:
    """Wrap a filter or a score of `Reads.NODE_PODS` whose state is the same in every cycle."""
    pod_versions = cluster.part(PodVersions)

    def answer(pod: Pod, nodes: Nodes, state: object) -> Numbers:
        # A device that several nodes share changes with the pods of any of them.
        if nodes.what_if or cluster.devices_of:
            return call(pod, nodes, state)
        known = cluster.derived((call, pod.shape), lambda: _Answers(len(cluster.names)))
        rows, versions = nodes.rows, pod_versions.of_row
        if len(changed := rows[known.versions[rows] != versions[rows]]):
            values = call(pod, Nodes(cluster, changed), state)
            known.values = known.values.astype(np.result_type(known.values, values), copy=False)
            known.values[changed], known.versions[changed] = values, versions[changed]
        return known.values[rows]

    return answer
