"""Why Karpenter adds no node for a pod, and why it keeps a node."""

from __future__ import annotations

from sim.engine.component import NodeComing
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND, format_duration
from sim.tiers.karpenter.autoscaler import Autoscaler
from sim.tiers.karpenter.disruption.consolidation import Command
from sim.tiers.karpenter.disruption.controller import is_consolidated
from sim.tiers.karpenter.kinds import Reason
from sim.tiers.karpenter.planning.bitsets import members
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.plan import Plan
from sim.tiers.karpenter.planning.pools import Claim
from sim.tiers.karpenter.protection import protected_until
from sim.util.text import counted


def explain_waiting(karpenter: Autoscaler, pod: Pod) -> list[str]:
    """Say what a pass would do now for a pod that has no node."""
    provisioner = karpenter.provisioner
    if reason := provisioner.why_ignored(pod):
        return [f"It adds no node for the pod: {reason}."]
    if pod.spec.resource_claims:
        return ["It adds no node for the pod: it does not plan for pods with ResourceClaims."]
    pods = dict.fromkeys([*provisioner.pending(), *provisioner.displaced(), pod])
    plan = Plan(karpenter.state, karpenter.state.needs.entries(pods), seed=0)
    for host, planned in plan.on_hosts.items():
        if pod in planned and host.starting:
            name = f"{host.name} ({host.node.instance_type})"
            return [NodeComing(f"{name} is starting up, and has room for it.")]
        if pod in planned:
            return [f"It adds no node for the pod: by its own rules, {host.name} has room."]
    for claim in plan.claims:
        if pod in claim.pods:
            pods_of_claim = counted(len(claim.pods), "pod")
            return [NodeComing(f"It would launch {_described(claim)} for {pods_of_claim}.")]
    refusals = [f"  NodePool {name}: {text}" for name, text in plan.refusals(pod).items()]
    return ["It adds no node for the pod.", *refusals]


def explain_host(karpenter: Autoscaler, host: Host) -> list[str]:
    """Say why one of a pool's nodes is being removed, or why it is not."""
    if host.removal:
        return [f"{host.name} is being removed: {host.removal}.", *_delays(karpenter, host)]
    verdict = _verdict(karpenter, host)
    drift = [f"It has drifted: {host.drift}."] if _has_drifted(karpenter, host) else []
    if isinstance(verdict, str):
        return [f"{host.name} is not removed: {verdict}.", *drift]
    if verdict.plan and verdict.plan.claims:
        new = " and ".join(map(_described, verdict.plan.claims))
        return [f"{host.name} can be replaced by {new}.", *drift]
    return [f"{host.name} can be removed.", *drift]


def _has_drifted(karpenter: Autoscaler, host: Host) -> bool:
    return host.drifted_since <= karpenter.state.clock.now


def _verdict(karpenter: Autoscaler, host: Host) -> Command | str:
    state, disruption = karpenter.state, karpenter.disruption
    reason: Reason = "Underutilized" if host.movable else "Empty"
    if _has_drifted(karpenter, host):
        reason = "Drifted"
    if reason == "Underutilized" and not is_consolidated(state, host):
        if host.node.instance_type in state.pools[host.pool].types.number:
            return "it has pods, and its pool's consolidationPolicy is WhenEmpty"
        return "it has pods, and its type is not in the catalog"
    if obstacle := disruption.candidates.obstacle(host, reason):
        left = format_duration((obstacle.until - state.clock.now) / SECOND)
        return obstacle.text + ("" if obstacle.until == NEVER else f" ({left} to go)")
    if not disruption.candidates.within_budgets([host], reason):
        return f"its pool's budgets allow no more disruptions for the reason {reason}"
    if reason == "Drifted":
        plan = disruption.consolidation().plan_without([host], forced=True)
        return plan if isinstance(plan, str) else Command([host], plan)
    return disruption.consolidation().test([host]) if host.movable else Command([host])


def _delays(karpenter: Autoscaler, host: Host) -> list[str]:
    if not (drain := karpenter.termination.drains.by_node.get(host.name)):
        return ["Its drain begins once its replacement is ready."]
    held = [pod for pod in host.pods if protected_until(pod) > karpenter.state.clock.now]
    return [f"{pod.key} is not evicted, since it asks not to be disrupted." for pod in held] + [
        f"The PodDisruptionBudget {', '.join(budgets)} refuses the eviction of {pod.key}."
        for pod, budgets in drain.refused.items()
    ]


def _described(claim: Claim) -> str:
    types = claim.pool.types
    cheapest = min(members(claim.types), key=lambda n: types.lowest_price(n, claim.requirements))
    return f"a node of the NodePool {claim.pool.name} ({types.machines[cheapest].name})"
