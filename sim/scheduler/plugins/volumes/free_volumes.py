"""Unclaimed volumes are kept as columns, so that a claim is matched on all nodes at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.kinds.node_columns import Column
from sim.objects.storage.kinds import PersistentVolume, PersistentVolumeClaim
from sim.objects.storage.matching import suitable
from sim.util.arrays import Ints, Mask

NO_VOLUME = -1


class VolumeColumns:
    """Some volumes, smallest first, with the nodes that each can reach."""

    def __init__(self, cluster: Cluster, volumes: Iterable[PersistentVolume]) -> None:
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.name))
        self.index_of = {volume.name: index for index, volume in enumerate(self.volumes)}
        # The last entry stands for NO_VOLUME.
        self.sizes = np.array([*(volume.size for volume in self.volumes), 0], float)
        self.is_free: Mask = np.ones(len(self.volumes), np.bool_)
        self._size = len(cluster.names)
        self._affinities = Column(volume.spec.node_affinity.nodes for volume in self.volumes)
        reached = [np.flatnonzero(cluster.matching(each)) for each in self._affinities.code_of]
        # These two list each pair of a node affinity and a row that it reaches.
        self._pair_affinity = np.repeat(np.arange(len(reached)), [len(rows) for rows in reached])
        self._pair_row = np.concatenate([np.zeros(0, np.int64), *reached])
        self._suits: dict[Hashable, Mask] = {}

    def choose(self, claim: PersistentVolumeClaim, taken: Sequence[Ints]) -> Ints:
        """Return, by row, the index of the first volume that suits the claim, or NO_VOLUME.

        `taken` has the choices of the pod's other claims, which this one cannot have.
        """
        none = len(self.volumes)
        left, choice = (
            np.flatnonzero(self._suiting(claim) & self.is_free),
            np.full(self._size, none),
        )
        # Each of the other claims can take one more of the volumes that have the same affinity.
        for _ in range(len(taken) + 1):
            first = np.full(len(self._affinities.code_of), none)
            np.minimum.at(first, self._affinities.codes[left], left)
            offered = first[self._pair_affinity]
            for other in taken:
                offered[offered == other[self._pair_row]] = none
            np.minimum.at(choice, self._pair_row, offered)
            left = left[first[self._affinities.codes[left]] != left]
        return np.where(choice == none, NO_VOLUME, choice)

    def _suiting(self, claim: PersistentVolumeClaim) -> Mask:
        key = claim.class_name, claim.spec
        if key not in self._suits:
            suits = self._suits[key] = np.zeros(len(self.volumes), np.bool_)
            suits[[self.index_of[each.name] for each in suitable(claim, self.volumes)]] = True
        return self._suits[key]


class FreeVolumes:
    """The columns of a cluster's unclaimed volumes, kept up to date."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._index = cluster, cluster.store.volumes
        self._unclaimed: VolumeColumns | None = None
        self._label_epoch = cluster.label_epoch
        cluster.store.watch([PersistentVolume], self._changed)

    def offered_to(self, claim: PersistentVolumeClaim) -> VolumeColumns:
        """Return the volume that is reserved for the claim, or else all that are unclaimed."""
        if reserved := suitable(claim, self._index.reserved_for(claim)):
            return VolumeColumns(self._cluster, reserved)
        if self._unclaimed is None or self._label_epoch != self._cluster.label_epoch:
            self._label_epoch = self._cluster.label_epoch
            self._unclaimed = VolumeColumns(self._cluster, self._index.unclaimed.values())
        return self._unclaimed

    def _changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if not (columns := self._unclaimed):
            return
        index = columns.index_of.get(old.name) if old else None
        if index is not None:
            columns.is_free[index] = new == columns.volumes[index]
        if new and not new.claim_key and not (index is not None and columns.is_free[index]):
            self._unclaimed = None
