"""The volumes that are attached to each node are counted by driver, as pods come and go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.cluster.view import Nodes
from sim.engine.api.store import Store
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import (
    Attachment,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from sim.scheduler.plugins.volumes.claims import VolumeUsers, claim_names
from sim.util.arrays import Ints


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


class Attachments:
    """Each node's attachments, which are worked out again where they changed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._users = cluster, cluster.part(VolumeUsers)
        self._on_row: defaultdict[int, set[Attachment]] = defaultdict(set)
        self._rows_of: defaultdict[Attachment, set[int]] = defaultdict(set)
        self._counts: defaultdict[str, Ints] = defaultdict(lambda: np.zeros(0, np.int64))
        self._claims_of: defaultdict[str, set[str]] = defaultdict(set)  # The key names a volume.
        self._changed_rows: set[int] = set()
        for claim in cluster.store.all(PersistentVolumeClaim).values():
            self._changed(None, claim)
        cluster.store.watch([PersistentVolumeClaim, PersistentVolume, StorageClass], self._changed)
        cluster.track(self)

    def count(self, driver: str, wanted: set[Attachment], nodes: Nodes) -> tuple[Ints, Ints]:
        """Count each node's attachments of the driver, and those of the wanted that it lacks."""
        self._refresh()
        cluster, wanted = self._cluster, {each for each in wanted if each[0] == driver}
        attached = self._counts_of(driver).copy()
        lacking = np.full(len(attached), len(wanted))
        for attachment in wanted:
            lacking[list(self._rows_of.get(attachment, ()))] -= 1
        if what_if := nodes.what_if:
            changed = np.intersect1d(what_if.entries.rows[what_if.signs != 0], nodes.rows)
            for row in changed.tolist():
                pods = what_if.applied_to(self._users.on_row.get(row, ()), row)
                there = attachments_of(cluster.store, pods)
                attached[row] = sum(each == driver for each, _ in there)
                lacking[row] = len(wanted - there)
        return attached[nodes.rows], lacking[nodes.rows]

    def tracks(self, shape: Shape) -> bool:
        return bool(shape.spec.volumes)

    def add_pod(self, pod: Pod, row: int) -> None:
        self._changed_rows.add(row)

    remove_pod = add_pod

    def _counts_of(self, driver: str) -> Ints:
        if len(self._counts[driver]) < len(self._cluster.allocatable):
            self._counts[driver] = padded(self._counts[driver], len(self._cluster.allocatable))
        return self._counts[driver]

    def _refresh(self) -> None:
        while self._changed_rows:
            row = self._changed_rows.pop()
            old = self._on_row[row]
            new = attachments_of(self._cluster.store, self._users.on_row.get(row, ()))
            self._on_row[row] = new
            for attachment in old ^ new:
                self._counts_of(attachment[0])[row] += 1 if attachment in new else -1
                self._rows_of[attachment] ^= {row}
                if not self._rows_of[attachment]:
                    del self._rows_of[attachment]

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed = new or old
        if isinstance(old, PersistentVolumeClaim):
            self._claims_of[old.spec.volume_name].discard(old.key)
        if isinstance(new, PersistentVolumeClaim):
            self._claims_of[new.spec.volume_name].add(new.key)
        claims: Iterable[str] = self._users.of_claim
        if isinstance(changed, PersistentVolumeClaim):
            claims = [changed.key]
        elif isinstance(changed, PersistentVolume):
            claims = self._claims_of.get(changed.name, ())
        for key in claims:
            self._changed_rows.update(pod.row for pod in self._users.of_claim.get(key, ()))
