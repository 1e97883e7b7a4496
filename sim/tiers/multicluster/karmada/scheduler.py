"""Decides when a binding is scheduled, and carries out the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import count

from sim.engine.clock import CONTROLLER, SCHEDULER
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.karmada.attempt import Attempt, try_terms
from sim.tiers.multicluster.karmada.binding import (
    NO_CLUSTER_FIT,
    Binding,
    Failure,
    ReplicaRequirements,
)
from sim.tiers.multicluster.karmada.cluster import Cluster
from sim.tiers.multicluster.karmada.columns import ClusterColumns
from sim.tiers.multicluster.karmada.framework import Framework
from sim.tiers.multicluster.karmada.freed import Share
from sim.tiers.multicluster.karmada.interface import KarmadaPlugin
from sim.tiers.multicluster.karmada.inventory import Inventory
from sim.tiers.multicluster.karmada.operator import Karmada
from sim.tiers.multicluster.karmada.placement import Strategy, name_of, tiers_of
from sim.tiers.multicluster.karmada.policy import Policy
from sim.tiers.multicluster.karmada.preemption import Preemption, preempt
from sim.tiers.multicluster.karmada.queue import Queue


class Scheduler:
    def __init__(self, hub: Hub, tier: HubTier) -> None:
        self.bindings: dict[str, Binding] = {}
        self.inventory = Inventory(hub)
        self._hub, self._tier, self._clock = hub, tier, hub.store.clock
        self._queue = Queue(self._clock, self._wake)
        self._numbers = count()
        self._by_priority: defaultdict[int, dict[Binding, None]] = defaultdict(dict)
        self._changed_clusters: list[Cluster] = []  # as they were, and as they are
        self._failed: dict[Hashable, Failure] = {}  # since the last change, by what was asked
        self._busy_until = 0
        self._due = False
        self._own = hub.plugins(KarmadaPlugin, "filter", "score", "max_replicas")
        self.configure(Karmada())
        hub.store.watch([Cluster], self._cluster_changed)
        hub.on_member.append(self._member_changed)
        hub.on_finished.append(self._finished)

    def configure(self, config: Karmada) -> None:
        self.framework = Framework(config, self._own)
        self._queue.by_priority, self._preempts = config.by_priority, config.preempts
        self._room_changed()

    def put(self, workload: HubObject, policy: Policy, requirements: ReplicaRequirements) -> None:
        binding = self.bindings.get(str(workload.key))
        if binding:
            self._count(binding, -1)
            binding.update(workload, policy, requirements)
        else:
            binding = Binding(next(self._numbers), workload, policy, requirements)
            binding.names_descend = self._names_descend(workload)
            self.bindings[binding.key] = binding
        self._count(binding, 1)
        divided = binding.strategy is not Strategy.DUPLICATED
        units = binding.replicas if divided else 1
        self._placement(binding).ask([workload.key], units, divided, self._in_units(binding))
        self._queue.push(binding)

    def delete(self, key: str) -> None:
        if binding := self.bindings.pop(key, None):
            self._count(binding, -1)
            self._queue.forget(binding)
            self._placement(binding).remove()

    def needs_scheduling(self, binding: Binding) -> bool:
        if binding.complete:
            return False
        return (
            binding.strategy is Strategy.DUPLICATED
            or binding.applied is None
            or binding.placement.differs(binding.applied, binding.term_name)
            or sum(binding.shares.values()) != binding.replicas
            or not self.inventory.deleted.isdisjoint(binding.shares)
        )

    def decide(self, binding: Binding) -> tuple[list[Attempt], Preemption | None]:
        """It changes nothing."""
        attempts = try_terms(self.framework, self.inventory, binding)
        if attempts[-1].failure and self._preempts:
            return attempts, preempt(attempts, self.inventory, self._below(binding))
        return attempts, None

    def _names_descend(self, workload: HubObject) -> bool:
        if uid := workload.typed.metadata.uid:
            # The lowest bit of its FNV-1a hash, which starts odd and is multiplied by an odd prime.
            return not sum(uid.encode(errors="replace")) % 2
        stream = self._hub.streams.scalars(f"karmada/{workload.key}")
        return self._hub.settings.tie_break != "name" and stream.random() < 0.5

    def _below(self, binding: Binding) -> Iterator[Binding]:
        for priority, bindings in self._by_priority.items():
            if priority < binding.requirements.priority:
                yield from bindings

    def _placement(self, binding: Binding) -> Placement:
        return self._hub.placement(self._tier, binding.key)

    def _count(self, binding: Binding, sign: int) -> None:
        """Enter the room that it holds, or take that back."""
        if running := binding.running:
            self.inventory.hold(running, binding.requirements.amounts, sign)
            peers = self._by_priority[binding.requirements.priority]
            if sign > 0:
                peers[binding] = None
            else:
                del peers[binding]
            self._room_changed()

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        if new:
            self.inventory.put(new)
            allocatable = new.status.resource_summary.allocatable
            if allocatable and PODS not in allocatable:
                text = "status.resourceSummary.allocatable has no pods, so Karmada sees no room"
                self._hub.store.ledger.warn(text, f"Cluster {new.name}")
        elif old:
            self.inventory.remove(old.name)
        self._room_changed()
        if not (old and new and _as_matched(old) == _as_matched(new)):
            if not self._changed_clusters:
                self._clock.at(self._clock.now, CONTROLLER, self._look_again)
            self._changed_clusters += filter(None, (old, new))

    def _look_again(self, _: None) -> None:
        changed, self._changed_clusters = ClusterColumns(self._changed_clusters), []
        for binding in filter(self.needs_scheduling, self.bindings.values()):
            terms = binding.placement.terms_from(binding.term_name)
            matched = (changed.matching(each).any() for term in terms for each in tiers_of(term))
            if any(matched) or not self.inventory.deleted.isdisjoint(binding.shares):
                self._queue.push(binding)

    def _member_changed(self, member: Member) -> None:
        self.inventory.touch(member.name)
        self._room_changed()

    def _finished(self, placement: Placement, member: Member) -> None:
        if placement.tier is self._tier:
            binding = self.bindings[placement.name]
            self._count(binding, -1)
            binding.finished.add(member.name)
            self._count(binding, 1)

    def _room_changed(self) -> None:
        self._failed.clear()
        self._queue.stir()

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            self._clock.at(max(self._clock.now, self._busy_until), SCHEDULER, self._run)

    def _run(self, _: None) -> None:
        """One binding at a time, so that the members' controllers act between two."""
        if self._queue:
            binding = self._queue.pop()
            if self.needs_scheduling(binding):
                self._schedule(binding)
            else:
                self._queue.forget(binding)
            # One of its clusters may have left, or come back.
            if self._placement(binding).shares != self._in_units(binding):
                self._assign(binding, binding.shares)
        self._due = False
        if self._queue:
            self._wake()

    def _schedule(self, binding: Binding) -> None:
        # In a long queue many wait for the same thing, and one try tells for them all.
        alike = binding.request if self.framework.all_built_in and not binding.shares else None
        if alike in self._failed:
            self._fail(binding, self._failed[alike])
            return
        attempts, preemption = self.decide(binding)
        attempt = preemption.attempt if preemption else attempts[-1]
        if failure := attempt.failure and attempts[0].failure:
            if alike:
                self._failed[alike] = failure
            self._fail(binding, failure)
            return
        shares = attempt.shares
        self._queue.forget(binding)
        self._evict(preemption.victims if preemption else [], binding)
        self._leave_time_for_pods(binding, shares)
        binding.applied, binding.term_name = binding.placement, name_of(attempt.term)
        binding.scheduled, binding.failure, binding.preempted_by = True, None, ""
        self._placement(binding).allow(attempt.clusters.names.tolist() if attempt.refused else None)
        self._assign(binding, shares)

    def _fail(self, binding: Binding, failure: Failure) -> None:
        binding.scheduled, binding.failure = False, failure
        if failure.reason == NO_CLUSTER_FIT:
            self._queue.forget(binding)
            binding.applied = binding.placement
            self._assign(binding, {})
        else:
            self._queue.retry(binding)
        cause = "preempted" if binding.preempted_by else failure.cause
        self._placement(binding).wait(cause, failure.message)

    def _evict(self, victims: list[Share], preemptor: Binding) -> None:
        lost: defaultdict[Binding, set[str]] = defaultdict(set)
        for share in victims:
            lost[share.binding].add(share.cluster)
        for victim, clusters in lost.items():
            victim.scheduled, victim.preempted_by = False, preemptor.key
            kept = {name: n for name, n in victim.shares.items() if name not in clusters}
            self._assign(victim, kept, preemptor=self._placement(preemptor))
            self._queue.push(victim)

    def _assign(
        self, binding: Binding, shares: dict[str, int], preemptor: Placement | None = None
    ) -> None:
        if shares != binding.shares:
            self._count(binding, -1)
            binding.shares = shares
            binding.finished &= shares.keys()
            self._count(binding, 1)
        self._placement(binding).assign(self._in_units(binding), preemptor)

    def _in_units(self, binding: Binding) -> dict[str, int]:
        shares = binding.shares
        # A result goes on naming a deleted cluster that it cannot leave, but nothing runs there.
        if deleted := self.inventory.deleted:
            shares = {name: n for name, n in shares.items() if name not in deleted}
        return dict.fromkeys(shares, 1) if binding.strategy is Strategy.DUPLICATED else shares

    def _leave_time_for_pods(self, binding: Binding, shares: dict[str, int]) -> None:
        """A result takes up room before the next binding is tried, on the members' nodes too."""
        with_nodes, old = self._hub.with_nodes, binding.shares
        new = [shares[name] - old.get(name, 0) for name in shares.keys() & with_nodes.keys()]
        if max(new, default=0) > 0:
            shape, latency = binding.requirements.pod.shape, self._hub.settings.latency
            slow = shape.spread or shape.has_pod_affinity
            cycle = latency.topology_cycle if slow else latency.cycle
            self._busy_until = self._clock.now + max(new) * cycle + latency.binding


def _as_matched(cluster: Cluster) -> object:
    """A change to anything else is no event to the scheduler."""
    return cluster.metadata.labels, cluster.spec, cluster.taints
