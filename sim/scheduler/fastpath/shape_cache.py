"""A plan for each shape, kept until the nodes change."""

from __future__ import annotations

from collections.abc import Hashable

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.framework.shape_plugins import ShapePlugins, key_without_requests

_MOST_PLANS = 4096


class Plans:
    def __init__(self, cluster: Cluster, profiles: dict[str, RunningProfile]) -> None:
        self._cluster = cluster
        self._profiles = profiles
        self._by_shape: dict[Shape, ShapePlugins] = {}
        self._by_kin: dict[Hashable, ShapePlugins] = {}
        self.fused: dict[
            Shape, Fused
        ] = {}  # by `shape.resized_from`, where no plugin has more to do
        cluster.on_replan.append(self.clear)

    def of(self, pod: Pod) -> ShapePlugins:
        return self._by_shape.get(pod.shape) or self._new(pod)

    def for_dry_run(self, pod: Pod) -> ShapePlugins:
        """Like `of`, but keep nothing that a user's plugin prepared, which a run would inherit."""
        profile = self._profiles[pod.spec.scheduler_name]
        if profile.built_in or pod.shape in self._by_shape:
            return self.of(pod)
        with profile.rewinding_random():
            return ShapePlugins(profile, self._cluster, pod)

    def clear(self) -> None:
        self._by_shape.clear()
        self._by_kin.clear()
        self.fused.clear()

    def _new(self, pod: Pod) -> ShapePlugins:
        if len(self._by_shape) >= _MOST_PLANS:
            self.clear()
        shape, epoch = pod.shape, self._cluster.epoch
        similar = self._by_kin.get(key := key_without_requests(shape))
        plan = similar and similar.resized(pod)
        if plan is None:
            similar = plan = ShapePlugins(
                self._profiles[shape.spec.scheduler_name], self._cluster, pod
            )
            plan.fused = Fused.of(plan, shape)
        if epoch == self._cluster.epoch:
            self._by_shape[shape], self._by_kin[key] = plan, similar or plan
            if plan.fused and plan.fused.suffices and plan.profile.built_in:
                self.fused[shape.resized_from or shape] = plan.fused
        return plan
