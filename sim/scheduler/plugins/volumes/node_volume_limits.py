"""NodeVolumeLimits keeps a node within the number of volumes that it can attach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.api.store import Store
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import (
    Attachment,
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from sim.scheduler.framework.interface import REASON, SKIP, UNSCHEDULABLE, Skip
from sim.scheduler.plugins.volumes.claims import VolumePlugin, VolumeUsers, claim_names
from sim.util.arrays import Ints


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
        cluster, what_if = nodes.cluster, nodes.what_if
        csi_nodes, users = cluster.objects(CSINode), cluster.part(VolumeUsers).on_row
        verdicts, required = np.zeros(len(nodes), np.int64), self._required(state)
        for i, row in enumerate(nodes.rows.tolist()):
            csi_node = csi_nodes.get(cluster.names[row])
            installed = [driver.name for driver in csi_node.spec.drivers] if csi_node else []
            if missing := [name for name in required if name not in installed]:
                verdicts[i] = UNSCHEDULABLE + REASON * (required.index(missing[0]) + 1)
            if missing or csi_node is None:
                continue
            pods: Iterable[Pod] = users.get(row, ())
            attached = attachments_of(
                cluster.store, what_if.applied_to(pods, row) if what_if else pods
            )
            adding = {driver for driver, _ in state - attached}
            after = Counter(driver for driver, _ in state | attached)
            for driver in csi_node.spec.drivers:
                limit = driver.allocatable.count
                if driver.name in adding and limit is not None and after[driver.name] > limit:
                    verdicts[i] = UNSCHEDULABLE
        return verdicts


def attachments_of(store: Store, pods: Iterable[Pod]) -> set[Attachment]:
    """Return what the volumes of these pods count as against a node's limits."""
    attachments = set()
    for key in (f"{pod.namespace}/{name}" for pod in pods for name in claim_names(pod)):
        claim = store.all(PersistentVolumeClaim).get(key)
        if claim is None:
            continue
        if volume := store.all(PersistentVolume).get(claim.spec.volume_name):
            if attachment := volume.attachment:
                attachments.add(attachment)
        elif storage_class := store.all(StorageClass).get(claim.class_name):
            attachments.add((storage_class.driver, f"claim {key}"))
    return attachments
