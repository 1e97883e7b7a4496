"""The admission plugin ExtendedResourceToleration, and the signs that a cluster has it on."""

from __future__ import annotations

from sim.objects.kinds.node import Node
from sim.objects.pods.podspec import PodSpec
from sim.objects.pods.requests import container_requests
from sim.objects.values.quantity import is_extended
from sim.objects.values.taints import UNREACHABLE, Toleration

SHOWN_BY_PODS = "the dump's pods show it"
# These providers turn the plugin on. Each is known by a prefix of node labels, or by a part of the
# kubelet's version.
_PROVIDERS = {
    "EKS": ("eks.amazonaws.com/", "-eks-"),
    "GKE": ("cloud.google.com/gke-", "-gke."),
    "AKS": ("kubernetes.azure.com/", None),
}


def toleration_of(resource: str) -> Toleration:
    return Toleration(resource, "Exists", effect="NoSchedule")


def extended_tolerations(spec: PodSpec) -> list[Toleration]:
    """Return the tolerations that the plugin gives a pod: one for each extended resource."""
    return [
        toleration_of(name) for name in sorted(container_requests(spec, {})) if is_extended(name)
    ]


def shown_by(pod: PodSpec) -> bool:
    """Tell whether a dumped pod got a toleration from the plugin, and not from its author.

    The plugin runs after the one that adds the default tolerations, so its own come after those.
    """
    last = pod.tolerations[-1:]
    if not last or not is_extended(last[0].key):
        return False
    has_default = any(each.key == UNREACHABLE for each in pod.tolerations)
    return has_default and last[0] in extended_tolerations(pod)


def provider_of(node: Node) -> str:
    """Name the provider of the node if it is one that turns the plugin on, or else give no text."""
    for name, (prefix, version) in _PROVIDERS.items():
        if version and version in node.status.node_info.kubelet_version:
            return name
        if any(key.startswith(prefix) for key in node.labels):
            return name
    return ""
