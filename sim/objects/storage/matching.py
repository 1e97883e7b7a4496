"""Matching a claim with a volume, and making a volume for a claim."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.meta import ObjectMeta
from sim.objects.storage.kinds import (
    BIND_COMPLETED,
    ClaimRef,
    CSISource,
    PersistentVolume,
    PersistentVolumeClaim,
    Phase,
    StorageClass,
    VolumeNodeAffinity,
    VolumeSpec,
)
from sim.objects.values.selectors import NodeSelector, NodeSelectorTerm, equalities


def suitable(
    claim: PersistentVolumeClaim, volumes: Iterable[PersistentVolume]
) -> list[PersistentVolume]:
    """Return the volume reserved for the claim, or else the suitable free ones, smallest first."""
    spec, class_name, free = claim.spec, claim.class_name, []
    for volume in volumes:
        if (
            volume.claim_key not in (None, claim.key)
            or volume.class_name != class_name
            or volume.size < claim.size
            or volume.spec.volume_mode != spec.volume_mode
            or volume.spec.volume_attributes_class_name != spec.volume_attributes_class_name
            or volume.metadata.deletion_timestamp is not None
        ):
            continue
        if volume.claim_key:
            return [volume]
        if (
            volume.status.phase in ("", "Available")
            and set(spec.access_modes) <= set(volume.spec.access_modes)
            and (spec.selector is None or spec.selector.matches(volume.metadata.labels))
        ):
            free.append(volume)
    return sorted(free, key=lambda volume: (volume.size, volume.name))


def provisioned(
    claim: PersistentVolumeClaim, storage_class: StorageClass | None, topology: Mapping[str, str]
) -> PersistentVolume:
    """Return a new volume for the claim, which nodes with the labels in `topology` can use."""
    name = f"pvc-{claim.namespace}.{claim.name}"
    nodes = NodeSelector((NodeSelectorTerm(equalities(topology)),)) if topology else None
    spec = VolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity=claim.spec.resources.requests,
        csi=CSISource(storage_class.driver, name) if storage_class else None,
        node_affinity=VolumeNodeAffinity(nodes),
        storage_class_name=claim.class_name,
        volume_mode=claim.spec.volume_mode,
    )
    return PersistentVolume(spec, metadata=ObjectMeta(name))


def bound_pair(
    claim: PersistentVolumeClaim, volume: PersistentVolume
) -> tuple[PersistentVolumeClaim, PersistentVolume]:
    """Return copies of the claim and the volume that are bound to each other."""
    annotations = Labels(claim.metadata.annotations | {BIND_COMPLETED: "yes"})
    reference = ClaimRef(claim.name, claim.namespace)
    return (
        replace(
            claim,
            metadata=replace(claim.metadata, annotations=annotations),
            spec=replace(claim.spec, volume_name=volume.name),
            status=Phase("Bound"),
        ),
        replace(volume, spec=replace(volume.spec, claim_ref=reference), status=Phase("Bound")),
    )
