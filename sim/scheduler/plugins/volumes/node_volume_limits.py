"""NodeVolumeLimits keeps a node within the number of volumes that it can attach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import (
    Attachment,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from sim.scheduler.framework.interface import SKIP, UNSCHEDULABLE, Skip
from sim.scheduler.plugins.volumes.claims import VolumePlugin, VolumeUsers, claim_names
from sim.util.arrays import Ints


@trusted
class NodeVolumeLimits(VolumePlugin):
    """This plugin refuses a node if the pod's new volumes would exceed a limit in its CSINode."""

    reasons = ("node(s) exceed max volume count",)

    def pre_filter(self, pod: Pod, state: None) -> set[Attachment] | Skip:
        if not self.context.cluster.store.all(CSINode):
            return SKIP
        return self._attachments([pod]) or SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: set[Attachment]) -> Ints:
        cluster, what_if = nodes.cluster, nodes.what_if
        csi_nodes, users = cluster.objects(CSINode), cluster.part(VolumeUsers).on_row
        verdicts = np.zeros(len(nodes), np.int64)
        for i, row in enumerate(nodes.rows.tolist()):
            csi_node = csi_nodes.get(cluster.names[row])
            if csi_node is None:
                continue
            pods: Iterable[Pod] = users.get(row, ())
            attached = self._attachments(what_if.applied_to(pods, row) if what_if else pods)
            adding = {driver for driver, _ in state - attached}
            after = Counter(driver for driver, _ in state | attached)
            for driver in csi_node.spec.drivers:
                limit = driver.allocatable.count
                if driver.name in adding and limit is not None and after[driver.name] > limit:
                    verdicts[i] = UNSCHEDULABLE
        return verdicts

    def _attachments(self, pods: Iterable[Pod]) -> set[Attachment]:
        store, attachments = self.context.cluster.store, set()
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
