"""Which nodes Karpenter may disrupt just now, and how many of them."""

from __future__ import annotations

from typing import NamedTuple

from sim.controllers.workloads.deletion_order import deletion_cost
from sim.objects.kinds.policy import PodDisruptionBudget
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import HOUR, NEVER
from sim.tiers.karpenter.kinds import DO_NOT_DISRUPT, Reason
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.pools import Pool
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.protection import is_drained, protected_until


class Obstacle(NamedTuple):
    """Why a node is no candidate, and the time at which that ends if nothing else changes."""

    text: str
    until: int = NEVER


class _Pods(NamedTuple):
    """What is kept about a host's pods until one of them changes."""

    version: int
    cost: float
    protected: Obstacle | None
    budgets: dict[str, list[Pod]]  # The keys are those of the budgets that cover these pods.


class Candidates:
    """Judges nodes and pools. `next_change` is the first time at which a verdict given may end."""

    def __init__(self, state: State) -> None:
        self._state, self._clock = state, state.clock
        self._budgets = state.store.all(PodDisruptionBudget)
        self._pods: dict[Host, _Pods] = {}
        self.next_change = NEVER
        state.on_node.append(self._forget)

    def forget_pods(self) -> None:
        """Drop what is known about pods, since a budget may now cover others."""
        self._pods.clear()

    def among(self, hosts: list[Host], reason: Reason) -> list[Host]:
        """Return those of some hosts that may be disrupted for a reason."""
        chosen = []
        for host in hosts:
            if not (obstacle := self.obstacle(host, reason)):
                chosen.append(host)
            elif obstacle.until < self.next_change:
                self.next_change = obstacle.until
        return chosen

    def obstacle(self, host: Host, reason: Reason) -> Obstacle | None:
        """Say what keeps a pool's node from being disrupted, its pool's budgets aside."""
        now, pool = self._clock.now, self._state.pools[host.pool]
        if host.starting or host.removal:
            return Obstacle("it is starting up or being removed")
        if not pool.may_shrink:
            return Obstacle("its pool's size is held")
        if reason != "Drifted":
            after = pool.spec.disruption.consolidate_after
            if after == NEVER:
                return Obstacle("its pool has consolidateAfter: Never")
            if now < host.quiet_since + after:
                text = "consolidateAfter has not passed since a pod last came or went"
                return Obstacle(text, host.quiet_since + after)
        if now < host.nominated_until:
            return Obstacle("pods that wait are planned onto it", host.nominated_until)
        if host.node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            return Obstacle(f"it has the annotation {DO_NOT_DISRUPT}")
        assert host.origin is not None
        if reason == "Drifted" and host.origin.template.spec.termination_grace_period != NEVER:
            return None
        pods = self._pods_of(host)
        if pods.protected and now < pods.protected.until:
            return pods.protected
        for key, covered in pods.budgets.items():
            budget = self._budgets[key]
            if budget.status and budget.status.disruptions_allowed:
                continue
            lenient = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            if not lenient or any(pod.ready for pod in covered):
                return Obstacle(f"the PodDisruptionBudget {key} allows no eviction")
        return None

    def by_cost(self, hosts: list[Host]) -> list[Host]:
        """Sort hosts by how much their removal disrupts, from the least."""

        def cost(host: Host) -> tuple[float, int]:
            assert host.origin is not None
            life, age = host.origin.template.spec.expire_after, self._clock.now - host.launched
            left = 1.0 if life == NEVER else max(0.0, 1 - age / max(1, life))
            return self._pods_of(host).cost * left, host.tie_break

        return sorted(hosts, key=cost)

    def allowance(self, pool: Pool, reason: Reason) -> int:
        """Return how many more of a pool's nodes its budgets let go for a reason."""
        layout, clock = self._state.layout, self._clock
        size, disrupted = layout.disruption_of_pool[pool.name]
        allowed = NEVER
        for budget in pool.spec.disruption.budgets:
            if budget.reasons is None or reason in budget.reasons:
                active, until = budget.activity(clock.origin + clock.now)
                if active:
                    allowed = min(allowed, budget.nodes.of(size, round_up=True))
                horizon = self._state.context.controllers.owners.horizon
                if until != NEVER and until - clock.origin <= horizon:
                    self.next_change = min(self.next_change, until - clock.origin)
        return max(0, allowed - disrupted)

    def within_budgets(self, hosts: list[Host], reason: Reason) -> list[Host]:
        """Take hosts in their order, for as long as their pools' budgets last."""
        left, chosen = dict[str, int](), []
        for host in hosts:
            if host.pool not in left:
                left[host.pool] = self.allowance(self._state.pools[host.pool], reason)
            if left[host.pool]:
                left[host.pool] -= 1
                chosen.append(host)
        return chosen

    def _forget(self, host: Host) -> None:
        self._pods.pop(host, None)

    def _pods_of(self, host: Host) -> _Pods:
        known = self._pods.get(host)
        if known and known.version == host.version:
            return known
        covering = self._state.context.controllers.budgets.covering
        cost, protected, budgets = 0.0, None, dict[str, list[Pod]]()
        for pod in host.pods:
            cost += max(-10, min(10, 1 + deletion_cost(pod) / 2**27 + pod.priority / 2**25))
            if (until := protected_until(pod)) > (protected.until if protected else 0):
                protected = Obstacle(
                    f"the pod {pod.key} has the annotation {DO_NOT_DISRUPT}", until
                )
            if self._budgets and not pod.terminating and (found := covering(pod.shape)):
                if len(found) > 1 and is_drained(pod):
                    protected = Obstacle(f"the pod {pod.key} has several PodDisruptionBudgets")
                elif is_drained(pod):
                    budgets.setdefault(found[0].key, []).append(pod)
        known = self._pods[host] = _Pods(host.version, cost, protected, budgets)
        return known


def drift_of(host: Host, pool: Pool) -> tuple[str, int]:
    """Say how a node differs from what its pool would make, and from which time that counts."""
    if host.origin and host.origin.differs_from(pool.origin):
        return "its pool's template or node class has changed", 0
    types = pool.types
    number = types.number.get(host.node.instance_type)
    # A dump may have lost the labels that follow from a node's type.
    labels = (types.machines[number].labels if number is not None else {}) | host.labels
    for key, values in pool.asked.by_key.items():
        unknown = key not in labels and key in types.well_known and number is None
        if not (values.has(labels.get(key)) or unknown):
            return f"it does not meet its pool's requirement on {key}", 0
    if number is None and types.machines and host.node.instance_type:
        return "its type is not in the catalog", host.launched + HOUR
    return "", NEVER
