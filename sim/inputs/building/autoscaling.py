"""Makes the objects for the pools that scale themselves, and for those that must not."""

from __future__ import annotations

from typing import Any

from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import NodeGroup
from sim.inputs.building.resizing import NodeMaker
from sim.inputs.documents.manifests import cluster_of, in_cluster
from sim.objects.decoding import Document


def autoscaling_objects(
    loaded: LoadedInputs, documents: list[Document], groups: dict[str, NodeGroup], maker: NodeMaker
) -> list[Document]:
    """Make a NodeGroup for each pool with `autoscale`, what turns it on, and the HeldPools."""
    made: list[Document] = []
    running = {cluster_of(each) for each in documents if each.kind == "ClusterAutoscaler"}
    for name, group in groups.items():
        cluster, where = group.models[0].node.cluster, f"pools.{name}"
        if limits := group.autoscale:
            nodes, slices = maker.templates(group)
            spec = {
                "minSize": limits.min,
                "maxSize": limits.max,
                "template": nodes[0].data,
                "otherTemplates": [each.data for each in nodes[1:]],
                "slices": [each.data for each in slices],
            }
            made.append(_object("NodeGroup", name, spec, cluster, where))
            if cluster not in running:
                running.add(cluster)
                made.append(_object("ClusterAutoscaler", "default", {}, cluster, where))
        if name in loaded.pool_sizes or (group.declared and group.declared.spec.autoscale is False):
            made.append(_object("HeldPools", f"pool {name}", {"pools": [name]}, cluster, where))
    # A recording's own nodes come and go as they were recorded.
    if any(trace.recorded_events for trace in loaded.traces):
        spec = {
            "pools": [name for name, group in groups.items() if group.autoscale],
            "others": True,
        }
        made.append(_object("HeldPools", "recording", spec, "", "recording"))
    return made


def _object(kind: str, name: str, spec: dict[str, Any], cluster: str, where: str) -> Document:
    data = {"apiVersion": "schedsim.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return in_cluster(Document(data, where), cluster)
