"""VolumeRestrictions lets only one pod at a time use a ReadWriteOncePod claim."""

from __future__ import annotations

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import SKIP, UNSCHEDULABLE, Refusal, Skip
from sim.scheduler.plugins.volumes.claims import VolumePlugin, VolumeUsers, claim_names
from sim.util.arrays import Ints


class _Exclusive:
    """The pod's ReadWriteOncePod claims, and how many of them are in use."""

    def __init__(self, keys: set[str], users: int) -> None:
        self._keys = keys
        self.users = users

    def used_by(self, pod: Pod) -> int:
        return len(self._keys & {f"{pod.namespace}/{name}" for name in claim_names(pod)})


@trusted
class VolumeRestrictions(VolumePlugin):
    """A filter that refuses every node while another pod uses a ReadWriteOncePod claim."""

    reasons = (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
        "already in-use by another pod",
    )

    def pre_filter(self, pod: Pod, state: None) -> _Exclusive | Skip | Refusal:
        claims = self.claims(pod)
        if isinstance(claims, Refusal):
            return claims
        keys = {claim.key for claim in claims if "ReadWriteOncePod" in claim.spec.access_modes}
        users = self.context.cluster.part(VolumeUsers).of_claim
        in_use = len(keys & users.keys())
        return _Exclusive(keys, in_use) if in_use else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: _Exclusive) -> Ints:
        users: Ints = np.full(len(nodes), state.users) + nodes.change(state.used_by)
        return (users > 0) * UNSCHEDULABLE
