"""Tells whether an autoscaler of the input could add a node that an event would choose."""

from __future__ import annotations

from sim.inputs.documents.manifests import cluster_of, name_of, section
from sim.objects.decoding import Document
from sim.objects.meta import CLUSTER, HOSTNAME, NODE_POOL
from sim.objects.values.selectors import LabelSelector, Requirement, equalities
from sim.tiers.autoscaler.kinds import NodeGroup
from sim.tiers.karpenter.kinds import NodePool
from sim.tiers.karpenter.planning.requirements import conflict, requirements_of

# A cloud gives labels of these domains to new nodes, with values that only a run can tell.
_CLOUD_DOMAINS = ("kubernetes.io", "k8s.aws", "karpenter.sh", "aws.com")


def may_add_node(source: Document, selector: LabelSelector, pool: str) -> bool:
    """Tell whether one of the tiers' `node_sources` could add a node of this selector and pool.

    One that only copies nodes cannot, since the selector has been tried on those.
    """
    if pool not in ("", name_of(source)):
        return False
    in_cluster = {CLUSTER: cluster} if (cluster := cluster_of(source)) else {}
    wanted = [each for each in selector.requirements if each.key != HOSTNAME]
    if source.kind == NodePool.__name__:
        return _may_launch(NodePool.read(source), wanted, in_cluster)
    if source.kind != NodeGroup.__name__ or not section(source.data, "spec", "template"):
        return len(wanted) < len(selector.requirements)  # Only its name tells a copy apart.
    spec = NodeGroup.read(source).spec
    return any(
        all(each.accepts((node.labels | in_cluster).get(each.key)) for each in wanted)
        for node in filter(None, (spec.template, *spec.other_templates))
    )


def _may_launch(pool: NodePool, wanted: list[Requirement], more: dict[str, str]) -> bool:
    template = pool.spec.template
    labels = equalities({**template.metadata.labels, NODE_POOL: pool.name, **more})
    offered, asked = (
        requirements_of([*template.spec.requirements, *labels]),
        requirements_of(wanted),
    )
    of_cloud = frozenset(k for k in asked.by_key if k.partition("/")[0].endswith(_CLOUD_DOMAINS))
    return conflict(offered, asked, of_cloud) is None
