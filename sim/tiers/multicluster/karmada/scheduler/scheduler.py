"""Karmada's scheduler, which decides when a binding is scheduled and carries out the result.

It follows `scheduler.go` and `event_handler.go` in Karmada's `pkg/scheduler/`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import count

from sim.engine.clock import CONTROLLER, SCHEDULER
from sim.objects.errors import Stuck
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.karmada.api import cluster_kind
from sim.tiers.multicluster.karmada.api.operator import Karmada
from sim.tiers.multicluster.karmada.api.placement import Strategy, name_of, with_overflow
from sim.tiers.multicluster.karmada.api.policy import Policy
from sim.tiers.multicluster.karmada.binding import (
    NO_CLUSTER_FIT,
    Binding,
    Failure,
    ReplicaRequirements,
)
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.tiers.multicluster.karmada.cache.columns import ClusterColumns
from sim.tiers.multicluster.karmada.cache.freed_room import Share
from sim.tiers.multicluster.karmada.interface import KarmadaPlugin
from sim.tiers.multicluster.karmada.scheduler.attempt import Attempt, try_terms
from sim.tiers.multicluster.karmada.scheduler.framework import Framework
from sim.tiers.multicluster.karmada.scheduler.preemption import Preemption, preempt
from sim.tiers.multicluster.karmada.scheduler.queue import Queue


class Scheduler:
    """The scheduler takes bindings from the queue, places them, and tells the hub the results."""

    def __init__(self, hub: Hub, tier: HubTier) -> None:
        self.bindings: dict[str, Binding] = {}
        self.cache = ClusterCache(hub)
        self._hub, self._tier, self._clock = hub, tier, hub.store.clock
        self._queue = Queue(self._clock, self._wake)
        self._numbers = count()
        self._by_priority: defaultdict[int, dict[Binding, None]] = defaultdict(dict)
        self._changed_clusters: list[
            cluster_kind.Cluster
        ] = []  # It holds their old and their new versions.
        # These are the failures since the last change in room, by the bindings' equivalence key.
        self._failed: dict[Hashable, Failure] = {}
        self._busy_until = 0
        self._due = False
        self._supplied_plugins = hub.plugins(KarmadaPlugin, "filter", "score", "max_replicas")
        self.configure(Karmada())
        hub.store.watch([cluster_kind.Cluster], self._cluster_changed)
        hub.on_member.append(self._member_changed)
        hub.on_finished.append(self._finished)

    def configure(self, config: Karmada) -> None:
        """Apply the feature gates and flags of a Karmada object."""
        self.framework = Framework(config, self._supplied_plugins)
        self._queue.by_priority, self._preempts = config.by_priority, config.preempts
        self._room_changed()

    def put(self, workload: HubObject, policy: Policy, requirements: ReplicaRequirements) -> None:
        """Make or update the workload's binding, and queue it."""
        binding = self.bindings.get(str(workload.key))
        if binding:
            self._account(binding, -1)
            binding.update(workload, policy, requirements)
        else:
            binding = Binding(next(self._numbers), workload, policy, requirements)
            binding.names_descend = partial(self._names_descend, workload)
            self.bindings[binding.key] = binding
        self._account(binding, 1)
        divided = binding.strategy is not Strategy.DUPLICATED
        units = binding.replicas if divided else 1
        self._placement(binding).request([workload.key], units, divided, self._hub_shares(binding))
        self._queue.push(binding)

    def delete(self, key: str) -> None:
        """Remove the binding, if there is one, and give its room back."""
        if binding := self.bindings.pop(key, None):
            self._account(binding, -1)
            self._queue.forget(binding)
            self._placement(binding).remove()

    def needs_scheduling(self, binding: Binding) -> bool:
        """Return whether Karmada would schedule the binding again if it came off the queue."""
        if binding.complete:
            return False
        return (
            binding.strategy is Strategy.DUPLICATED
            or binding.applied is None
            or binding.placement.differs(binding.applied, binding.term_name)
            or sum(binding.shares.values()) != binding.replicas
            or not self.cache.deleted.isdisjoint(binding.shares)
        )

    def decide(self, binding: Binding) -> tuple[list[Attempt], Preemption | None]:
        """Try the binding under each term, and then with preemption. This changes nothing."""
        attempts = try_terms(self.framework, self.cache, binding)
        if attempts[-1].failure and self._preempts:
            return attempts, preempt(attempts, self.cache, self._lower_priority(binding))
        return attempts, None

    def _names_descend(self, workload: HubObject) -> bool:
        """Decide whether the workload's ties go to the greater name, by its UID or at random."""
        if uid := workload.typed.metadata.uid:
            # Karmada uses the lowest bit of the UID's FNV-1a hash. The hash starts odd and is only
            # multiplied by an odd prime, so that bit follows from the sum of the bytes.
            return not sum(uid.encode(errors="replace")) % 2
        stream = self._hub.streams.scalars(f"karmada/{workload.key}")
        return self._hub.settings.tie_break != "name" and stream.random() < 0.5

    def _lower_priority(self, binding: Binding) -> Iterator[Binding]:
        for priority, bindings in self._by_priority.items():
            if priority < binding.requirements.priority:
                yield from bindings

    def _placement(self, binding: Binding) -> Placement:
        return self._hub.placement(self._tier, binding.key)

    def _account(self, binding: Binding, sign: int) -> None:
        """Record the room that the binding holds, or give it back if `sign` is -1."""
        if running := binding.running:
            self.cache.hold(running, binding.requirements.amounts, sign)
            peers = self._by_priority[binding.requirements.priority]
            if sign > 0:
                peers[binding] = None
            else:
                del peers[binding]
            self._room_changed()

    def _cluster_changed(
        self, old: cluster_kind.Cluster | None, new: cluster_kind.Cluster | None
    ) -> None:
        if new:
            self.cache.put(new)
            allocatable = new.status.resource_summary.allocatable
            if allocatable and PODS not in allocatable:
                text = Stuck(
                    "status.resourceSummary.allocatable has no pods, so Karmada sees no room: add"
                    " `pods` there"
                )
                self._hub.store.ledger.warn(text, f"Cluster {new.name}")
        elif old:
            self.cache.remove(old.name)
        self._room_changed()
        if not (old and new and _scheduling_fields(old) == _scheduling_fields(new)):
            if not self._changed_clusters:
                self._clock.at(self._clock.now, CONTROLLER, self._requeue_for_clusters)
            self._changed_clusters += filter(None, (old, new))

    def _requeue_for_clusters(self, _: None) -> None:
        """Queue the bindings that match a changed cluster, or have a share in a deleted one."""
        changed, self._changed_clusters = ClusterColumns(self._changed_clusters), []
        for binding in filter(self.needs_scheduling, self.bindings.values()):
            terms = binding.placement.terms_from(binding.term_name)
            matched = (
                changed.matching(affinity).any()
                for term in terms
                for affinity in with_overflow(term)
            )
            if any(matched) or not self.cache.deleted.isdisjoint(binding.shares):
                self._queue.push(binding)

    def _member_changed(self, member: Member) -> None:
        self.cache.touch(member.name)
        self._room_changed()

    def _finished(self, placement: Placement, member: Member) -> None:
        if placement.tier is self._tier:
            binding = self.bindings[placement.name]
            self._account(binding, -1)
            binding.finished.add(member.name)
            self._account(binding, 1)

    def _room_changed(self) -> None:
        self._failed.clear()
        self._queue.arm_retries()

    def _wake(self) -> None:
        # This is not a Wakeup, because the next run can be timed only when this one has ended.
        if not self._due:
            self._due = True
            self._clock.at(max(self._clock.now, self._busy_until), SCHEDULER, self._run)

    def _run(self, _: None) -> None:
        """Schedule one binding, so that the members' controllers can act before the next."""
        if self._queue:
            binding = self._queue.pop()
            if self.needs_scheduling(binding):
                self._schedule(binding)
            else:
                self._queue.forget(binding)
            # One of its clusters may have left, or come back.
            if self._placement(binding).shares != self._hub_shares(binding):
                self._assign(binding, binding.shares)
        self._due = False
        if self._queue:
            self._wake()

    def _schedule(self, binding: Binding) -> None:
        # In a long queue many bindings ask for the same thing, so one failure answers for them all.
        equivalence_key = (
            binding.equivalence_key if self.framework.all_built_in and not binding.shares else None
        )
        if equivalence_key in self._failed:
            self._fail(binding, self._failed[equivalence_key])
            return
        attempts, preemption = self.decide(binding)
        attempt = preemption.attempt if preemption else attempts[-1]
        # If every term fails, the binding reports the failure of the first.
        failure = attempts[0].failure if attempt.failure else None
        if failure:
            if equivalence_key:
                self._failed[equivalence_key] = failure
            self._fail(binding, failure)
            return
        shares = attempt.shares
        self._queue.forget(binding)
        self._evict(preemption.victims if preemption else [], binding)
        self._pause_for_pods(binding, shares)
        binding.applied, binding.term_name = binding.placement, name_of(attempt.term)
        binding.scheduled, binding.failure, binding.preempted_by = True, None, ""
        self._placement(binding).set_eligible(
            attempt.clusters.names.tolist() if attempt.refused else None
        )
        self._assign(binding, shares)

    def _fail(self, binding: Binding, failure: Failure) -> None:
        """Record a failure. If no cluster fits, the shares are cleared and there is no retry."""
        binding.scheduled, binding.failure = False, failure
        if failure.reason == NO_CLUSTER_FIT:
            self._queue.forget(binding)
            binding.applied = binding.placement
            self._assign(binding, {})
        else:
            self._queue.retry(binding)
        cause = "preempted" if binding.preempted_by else failure.cause
        self._placement(binding).set_wait_cause(cause, failure.message)

    def _evict(self, victims: list[Share], preemptor: Binding) -> None:
        """Take the shares from their bindings, and queue those for the replicas that they lost."""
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
        """Give the binding these shares, in the cache and on the hub."""
        if shares != binding.shares:
            self._account(binding, -1)
            binding.shares = shares
            binding.finished &= shares.keys()
            self._account(binding, 1)
        self._placement(binding).assign(self._hub_shares(binding), preemptor)

    def _hub_shares(self, binding: Binding) -> dict[str, int]:
        """Return the shares in the hub's units, which are whole copies for a Duplicated binding."""
        shares = binding.shares
        # A binding that cannot be rescheduled still names its deleted cluster. Nothing runs there.
        if deleted := self.cache.deleted:
            shares = {name: n for name, n in shares.items() if name not in deleted}
        return dict.fromkeys(shares, 1) if binding.strategy is Strategy.DUPLICATED else shares

    def _pause_for_pods(self, binding: Binding, shares: dict[str, int]) -> None:
        """Hold the next binding back until the members have had time to bind this one's pods.

        Only then does the node-by-node estimator see that their room is taken.
        """
        with_nodes, old = self._hub.with_nodes, binding.shares
        added = [shares[name] - old.get(name, 0) for name in shares.keys() & with_nodes.keys()]
        if max(added, default=0) > 0:
            shape, latency = binding.requirements.pod.shape, self._hub.settings.latency
            slow = shape.spread or shape.has_pod_affinity
            cycle = latency.topology_cycle if slow else latency.cycle
            self._busy_until = self._clock.now + max(added) * cycle + latency.binding


def _scheduling_fields(cluster: cluster_kind.Cluster) -> object:
    """Return the parts of a cluster whose change makes the scheduler look at bindings again."""
    return cluster.metadata.labels, cluster.spec, cluster.taints
