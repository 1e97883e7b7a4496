"""A Kubernetes release picks the built-in plugins and their defaults.

The defaults follow `pkg/scheduler/apis/config/v1/default_plugins.go`.
"""

from __future__ import annotations

from dataclasses import dataclass

from sim.scheduler.framework.interface import Plugin
from sim.scheduler.plugins.image_locality import ImageLocality
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.node_ports import NodePorts
from sim.scheduler.plugins.pod_topology_spread import PodTopologySpread
from sim.scheduler.plugins.preemption.default_preemption import DefaultPreemption
from sim.scheduler.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from sim.scheduler.plugins.resources.node_resources_fit import NodeResourcesFit
from sim.scheduler.plugins.simple import (
    DefaultBinder,
    NodeName,
    NodeUnschedulable,
    PrioritySort,
    SchedulingGates,
)
from sim.scheduler.plugins.taint_toleration import TaintToleration
from sim.scheduler.plugins.volumes.node_volume_limits import NodeVolumeLimits
from sim.scheduler.plugins.volumes.volume_binding import VolumeBinding
from sim.scheduler.plugins.volumes.volume_restrictions import VolumeRestrictions
from sim.scheduler.plugins.volumes.volume_zone import VolumeZone


@dataclass(frozen=True)
class Release:
    """A `Release` says what one release of kube-scheduler is made of.

    It is read when a scheduler is configured, and never in a cycle: a release that behaves
    differently names another plugin class.
    """

    version: str
    # This is the default `multiPoint` list in order, as names with their score weights.
    default_plugins: tuple[tuple[str, int], ...]
    # DynamicResources builds on this package, so it comes through `Registry.provide` instead.
    plugin_classes: tuple[type[Plugin], ...]


DEFAULT_RELEASE = Release(
    version="1.34",
    default_plugins=(
        ("SchedulingGates", 0),
        ("PrioritySort", 0),
        ("NodeUnschedulable", 0),
        ("NodeName", 0),
        ("TaintToleration", 3),
        ("NodeAffinity", 2),
        ("NodePorts", 0),
        ("NodeResourcesFit", 1),
        ("VolumeRestrictions", 0),
        ("NodeVolumeLimits", 0),
        ("VolumeBinding", 0),
        ("VolumeZone", 0),
        ("PodTopologySpread", 2),
        ("InterPodAffinity", 2),
        ("DynamicResources", 0),
        ("DefaultPreemption", 0),
        ("NodeResourcesBalancedAllocation", 1),
        ("ImageLocality", 1),
        ("DefaultBinder", 0),
    ),
    plugin_classes=(
        SchedulingGates,
        PrioritySort,
        NodeUnschedulable,
        NodeName,
        TaintToleration,
        NodeAffinity,
        NodePorts,
        NodeResourcesFit,
        VolumeRestrictions,
        NodeVolumeLimits,
        VolumeBinding,
        VolumeZone,
        PodTopologySpread,
        InterPodAffinity,
        DefaultPreemption,
        NodeResourcesBalancedAllocation,
        ImageLocality,
        DefaultBinder,
    ),
)
