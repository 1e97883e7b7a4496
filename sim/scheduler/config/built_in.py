"""These are the built-in plugins. A release says which of them are on by default."""

from __future__ import annotations

from sim.scheduler.framework.interface import Plugin
from sim.scheduler.plugins.image_locality import ImageLocality
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.node_declared_features import NodeDeclaredFeatures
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

# DynamicResources builds on this package, so it comes through `Registry.provide` instead.
BUILT_IN: tuple[type[Plugin], ...] = (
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
    NodeDeclaredFeatures,
)
