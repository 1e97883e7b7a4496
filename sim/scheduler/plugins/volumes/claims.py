"""The volume plugins share one way of finding a pod's PersistentVolumeClaims."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from sim.cluster.state import Cluster
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import STORAGE_KINDS, PersistentVolume, PersistentVolumeClaim
from sim.scheduler.framework.interface import (
    SKIP,
    BuiltIn,
    Reads,
    Refusal,
    Skip,
    is_new_or_relabelled,
)


def claim_names(pod: Pod) -> Iterator[str]:
    """Yield the names of the pod's claims, including those of its ephemeral volumes."""
    for volume in pod.spec.volumes:
        claim = volume.persistent_volume_claim
        yield claim.claim_name if claim else f"{pod.name}-{volume.name}"


class VolumeUsers:
    """`VolumeUsers` is an index of the placed pods that have claims, by node and by claim."""

    def __init__(self, cluster: Cluster) -> None:
        self.on_row: dict[int, dict[Pod, None]] = {}
        self.of_claim: dict[str, dict[Pod, None]] = {}
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        return bool(shape.spec.volumes)

    def add_pod(self, pod: Pod, row: int) -> None:
        self.on_row.setdefault(row, {})[pod] = None
        for name in claim_names(pod):
            self.of_claim.setdefault(f"{pod.namespace}/{name}", {})[pod] = None

    def remove_pod(self, pod: Pod, row: int) -> None:
        del self.on_row[row][pod]
        for key in {f"{pod.namespace}/{name}" for name in claim_names(pod)}:
            del self.of_claim[key][pod]
            if not self.of_claim[key]:
                del self.of_claim[key]


class VolumePlugin(BuiltIn):
    """`VolumePlugin` is the base of the volume plugins. They skip a pod without volumes."""

    reads = Reads.CLUSTER
    watches = STORAGE_KINDS

    def prepare(self, pod: Pod) -> Skip | None:
        return None if pod.spec.volumes else SKIP

    def outdates_states(self, old: Any, new: Any) -> bool:
        return False

    def sign(self, shape: Shape) -> Hashable:
        return shape.spec.volumes

    def wakes(self, state: Any, other: Shape, arrived: bool) -> bool:
        return not arrived and bool(other.spec.volumes)

    def wakes_on_node(self, state: Any, old: Node | None, new: Node | None) -> bool:
        return is_new_or_relabelled(old, new)

    def claims(self, pod: Pod) -> list[PersistentVolumeClaim] | Refusal:
        """Return the pod's claims, less those that a dump left out, or refuse if one is missing."""
        known, claims = self.context.cluster.store.all(PersistentVolumeClaim), []
        for name in claim_names(pod):
            claim = known.get(f"{pod.namespace}/{name}")
            dumped = pod.shape.template.dumped
            if claim is None and not self._left_out(PersistentVolumeClaim, dumped):
                return Refusal(f'persistentvolumeclaim "{name}" not found')
            if claim and not self._volume_left_out(claim):
                claims.append(claim)
        return claims

    def _volume_left_out(self, claim: PersistentVolumeClaim) -> bool:
        volumes = self.context.cluster.store.all(PersistentVolume)
        missing = claim.bound and claim.spec.volume_name not in volumes
        return missing and self._left_out(PersistentVolume, claim.metadata.dumped)

    def _left_out(self, kind: type[KubeObject], wanted_by_dump: bool) -> bool:
        """Warn and return True if the dump lacks this kind, as one by `kubectl get all` does."""
        objects = self.context.cluster.store.all(kind).values()
        if not wanted_by_dump or any(each.metadata.dumped for each in objects):
            return False
        self.context.warn(
            f"the dump has no {kind.__name__}s: assuming that volumes reach any node, so a lost"
            " zone looks milder than it is; add them to the dump"
        )
        return True
