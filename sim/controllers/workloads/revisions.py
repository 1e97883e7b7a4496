"""Whether a pod that a StatefulSet or DaemonSet finds was made from an earlier template."""

from __future__ import annotations

from sim.objects.kinds.workloads import DaemonSet, StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.revision import revision

REVISION_HASH = "controller-revision-hash"


def predates(pod: Pod, owner: StatefulSet | DaemonSet, template: PodTemplate) -> bool:
    """Webhooks change pods, so they are compared with the template only if nothing else tells."""
    status = owner.status
    if status.dumped_template and revision(status.dumped_template) != revision(owner.spec.template):
        return True
    if status.update_revision:
        return pod.labels.get(REVISION_HASH, status.update_revision) != status.update_revision
    return not owner.metadata.dumped and not _made_from(pod, template)


def _made_from(pod: Pod, template: PodTemplate) -> bool:
    has, wants = pod.spec, template.spec
    return (
        wants.node_selector.items() <= has.node_selector.items()
        and wants.affinity.pod_anti_affinity == has.affinity.pod_anti_affinity
        and len(wants.topology_spread_constraints) == len(has.topology_spread_constraints)
        and all(
            any(
                wanted.image == each.image
                and wanted.resources.requests.items() <= each.resources.requests.items()
                and wanted.resources.limits.items() <= each.resources.limits.items()
                for each in has.containers
            )
            for wanted in wants.containers
        )
    )
