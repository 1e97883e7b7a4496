"""NodeVolumeLimits keeps a node within the number of volumes that it can attach."""

from __future__ import annotations

import numpy as np

from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import Attachment, CSIDriver, CSINode
from sim.scheduler.framework.interface import REASON, SKIP, UNSCHEDULABLE, Skip
from sim.scheduler.plugins.volumes.attachments import Attachments, attachments_of
from sim.scheduler.plugins.volumes.claims import VolumePlugin
from sim.util.arrays import Ints

_NO_LIMIT, _NOT_INSTALLED = 2**32, 2**33


class _Limits:
    """Each driver's attach limit by row, kept until a CSINode changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._version = cluster, 0
        cluster.store.watch([CSINode], self._changed)

    def of(self, driver: str) -> Ints:
        return self._cluster.from_labels((self, self._version, driver), lambda: self._read(driver))

    def _read(self, name: str) -> Ints:
        cluster = self._cluster
        limits = np.full(len(cluster.names), _NOT_INSTALLED)
        for node, csi_node in cluster.objects(CSINode).items():
            for driver in csi_node.spec.drivers:
                if driver.name == name and node in cluster.row_of:
                    count = driver.allocatable.count
                    limits[cluster.row_of[node]] = _NO_LIMIT if count is None else count
        return limits

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self._version += 1


@trusted
class NodeVolumeLimits(VolumePlugin):
    """This plugin refuses a node if the pod's new volumes would exceed a limit in its CSINode."""

    def start(self) -> None:
        self._requires_drivers = self.context.release.requires_csi_drivers

    def describe(self, reason: int, state: set[Attachment]) -> list[str]:
        if not reason:
            return ["node(s) exceed max volume count"]
        return [f"{self._required(state)[reason - 1]} CSI driver is not installed on the node"]

    def _required(self, attachments: set[Attachment]) -> list[str]:
        """List the drivers of these volumes without which a node is refused."""
        known = self.context.cluster.store.all(CSIDriver) if self._requires_drivers else {}
        names = sorted({driver for driver, _ in attachments} & known.keys())
        return [name for name in names if known[name].spec.prevent_pod_scheduling_if_missing]

    def pre_filter(self, pod: Pod, state: None) -> set[Attachment] | Skip:
        store = self.context.cluster.store
        attachments = attachments_of(store, [pod])
        has_limits = attachments and store.all(CSINode)
        return attachments if has_limits or self._required(attachments) else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: set[Attachment]) -> Ints:
        limits, attachments = nodes.cluster.part(_Limits), nodes.cluster.part(Attachments)
        verdicts = np.zeros(len(nodes), np.int64)
        for driver in {driver for driver, _ in state}:
            attached, adding = attachments.count(driver, state, nodes)
            too_many = (adding > 0) & (attached + adding > limits.of(driver)[nodes.rows])
            verdicts[too_many] = UNSCHEDULABLE
        for reason, driver in reversed(list(enumerate(self._required(state), 1))):
            missing = limits.of(driver)[nodes.rows] == _NOT_INSTALLED
            verdicts[missing] = UNSCHEDULABLE + REASON * reason
        return verdicts
