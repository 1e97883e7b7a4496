"""VolumeZone keeps a pod in the zones and regions that its volumes are labelled with."""

from __future__ import annotations

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.meta import BETA_REGION, BETA_ZONE, REGION, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import PersistentVolume
from sim.scheduler.framework.interface import SKIP, UNRESOLVABLE, Refusal, Skip
from sim.scheduler.plugins.volumes.claims import VolumePlugin
from sim.util.arrays import Ints, Mask

# This maps each label of a volume to the one that a node may have in its place.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


@trusted
class VolumeZone(VolumePlugin):
    """A filter that compares a volume's labels with a node's. A node without them passes."""

    reasons = ("node(s) had no available volume zone",)

    def pre_filter(self, pod: Pod, state: None) -> list[tuple[str, list[str]]] | Skip | Refusal:
        claims = self.claims(pod)
        if isinstance(claims, Refusal):
            return claims
        wanted = []
        for name in filter(None, (claim.spec.volume_name for claim in claims)):
            volume = self.context.cluster.store.all(PersistentVolume).get(name)
            if volume is None:
                return Refusal(f'persistentvolume "{name}" not found')
            labels = volume.metadata.labels
            for key in _LABELS.keys() & labels.keys():
                if all(values := [value.strip() for value in labels[key].split("__")]):
                    wanted.append((key, values))
        return wanted or SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: list[tuple[str, list[str]]]) -> Ints:
        columns = nodes.cluster.columns
        reached = np.ones(len(columns.nodes), np.bool_)
        for key, values in state:
            same_label, newer_label = columns.label(key), columns.label(_LABELS[key])
            reached &= np.where(
                same_label.among([None]), newer_label.among(values), same_label.among(values)
            )
        zoned: Mask = np.any([columns.have_labels([key]) for key in _LABELS], axis=0)
        return (zoned & ~reached)[nodes.rows] * UNRESOLVABLE
