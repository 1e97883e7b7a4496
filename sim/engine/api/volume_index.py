"""An index of the PersistentVolumes that a claim could get, so that no claim looks at them all."""

from __future__ import annotations

from sim.objects.storage.kinds import PersistentVolume, PersistentVolumeClaim


class VolumeIndex:
    """This class holds a store's volumes by the key of their claim, and by name."""

    def __init__(self) -> None:
        self.unclaimed: dict[str, PersistentVolume] = {}
        self._by_claim: dict[str | None, dict[str, PersistentVolume]] = {None: self.unclaimed}

    def reserved_for(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        return list(self._by_claim.get(claim.key, {}).values())

    def changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old:
            del self._by_claim[old.claim_key][old.name]
            if old.claim_key and not self._by_claim[old.claim_key]:
                del self._by_claim[old.claim_key]
        if new:
            self._by_claim.setdefault(new.claim_key, {})[new.name] = new
