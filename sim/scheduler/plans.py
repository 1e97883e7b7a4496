"""A plan for each shape, kept until the nodes change."""

from __future__ import annotations

from collections.abc import Hashable

from sim.cluster.state import Cluster
from sim.objects.pod import Pod
from sim.objects.shape import Shape
from sim.scheduler.fused import Fused
from sim.scheduler.plan import Plan, kin
from sim.scheduler.profile import RunningProfile

_MOST_PLANS = 4096


class Plans:
    def __init__(self, cluster: Cluster, profiles: dict[str, RunningProfile]) -> None:
        self._cluster = cluster
        self._profiles = profiles
        self._epoch = cluster.epoch
        self._by_shape: dict[Shape, Plan] = {}
        self._by_kin: dict[Hashable, Plan] = {}

    def of(self, pod: Pod) -> Plan:
        if self._epoch != self._cluster.epoch:
            self.clear()
        return self._by_shape.get(pod.shape) or self._new(pod)

    def clear(self) -> None:
        self._epoch = self._cluster.epoch
        self._by_shape.clear()
        self._by_kin.clear()

    def _new(self, pod: Pod) -> Plan:
        if len(self._by_shape) >= _MOST_PLANS:
            self.clear()
        similar = self._by_kin.get(key := kin(pod.shape))
        plan = similar and similar.resized(pod)
        if plan is None:
            profile = self._profiles[pod.shape.spec.scheduler_name]
            plan = self._by_kin[key] = Plan(profile, self._cluster, pod)
            plan.fused = Fused.of(plan)
        self._by_shape[pod.shape] = plan
        return plan
