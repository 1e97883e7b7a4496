"""VolumeBinding finds nodes that a pod's volumes can reach, and binds its unbound claims."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim.cluster.view import NodeInfo, Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import decode
from sim.objects.errors import Assumption
from sim.objects.meta import HOSTNAME, ZONE, KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import (
    SELECTED_NODE,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from sim.objects.storage.matching import bound_pair, provisioned
from sim.scheduler.framework.interface import REASON, SKIP, UNRESOLVABLE, Refusal, Skip
from sim.scheduler.plugins.resources.node_resources_fit import Point, Ratio, curve_of
from sim.scheduler.plugins.volumes.claims import VolumePlugin
from sim.scheduler.plugins.volumes.free_volumes import NO_VOLUME, FreeVolumes, VolumeColumns
from sim.util.arrays import Floats, Ints, Mask

_REASONS = (
    "node(s) didn't match PersistentVolume's node affinity",
    "node(s) didn't find available persistent volumes to bind",
    "node(s) did not have enough free storage",
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
)
_NODE_CONFLICT, _UNMATCHED, _NO_SPACE, _LOST = 1, 2, 4, 8
_PREFER_ROOM = (Point(0, 10), Point(100, 0))


class _Args(Ratio, frozen=True):
    bind_timeout_seconds: int = 600


@dataclass
class _State:
    problems: Ints  # Each row has a bit for each of its reasons.
    # Each unbound claim comes with the volumes on offer, and the index of its choice by row.
    unbound: list[tuple[PersistentVolumeClaim, VolumeColumns, Ints]]
    replaced: list[tuple[KubeObject | None, KubeObject]] = field(default_factory=list)


@trusted
class VolumeBinding(VolumePlugin):
    """This plugin matches claims to volumes at PreFilter, and binds them at Reserve."""

    idle_points = ("preBind",)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._curve = curve_of(decode(args, _Args, "").shape or _PREFER_ROOM)

    def start(self) -> None:
        self._scores = self.context.release.storage_capacity_score

    def pre_filter(self, pod: Pod, state: None) -> _State | Skip | Refusal:
        claims = self.claims(pod)
        if isinstance(claims, Refusal):
            return claims
        store = self.context.cluster.store
        for claim in claims:
            if claim.status.phase == "Lost":
                return Refusal(
                    f'persistentvolumeclaim "{claim.name}" bound to non-existent '
                    f'persistentvolume "{claim.spec.volume_name}"'
                )
            if claim.metadata.deletion_timestamp is not None:
                return Refusal(f'persistentvolumeclaim "{claim.name}" is being deleted')
        unbound = [claim for claim in dict.fromkeys(claims) if not claim.bound]
        for claim in unbound:
            storage_class = store.all(StorageClass).get(claim.class_name)
            if claim.spec.volume_name or not (storage_class and storage_class.waits):
                return Refusal("pod has unbound immediate PersistentVolumeClaims")
        if not claims:
            return SKIP
        new_state = _State(self._bound_problems([claim for claim in claims if claim.bound]), [])
        # Claims that are already being provisioned for a node come first, and then the smallest.
        unbound.sort(key=lambda c: -1 if SELECTED_NODE in c.metadata.annotations else c.size)
        self._match(new_state, unbound)
        return new_state

    def filter(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        problems = state.problems[nodes.rows]
        return np.where(problems, problems * REASON + UNRESOLVABLE, 0)

    def describe(self, reason: int, state: _State) -> list[str]:
        return [text for bit, text in enumerate(_REASONS) if reason >> bit & 1]

    def pre_score(self, pod: Pod, nodes: Nodes, state: _State | None) -> Skip | None:
        return None if self._scores and state and state.unbound else SKIP

    def score(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        """Score how full each storage class would be, and take the mean over the classes."""
        rows = nodes.rows
        matches = np.any([choice[rows] != NO_VOLUME for _, _, choice in state.unbound], axis=0)
        by_class: dict[str, Floats] = {}  # Each has the requested bytes above the capacities.
        for claim, offered, choice in state.unbound:
            amounts = by_class.setdefault(claim.class_name, np.zeros((2, len(rows))))
            matched = offered.sizes[choice[rows]]
            # A node that has a volume for some claim is scored by its volumes alone.
            reported = np.where(matches, 0, self._reported_capacity(claim)[rows])
            amounts[0] += np.where(matched + reported > 0, float(claim.size), 0)
            amounts[1] = np.maximum(amounts[1] + matched, reported)
        requested, capacity = np.array(list(by_class.values())).transpose(1, 0, 2)
        used = np.minimum(100 * requested // np.maximum(capacity, 1), 100).astype(np.int64)
        total, classes = (self._curve[used] * (capacity > 0)).sum(0), (capacity > 0).sum(0)
        mean: Ints = (2 * total + classes) // np.maximum(2 * classes, 1)
        return mean

    def reserve(self, pod: Pod, node: NodeInfo, state: _State | None) -> None:
        """Bind or provision the volumes now, since neither takes any simulated time."""
        if state is None:
            return
        store = self.context.cluster.store
        for claim, offered, choice in state.unbound:
            index = choice[node.row]
            old = None if index == NO_VOLUME else offered.volumes[index]
            storage_class = store.all(StorageClass)[claim.class_name]
            volume = old or provisioned(
                claim, storage_class, self._topology_labels(storage_class, node)
            )
            for before, after in zip((claim, old), bound_pair(claim, volume), strict=True):
                state.replaced.append((before, after))
                store.put(after)

    def unreserve(self, pod: Pod, node: NodeInfo, state: _State | None) -> None:
        store = self.context.cluster.store
        while state and state.replaced:
            before, after = state.replaced.pop()
            if before:
                store.put(before)
            else:
                store.remove(type(after), after.key)

    def _topology_labels(self, storage_class: StorageClass, node: NodeInfo) -> dict[str, str]:
        """Return the labels that tie a new volume to the place where it is made."""
        csi_node = self.context.cluster.store.all(CSINode).get(node.name)
        drivers = csi_node.spec.drivers if csi_node else ()
        for driver in drivers:
            if driver.name == storage_class.driver:
                return {key: node.labels[key] for key in driver.topology_keys if key in node.labels}
        key = HOSTNAME if "local" in storage_class.provisioner else ZONE
        self.context.warn(
            Assumption(
                f"no CSINode says how far a volume of {storage_class.provisioner} reaches: assuming"
                f" the nodes with the same {key}; add CSINodes to the dump to be sure"
            )
        )
        return {key: node.labels[key]} if key in node.labels else {}

    def _bound_problems(self, claims: list[PersistentVolumeClaim]) -> Ints:
        cluster = self.context.cluster
        problems = np.zeros(len(cluster.names), np.int64)
        for claim in claims:
            volume = cluster.store.all(PersistentVolume).get(claim.spec.volume_name)
            if volume is None:
                problems[problems == 0] = _LOST
                break
            problems[~cluster.matching(volume.spec.node_affinity.nodes)] = _NODE_CONFLICT
        return problems

    def _match(self, state: _State, claims: list[PersistentVolumeClaim]) -> None:
        """On each node, give each claim the smallest volume left, or have one provisioned."""
        cluster = self.context.cluster
        problems = np.zeros(len(cluster.names), np.int64)
        for claim in claims:
            if selected := claim.metadata.annotations.get(SELECTED_NODE):
                problems[~cluster.columns.names.among([selected])] = _UNMATCHED
        for claim in claims:
            if SELECTED_NODE in claim.metadata.annotations:
                offered = VolumeColumns(cluster, ())
            else:
                offered = cluster.part(FreeVolumes).offered_to(claim)
            taken = [choice for _, of_other, choice in state.unbound if of_other is offered]
            choice = offered.choose(claim, taken)
            state.unbound.append((claim, offered, choice))
            needed = (choice == NO_VOLUME) & (problems == 0)
            problems[needed] = self._provisioning_problems(claim)[needed]
        state.problems |= problems

    def _provisioning_problems(self, claim: PersistentVolumeClaim) -> Ints:
        cluster = self.context.cluster
        storage_class = cluster.store.all(StorageClass)[claim.class_name]
        possible = cluster.matching(storage_class.allowed_nodes) & storage_class.provisions
        has_capacity = np.full(len(possible), not self._checks_capacity(claim))
        for _, reached in self._reports_with_room(claim):
            has_capacity |= reached
        return np.where(possible, np.where(has_capacity, 0, _NO_SPACE), _UNMATCHED)

    def _reported_capacity(self, claim: PersistentVolumeClaim) -> Floats:
        """Return, by row, the capacity from which the claim would be provisioned, or 0."""
        capacity = np.zeros(len(self.context.cluster.names))
        for report, reached in self._reports_with_room(claim):
            capacity[reached & (capacity == 0)] = report.capacity or 0
        return capacity

    def _checks_capacity(self, claim: PersistentVolumeClaim) -> bool:
        store = self.context.cluster.store
        driver = store.all(CSIDriver).get(store.all(StorageClass)[claim.class_name].provisioner)
        return bool(driver and driver.spec.storage_capacity and claim.size)

    def _reports_with_room(
        self, claim: PersistentVolumeClaim
    ) -> Iterator[tuple[CSIStorageCapacity, Mask]]:
        """Yield the reports that have room for the claim, each with the rows that it is for."""
        cluster = self.context.cluster
        reports = cluster.store.all(CSIStorageCapacity) if self._checks_capacity(claim) else {}
        for report in reports.values():
            size = (
                report.capacity
                if report.maximum_volume_size is None
                else report.maximum_volume_size
            )
            big_enough = report.storage_class_name == claim.class_name and (size or 0) >= claim.size
            if big_enough and report.node_topology is not None:
                yield report, cluster.columns.match_requirements(report.node_topology.requirements)
