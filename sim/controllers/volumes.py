"""The controllers of ephemeral volumes and of PersistentVolumes."""

from __future__ import annotations

from msgspec.structs import replace

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Assumption
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import (
    STORAGE_KINDS,
    ClaimSpec,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from sim.objects.storage.matching import bound_pair, provisioned, suitable


def make_claim(store: Store, namespace: str, name: str, spec: ClaimSpec) -> str:
    """Make the claim unless it is there, and return its name."""
    if f"{namespace}/{name}" not in store.all(PersistentVolumeClaim):
        store.put(PersistentVolumeClaim(spec, metadata=ObjectMeta(name, namespace=namespace)))
    return name


class Volumes:
    """The controller that makes ephemeral volumes' claims, and binds those that need no pod."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unbound: dict[str, None] = {}
        self._wakeup = Wakeup(store.clock, CONTROLLER, self._bind_all)
        store.watch(STORAGE_KINDS, self._changed)
        store.watch_pods(
            created=self._created, removed=self._removed, start=lambda shape: shape.spec.volumes
        )

    def _created(self, pod: Pod) -> None:
        for volume in pod.shape.spec.volumes:
            if volume.ephemeral and not pod.node:
                spec = volume.ephemeral.volume_claim_template.spec
                make_claim(self._store, pod.namespace, f"{pod.name}-{volume.name}", spec)

    def _removed(self, pod: Pod) -> None:
        for volume in pod.shape.spec.volumes:
            if volume.ephemeral:
                self._store.remove(PersistentVolumeClaim, f"{pod.key}-{volume.name}")

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, PersistentVolumeClaim) and new is None:
            self._unbound.pop(old.key, None)
            # Only a volume that the simulator provisioned has such a name.
            if old.spec.volume_name.startswith(f"pvc-{old.namespace}."):
                self._store.remove(PersistentVolume, old.spec.volume_name)
        # A claim that was pending in a dump stays so: the real controller had its chance.
        if isinstance(new, PersistentVolumeClaim) and not new.bound and not new.metadata.dumped:
            self._unbound[new.key] = None
        if self._unbound:
            self._wakeup.request()

    def _bind_all(self) -> None:
        claims = self._store.all(PersistentVolumeClaim)
        for key in list(self._unbound):
            if claims[key].bound or self._try_to_bind(claims[key]):
                del self._unbound[key]

    def _try_to_bind(self, claim: PersistentVolumeClaim) -> bool:
        """Find or provision a volume. Return True if that is done or is left to the scheduler."""
        store, classes = self._store, self._store.all(StorageClass)
        default = next((each for each in classes.values() if each.is_default), None)
        if claim.spec.storage_class_name is None and not claim.class_name and default:
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=default.name))
            store.put(claim)
        storage_class, volumes = classes.get(claim.class_name), store.all(PersistentVolume)
        if claim.spec.volume_name:
            volume = volumes.get(claim.spec.volume_name)
        elif storage_class and storage_class.waits:
            return True
        else:
            offered = [*store.volumes.reserved_for(claim), *store.volumes.unclaimed.values()]
            volume = next(iter(suitable(claim, offered)), None)
            unknown = storage_class is None and claim.spec.storage_class_name != ""
            if volume is None and (unknown or (storage_class and storage_class.provisions)):
                text = Assumption(
                    "assuming that the claim gets a volume at once, which every node can reach, so"
                    " no zone holds its pod: add its StorageClass to the input"
                )
                store.ledger.warn(text, f"PersistentVolumeClaim {claim.key}")
                volume = provisioned(claim, storage_class, {})
        if volume is None:
            return False
        for updated in bound_pair(claim, volume):
            store.put(updated)
        return True
