from __future__ import annotations

from typing import Any

from sim.objects.pod import Pod
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.interface import ERROR, UNSCHEDULABLE, Plugin, Reads, Refusal

_NOT_ALLOCATED = "resource claims are not allocated yet, so pods that have one stay pending"


class DynamicResources(Plugin):
    """Speaks for pods without claims. It has no allocator, so those with claims wait."""

    reads = Reads.NODE_PODS
    idle_points = ("preFilter", "filter", "reserve", "preBind")

    def pre_enqueue(self, pod: Pod, state: Any) -> Refusal | None:
        if not pod.shape.spec.resource_claims:
            return None
        self.context.warn(_NOT_ALLOCATED, pod.shape.template.where)
        return Refusal(_NOT_ALLOCATED)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis, state: Any) -> Refusal:
        veto = diagnosis.cycle.veto
        if veto and veto[1].code != UNSCHEDULABLE and self._comes_after(veto[0].name, diagnosis):
            # Upstream's PreFilter never ran, and its PostFilter fails on the missing state.
            return Refusal("not found", ERROR)
        return Refusal("no new claims to deallocate", UNSCHEDULABLE)

    def _comes_after(self, other: str, diagnosis: Diagnosis) -> bool:
        names = [member.name for member in diagnosis.cycle.plan.profile.members]
        return names.index(self.name) > names.index(other)
