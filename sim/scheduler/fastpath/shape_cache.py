"""The plugins are prepared once for each shape of pod, and kept until the nodes change."""

from __future__ import annotations

from collections.abc import Hashable

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.batching import signature
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.framework.shape_plugins import ShapePlugins, key_without_requests

_MOST_SHAPES = 4096


class CachedShapePlugins(ShapePlugins):
    """This class holds a shape's plugins together with their fused cycle, if they have one."""

    fused: Fused | None
    signature: Hashable | None  # Pods may be in one batch if they share this.


class ShapeCache:
    """This class caches `ShapePlugins`.

    Shapes share most of the work if they differ only in their requests, and in labels and owners
    that no plugin reads.
    """

    def __init__(self, cluster: Cluster, profiles: dict[str, RunningProfile]) -> None:
        self._cluster = cluster
        self._profiles = profiles
        self._by_shape: dict[Shape, CachedShapePlugins] = {}
        self._without_requests: dict[Hashable, CachedShapePlugins] = {}
        # For these shapes no plugin is called at all. A resized shape is under its original.
        self.fully_fused: dict[Shape, Fused] = {}
        cluster.on_new_epoch.append(self.clear)

    def of(self, pod: Pod) -> CachedShapePlugins:
        """Return the plugins of the pod's profile, prepared for its shape."""
        return self._by_shape.get(pod.shape) or self._prepare(pod)

    def fully_fused_for(self, shape: Shape) -> Fused | None:
        """Prepare the shape, and return its fused cycle if no plugin need be called for it."""
        profile = self._profiles.get(shape.spec.scheduler_name)
        if profile and profile.built_in:
            self.of(Pod("", shape))
        return self.fully_fused.get(shape.resized_from or shape)

    def for_dry_run(self, pod: Pod) -> ShapePlugins:
        """Do as `of`, but keep nothing that a user's plugin prepares, lest the run inherit it."""
        profile = self._profiles[pod.spec.scheduler_name]
        if profile.built_in or pod.shape in self._by_shape:
            return self.of(pod)
        with profile.rewinding_random():
            return ShapePlugins(profile, self._cluster, pod)

    def clear(self) -> None:
        self._by_shape.clear()
        self._without_requests.clear()
        self.fully_fused.clear()

    def _prepare(self, pod: Pod) -> CachedShapePlugins:
        if len(self._by_shape) >= _MOST_SHAPES:
            self.clear()
        shape, epoch = pod.shape, self._cluster.epoch
        profile = self._profiles[shape.spec.scheduler_name]
        key = key_without_requests(shape, any(reads(shape) for reads in profile.label_readers))
        similar = self._without_requests.get(key)
        plugins = similar.resized(pod) if similar else None
        if plugins is None:
            similar = plugins = CachedShapePlugins(profile, self._cluster, pod)
            plugins.fused = Fused.of(plugins, shape)
        plugins.signature = signature(plugins.profile, shape) if plugins.profile.signers else None
        # Preparing can itself start a new epoch, and then the result serves this attempt alone.
        if epoch == self._cluster.epoch:
            self._by_shape[shape], self._without_requests[key] = plugins, similar or plugins
            is_plain = plugins.profile.built_in and plugins.signature is None
            if plugins.fused and plugins.fused.needs_no_plugin and is_plain:
                self.fully_fused[shape.resized_from or shape] = plugins.fused
        return plugins
