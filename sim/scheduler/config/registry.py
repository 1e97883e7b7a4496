"""Plugins by name: the built-in ones, the user's own, and those that packages publish."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from importlib import metadata
from os import PathLike
from typing import Any

from sim.engine.plugins import HubPlugin
from sim.objects.errors import InputError, PluginError
from sim.scheduler.config.functions import scorer
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.framework.interface import Plugin
from sim.scheduler.plugins.gpu_share import GpuShare
from sim.scheduler.plugins.image_locality import ImageLocality
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.max_per_node import MaxPerNode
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

ENTRY_POINTS = "schedsim.plugins"

Source = Plugin | type[Plugin]

# The default multiPoint list, with its weights.
DEFAULTS = {
    "SchedulingGates": 0,
    "PrioritySort": 0,
    "NodeUnschedulable": 0,
    "NodeName": 0,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": 0,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": 0,
    "NodeVolumeLimits": 0,
    "VolumeBinding": 0,
    "VolumeZone": 0,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 0,
    "DefaultPreemption": 0,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DefaultBinder": 0,
}
# Limits of the hardware or of a trace, not policies: a `*` does not switch them off.
PHYSICAL: tuple[type[Plugin], ...] = (GpuShare, MaxPerNode)
# DynamicResources builds on this package, so whoever wires the parts together provides it.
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
    *PHYSICAL,
)


def as_plugin(given: Any) -> Source:
    """A plugin class or object as it is, and a plain function as a scorer."""
    if isinstance(given, Plugin) or (inspect.isclass(given) and issubclass(given, Plugin)):
        return given
    if inspect.isfunction(given):
        return scorer(given)
    raise InputError(f"{given!r} is not a plugin: subclass sim.Plugin, or use sim.scorer")


class Registry:
    def __init__(self, plugins: Iterable[Any] = ()) -> None:
        """Each of `plugins` is a plugin, or the path of a Python file that defines some."""
        self._sources: dict[str, Source] = {each.name: each for each in BUILT_IN}
        self.hub_plugins: list[Any] = []  # those that choose clusters, and not nodes
        for given in plugins:
            source = PluginFile.read(given) if isinstance(given, str | PathLike) else given
            for each in source.load() if isinstance(source, PluginFile) else [source]:
                if issubclass(each if inspect.isclass(each) else type(each), HubPlugin):
                    self.hub_plugins.append(each)
                else:
                    self.add(each)

    def add(self, given: Any) -> str:
        source = as_plugin(given)
        self._sources[source.name] = source
        return source.name

    def provide(self, plugin: type[Plugin]) -> None:
        """Unless the user has one of that name."""
        self._sources.setdefault(plugin.name, plugin)

    def copy(self) -> Registry:
        other = Registry()
        other._sources.update(self._sources)
        return other

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def find(self, name: str) -> Source | None:
        if name not in self._sources:
            for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
                try:
                    self._sources[name] = as_plugin(entry.load())
                except Exception as error:
                    raise PluginError(f"plugin {name} could not be loaded: {error}") from error
        return self._sources.get(name)
