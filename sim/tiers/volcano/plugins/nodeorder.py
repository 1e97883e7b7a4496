"""The nodeorder plugin, which is kube-scheduler's own scores with Volcano's weights."""

from __future__ import annotations

from typing import Any

from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.scheduler.framework.interface import Plugin
from sim.scheduler.plugins.image_locality import ImageLocality
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.pod_topology_spread import PodTopologySpread
from sim.scheduler.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from sim.scheduler.plugins.resources.node_resources_fit import NodeResourcesFit
from sim.scheduler.plugins.taint_toleration import TaintToleration
from sim.tiers.volcano.config import PluginOption

_BALANCED = {"resources": [{"name": name} for name in (CPU, MEMORY, GPU)]}
_SCORES: dict[str, tuple[type[Plugin], int, dict[str, Any]]] = {
    "leastrequested": (NodeResourcesFit, 1, {}),
    "mostrequested": (NodeResourcesFit, 0, {"scoringStrategy": {"type": "MostAllocated"}}),
    "balancedresource": (NodeResourcesBalancedAllocation, 1, _BALANCED),
    "nodeaffinity": (NodeAffinity, 2, {}),
    "podaffinity": (InterPodAffinity, 2, {}),
    "tainttoleration": (TaintToleration, 3, {}),
    "imagelocality": (ImageLocality, 1, {}),
    "podtopologyspread": (PodTopologySpread, 2, {}),
}


def scorers(option: PluginOption, filters: list[Plugin]) -> dict[Plugin, int]:
    """Return the configured scores with their weights.

    A plugin that also filters is one instance, so that it prepares each pod only once.
    """
    filter_of, weights = {type(plugin): plugin for plugin in filters}, {}
    for name, (kind, default_weight, args) in _SCORES.items():
        if weight := int(option.number(f"{name}.weight", default_weight)):
            plugin = filter_of.get(kind) or kind()
            plugin.configure(args)
            if kind is NodeResourcesFit:
                plugin.name = name
            weights[plugin] = weight
    return weights
