"""What keeps Karpenter from evicting a pod: its annotation, and its disruption budgets."""

from __future__ import annotations

from contextlib import suppress

from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, parse_duration
from sim.objects.values.taints import tolerated
from sim.tiers.karpenter.kinds import DISRUPTED, DO_NOT_DISRUPT
from sim.tiers.karpenter.planning.state import State


def protected_until(pod: Pod) -> int:
    """Return the time until which the pod's annotation protects it, which may be in the past."""
    value = pod.annotations.get(DO_NOT_DISRUPT)
    if value is None or pod.terminating:
        return -NEVER
    if value == "true":
        return NEVER
    with suppress(ValueError):
        if not value[-1:].isdigit():
            return min(NEVER, pod.started + parse_duration(value))
    return -NEVER


def is_drained(pod: Pod) -> bool:
    """Tell whether a drain deals with the pod. It leaves static and tolerating ones."""
    owner = pod.shape.template.owner
    return not (owner and owner.kind == "Node") and not tolerated(DISRUPTED, pod.spec.tolerations)


def can_ever_be_evicted(state: State, pod: Pod) -> bool:
    """Tell whether neither the pod's annotation nor a budget that never allows any holds it."""
    if protected_until(pod) > state.clock.now:
        return False
    return pod.terminating or not any(
        each.spec.max_unavailable in ("0", "0%") or each.spec.min_available == "100%"
        for each in state.context.controllers.budgets.covering(pod.shape)
    )
